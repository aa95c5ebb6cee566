// Package tailer reads a queue, from any process.
//
// Every tailer sees the same messages in the same order, each whole and verified by its checksum.
// A tailer without a name needs only read permission. Errors are named in package queue.
package tailer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

// Message is one message of a queue.
type Message struct {
	Index uint64
	// Data points into the read-only mapping of the file. It is valid until the tailer's next call or Close.
	Data []byte
	// Epoch is the run of the appender that wrote it, and UnixMilli is its Time.
	Epoch     uint64
	UnixMilli int64
}

// Time returns when the message was appended, to a few milliseconds. It never decreases with the index.
func (m Message) Time() time.Time { return time.UnixMilli(m.UnixMilli) }

// Position returns the name to keep for the message, for [Tailer.MoveAfter] and [Tailer.CommitThrough].
func (m Message) Position() core.Position { return core.Position{Epoch: m.Epoch, Index: m.Index} }

// Tailer is a reader's place in a queue. It is for one goroutine at a time, but for Close.
type Tailer struct {
	// The fast path of TryNext uses these without the lock, so Close leaves them alone.
	closed atomic.Bool
	reader store.Reader // behind the batch in hand, if there is one
	run    layout.Run   // its Mem is nil while the slow path has something to say

	mu       sync.Mutex // keeps Close and the slow paths apart
	batchAt  int        // the offset of the batch in hand
	dir      *store.Dir
	bookmark *store.Bookmark   // nil without a name
	rewind   *core.RewindError // yet to be returned
	back     store.Reader      // keeps the last message of Backward valid
	waiter
	options
}

const badBatch = "a frame does not hold the messages it should"

var errClosed = fmt.Errorf("the tailer is %w", core.ErrClosed)

// Open returns a tailer at the oldest message of the queue in dir or, if it has a name, after that name's last commit.
// dir may also be one segment file. A missing queue is queue.ErrNoQueue, and nothing is created.
func Open(dir string, opts ...Option) (*Tailer, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		t, err := open(dir, o)
		if o.queueWait == nil || !errors.Is(err, core.ErrNoQueue) {
			return t, err
		}
		select {
		case <-o.queueWait.Done():
			return nil, fmt.Errorf("%w: %w", err, o.queueWait.Err())
		case <-time.After(pause):
		}
	}
}

