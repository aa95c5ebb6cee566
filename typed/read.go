package typed

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// A Handler tells a Reader what to do with some messages. [On], [OnUnknown] and [SkipUnknown] make one.
type Handler struct {
	description *Description // nil for the messages that no other handler takes
	handle      func(msg tailer.Message) error
}

// On has a Reader decode the messages of type t, and call handle with each.
func On[T any](t *Type[T], handle func(msg tailer.Message, v T) error) Handler {
	decodeAndHandle := func(msg tailer.Message) error {
		var v T
		if err := t.decode(msg.Data[HeaderSize:], &v); err != nil {
			return fmt.Errorf("index %d: %w", msg.Index, err)
		}
		return handle(msg, v)
	}
	if t.fixed == nil || !t.fixed.plain {
		return Handler{&t.description, decodeAndHandle}
	}
	return Handler{&t.description, func(msg tailer.Message) error {
		if len(msg.Data) != HeaderSize+int(unsafe.Sizeof(*new(T))) {
			return decodeAndHandle(msg) // for its error
		}
		return handle(msg, *(*T)(unsafe.Pointer(&msg.Data[HeaderSize])))
	}}
}

// OnUnknown has a Reader call handle for each message whose tag has no handler, or that is not typed. Without it, those are ErrUnknownType.
func OnUnknown(handle func(msg tailer.Message) error) Handler { return Handler{handle: handle} }

// SkipUnknown is OnUnknown with a handler that does nothing.
func SkipUnknown() Handler { return OnUnknown(func(tailer.Message) error { return nil }) }

// Reader calls a handler for each type of message. It is for one goroutine at a time.
type Reader struct {
	dir       string
	byTag     []func(tailer.Message) error // the handlers whose types have been checked
	unchecked map[uint16]Handler           // those whose tags the queue had not described when it was last asked
	unknown   func(tailer.Message) error
}

// NewReader returns a Reader for the messages of the queue in dir. If a handler's type does not agree with what the queue says about
// its tag, it returns ErrIncompatible and says what differs. A type that the queue does not describe yet is checked at its first message.
//
// dir may be empty for messages that come from elsewhere, such as a broker that a forwarder sends to. Nothing is checked then.
func NewReader(dir string, handlers ...Handler) (*Reader, error) {
	r := &Reader{dir: dir, unchecked: map[uint16]Handler{}}
	for _, h := range handlers {
		if h.description == nil {
			r.unknown = h.handle
			continue
		}
		if other, taken := r.unchecked[h.description.Tag]; taken {
			return nil, fmt.Errorf("tag %d has two handlers, for %s and for %s", h.description.Tag, other.description.Name, h.description.Name)
		}
		r.unchecked[h.description.Tag] = h
	}
	if err := r.check(); err != nil && !errors.Is(err, queue.ErrNoQueue) {
		return nil, err
	}
	return r, nil
}

// check compares the unchecked types with the queue's descriptions, and accepts those that it has.
func (r *Reader) check() error {
	if r.dir == "" {
		return nil
	}
	versions, err := readVersions(r.dir)
	if err != nil {
		return err
	}
	for _, stored := range versions {
		if h, ok := r.unchecked[stored.Tag]; ok {
			if err := h.description.checkAgainst(stored); err != nil {
				return fmt.Errorf("reading %q: %w", r.dir, err)
			}
		}
	}
	for _, stored := range versions {
		r.accept(stored.Tag)
	}
	return nil
}

func (r *Reader) accept(tag uint16) {
	if h, ok := r.unchecked[tag]; ok {
		r.byTag = append(r.byTag, make([]func(tailer.Message) error, max(int(tag)+1-len(r.byTag), 0))...)
		r.byTag[tag] = h.handle
		delete(r.unchecked, tag)
	}
}

// Handle decodes a message and calls the handler for its type. It returns that handler's error, or ErrUnknownType, ErrMalformed or ErrIncompatible.
func (r *Reader) Handle(msg tailer.Message) error {
	tag, _, ok := Split(msg.Data)
	if ok && int(tag) < len(r.byTag) && r.byTag[tag] != nil {
		return r.byTag[tag](msg)
	}
	return r.handleOther(msg)
}

// handleOther takes the first message of an unchecked type, and the messages of unknown types.
func (r *Reader) handleOther(msg tailer.Message) error {
	tag, _, isTyped := Split(msg.Data)
	h, known := r.unchecked[tag]
	switch {
	case isTyped && known:
		// A writer describes a type before its first message. If the queue still has no description, it is a copy that has only the messages.
		if err := r.check(); err != nil {
			return err
		}
		r.accept(tag)
		return h.handle(msg)
	case r.unknown != nil:
		return r.unknown(msg)
	case isTyped:
		return fmt.Errorf("index %d: %w: there is no handler for tag %d (typed.SkipUnknown skips such messages)", msg.Index, ErrUnknownType, tag)
	}
	return fmt.Errorf("index %d: %w: the message has no tag (typed.SkipUnknown skips such messages)", msg.Index, ErrUnknownType)
}
