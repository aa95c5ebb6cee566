// Package typed lets one queue carry several Go types.
//
// A [Type] joins a Go type to a tag, a name and a [Codec]. A typed message is a 4-byte header that holds the tag, and then the
// codec's bytes. So it is an ordinary message to stages, sinks and forwarders. A [Writer] appends values of one type, a [SinkWriter]
// or [StageWriter] passes them to a sink or a stage, and a [Reader] calls a handler for each type.
//
// The queue describes itself. Before a writer's first message, it stores the type's [Description] as a checkpoint. qdump prints
// messages by field with those, and a writer or reader whose type does not agree with them is refused with [ErrIncompatible].
package typed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
)

const (
	// Marker is how every typed message begins. Its first byte never occurs in UTF-8, so no text is taken for a typed message.
	Marker = "\xf7T"
	// HeaderSize is the number of bytes before a message's value: the Marker, and the tag in little-endian order.
	HeaderSize = 4

	markerWord = 0xf7 | 'T'<<8
)

// Test for these with [errors.Is].
var (
	// ErrIncompatible means that the queue describes a tag in a way that the caller's type does not agree with.
	ErrIncompatible = errors.New("incompatible type")
	// ErrUnknownType means that a message has a tag for which there is no handler, or is not a typed message.
	ErrUnknownType = errors.New("unknown type")
	// ErrMalformed means that a message's bytes are not a value of the type that its tag names.
	ErrMalformed = errors.New("malformed message")
)

// Split returns the tag of a typed message and the bytes of its value. It reports false for any other message.
func Split(msg []byte) (tag uint16, value []byte, ok bool) {
	if len(msg) < HeaderSize || binary.LittleEndian.Uint16(msg) != markerWord {
		return 0, nil, false
	}
	return binary.LittleEndian.Uint16(msg[2:]), msg[HeaderSize:], true
}

// A Codec turns values into bytes and back. It must be safe for concurrent use.
type Codec[T any] interface {
	// Layout describes the bytes. A codec of the caller's own may set Encoding alone.
	Layout() Layout
	// MaxSize returns the most bytes that Encode needs for v.
	MaxSize(v T) int
	// Encode writes v at the start of dst, which has MaxSize bytes of any content, and returns how many bytes it wrote.
	// dst may be the queue's mapping, so Encode must not keep it, wait for input or call the appender.
	Encode(dst []byte, v T) (n int, err error)
	// Decode returns the value in src. src may be the queue's mapping, so a value that points into it is valid only as long as the message.
	Decode(src []byte) (T, error)
}

// Type is a Go type with its tag, its name and its codec. It is safe for concurrent use, and is usually a package variable.
type Type[T any] struct {
	header      uint32
	codec       Codec[T]     // nil for a fixed struct
	fixed       *fixedLayout // nil for any other type
	description Description
}

// New returns a type with the caller's own codec. The tag and the name must never change once a queue has seen them.
// It panics if the name is empty.
func New[T any](tag uint16, name string, codec Codec[T]) *Type[T] {
	t := newType[T](tag, name, codec.Layout())
	t.codec = codec
	return t
}

func newType[T any](tag uint16, name string, layout Layout) *Type[T] {
	if name == "" {
		panic(fmt.Sprintf("typed: the type with tag %d has no name", tag))
	}
	return &Type[T]{header: markerWord | uint32(tag)<<16, description: Description{tag, name, layout}}
}

// Description returns what a queue stores about the type. The caller must not change it.
func (t *Type[T]) Description() Description { return t.description }

// Marshal appends the message for v, with its header, to dst. Unlike the writers, it does not describe the type to any queue.
func (t *Type[T]) Marshal(dst []byte, v T) ([]byte, error) {
	size := t.maxSize(&v)
	dst = slices.Grow(dst, size)
	n, err := t.encode(dst[len(dst):][:size], &v)
	return dst[:len(dst)+n], err
}

// Unmarshal returns the value in a message. A message of another type is ErrUnknownType.
func (t *Type[T]) Unmarshal(msg []byte) (v T, err error) {
	if len(msg) < HeaderSize || binary.LittleEndian.Uint32(msg) != t.header {
		return v, fmt.Errorf("%w: the message is not a %s", ErrUnknownType, t.description.Name)
	}
	err = t.decode(msg[HeaderSize:], &v)
	return v, err
}

// maxSize, encode and decode take a pointer that they never pass to the codec. So a value can stay on its caller's stack.

func (t *Type[T]) maxSize(v *T) int {
	if t.fixed != nil {
		return HeaderSize + t.fixed.size
	}
	return HeaderSize + t.codec.MaxSize(*v)
}

// encode writes a whole message into the maxSize bytes of dst.
func (t *Type[T]) encode(dst []byte, v *T) (n int, err error) {
	binary.LittleEndian.PutUint32(dst, t.header)
	value := dst[HeaderSize:len(dst):len(dst)]
	if t.fixed != nil {
		t.fixed.encode(value, bytesOf(v))
		return len(dst), nil
	}
	if n, err = t.codec.Encode(value, *v); err == nil && (n < 0 || n > len(value)) {
		err = fmt.Errorf("the codec reported %d bytes, and had room for %d", n, len(value))
	}
	if err != nil {
		return 0, fmt.Errorf("encoding a %s: %w", t.description.Name, err)
	}
	return HeaderSize + n, nil
}

// decode sets v, which is zero, from the bytes behind a header.
func (t *Type[T]) decode(value []byte, v *T) (err error) {
	switch {
	case t.fixed == nil:
		*v, err = t.codec.Decode(value)
	case len(value) == t.fixed.size:
		t.fixed.decode(bytesOf(v), value)
	default:
		err = fmt.Errorf("it has %d bytes, and should have %d", len(value), t.fixed.size)
	}
	if err != nil {
		return fmt.Errorf("%w of type %s: %w", ErrMalformed, t.description.Name, err)
	}
	return nil
}

// buffers holds the memory in which a SinkWriter encodes a message.
var buffers = sync.Pool{New: func() any { return new([]byte) }}