func open(dir string, o options) (t *Tailer, err error) {
	t = &Tailer{options: o, waiter: waiter{done: make(chan struct{})}}
	if o.named {
		err = t.openNamed(dir)
	} else if t.dir, err = store.Open(dir); err == nil {
		err = t.MoveToStart()
	}
	if err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

// TryNext returns the next message, or false at the end of the queue. It never waits.
//
// A *queue.GapError or *queue.RewindError comes once, and the next call goes on.
// A *queue.DamageError comes again until the tailer is moved past it.
func (t *Tailer) TryNext() (msg Message, ok bool, err error) {
	ok, err = t.read(&msg, nil) // small enough to inline, so that msg is filled where the caller has it
	return
}

// read takes the next message. It waits for one if there is a ctx.
func (t *Tailer) read(msg *Message, ctx *context.Context) (ok bool, err error) {
	if t.take(msg) {
		return true, nil
	} else if ctx != nil {
		return t.wait(*ctx, msg)
	}
	return t.trySlowly(msg)
}

// take takes the next message if it is in the batch in hand, or in a frame of its own right here.
func (t *Tailer) take(msg *Message) (ok bool) {
	if t.closed.Load() {
		return false
	}
	defer func(old bool) {
		debug.SetPanicOnFault(old)
		if !ok {
			sys.Forgive(recover()) // the slow path meets the same fault, and judges it
		}
	}(debug.SetPanicOnFault(true))
	return t.run.Take(&t.reader.At, (*layout.Message)(msg))
}

func (t *Tailer) trySlowly(msg *Message) (bool, error) {
	if err := t.enter(); err != nil {
		return false, err
	}
	defer t.mu.Unlock()
	t.dropBack()
	if rewind := t.rewind; rewind != nil {
		t.rewind = nil
		return false, rewind
	}
	r, run := &t.reader, &t.run
	for {
		if run.Batch != nil && run.Next < r.At.Index {
			return false, r.Seg.Damage(layout.Place{Offset: t.batchAt, Index: run.Next}, badBatch)
		}
		run.Mem, run.Batch = nil, nil
		if run.Next < r.At.Index {
			return false, t.gap(r.At.Index, false)
		}
		f, ok, err := r.Peek()
		switch {
		case run.Next < r.At.Index:
			continue
		case !ok:
			if run.Next == r.At.Index {
				*run = r.Run(run.Next)
			}
			return false, err
		}
		if r.At = f.After(); run.Next >= r.At.Index {
			continue
		}
		*run = r.Run(run.Next)
		switch f.Kind {
		case layout.KindGap:
			return false, t.gap(r.At.Index, true)
		case layout.KindMessage:
			*msg = message(r.Seg, &f, f.Index, f.Body)
			run.Next++
			return true, nil
		}
		run.Batch, t.batchAt = layout.Messages(f.Body), f.Offset
		if run.Next > f.Index {
			run.Batch = skipMessages(run.Batch, run.Next-f.Index)
		}
		if t.take(msg) {
			return true, nil
		} else if t.closed.Load() {
			return false, errClosed
		}
	}
}

// RestOfBatch moves past the messages that follow the one just returned in its batch, and returns them all at once, for a
// reader that scans or copies in bulk. Each lies behind its 4-byte little-endian length, and has that message's time and
// epoch. The bytes are verified, and valid for as long as its Data.
func (t *Tailer) RestOfBatch() (packed []byte, count int) {
	run, end := &t.run, t.reader.At.Index
	if len(run.Batch) == 0 || run.Next >= end || t.closed.Load() {
		return nil, 0
	}
	packed, count = run.Batch, int(end-run.Next)
	run.Batch, run.Next = nil, end
	return packed, count
}

func message(s *store.Segment, f *layout.Frame, index uint64, data []byte) Message {
	return Message{Index: index, Data: data, Epoch: s.Epoch, UnixMilli: s.Millis(f.Place)}
}

// skipMessages returns the batch without its first n messages: empty, but not nil, if it does not hold them.
func skipMessages(batch []byte, n uint64) []byte {
	ok := true
	err := sys.Guard(func() {
		for ; n > 0 && ok; n-- {
			_, batch, ok = layout.CutPrefixed(batch)
		}
	})
	if err != nil || !ok {
		return []byte{}
	}
	return batch
}

func (t *Tailer) gap(next uint64, repaired bool) error {
	gap := &core.GapError{First: t.run.Next, Next: next, Repaired: repaired}
	t.run.Next = next
	return gap
}

// enter takes the lock, unless the tailer is closed.
func (t *Tailer) enter() error {
	t.mu.Lock()
	if t.closed.Load() {
		t.mu.Unlock()
		return errClosed
	}
	return nil
}

// NextIndex returns the index of the message that comes next.
func (t *Tailer) NextIndex() uint64 { return t.run.Next }

// Source says where a message comes from.
type Source struct {
	Queue core.ID
	// Salt is random for each segment. With the index, it names a message among all queues and their copies.
	Salt uint64
}

// Source describes the message that TryNext or Next returned last. Like its Data, it holds until the next call.
func (t *Tailer) Source() Source { return Source{t.reader.Seg.Queue, t.reader.Seg.Salt} }

// Close unmaps the queue and lets go of the name. It does not commit. Any goroutine may call it, and a
// waiting Next then returns queue.ErrClosed. The Data of the last message is gone at once, so to
// stop a goroutine that may be using it, cancel its context and let it close the tailer.
func (t *Tailer) Close() error {
	if t.closed.Swap(true) {
		return nil
	}
	close(t.done)
	t.interrupt()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeBells()
	t.dropBack()
	t.reader.Close()
	if t.bookmark != nil {
		return t.bookmark.Close()
	}
	return nil
}
