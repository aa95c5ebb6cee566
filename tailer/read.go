package tailer

import (
	"context"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

const badBatch = "a frame does not hold the messages it should"

// TryNext returns the next message, or false at the end of the queue. It never waits.
//
// A *queue.GapError or *queue.RewindError comes once, and the next call goes on.
// A *queue.DamageError comes again until the tailer is moved past it.
func (t *Tailer) TryNext() (Message, bool, error) {
	msg, ok, err := t.read(nil) // small enough to inline, so that the message is copied once
	return *msg, ok, err
}

// Next returns the next message, and waits for one until ctx ends. It has the errors of TryNext.
// It looks at ctx only when it has to wait.
func (t *Tailer) Next(ctx context.Context) (Message, error) {
	msg, _, err := t.read(&ctx)
	return *msg, err
}

var noMessage Message

// read returns the next message in hand, or else gets more. It waits if there is a ctx.
func (t *Tailer) read(ctx *context.Context) (*Message, bool, error) {
	h := &t.hand
	if i := h.given; i < h.fresh.Load() {
		h.given = i + 1
		return (*Message)(&h.msgs[i%handSize]), true, nil
	}
	return t.refill(ctx)
}

func (t *Tailer) refill(ctx *context.Context) (_ *Message, ok bool, err error) {
	h := &t.hand
	streaming := h.held > 1
	switch {
	case h.left() > 0:
		err = t.renew()
		ok = err == nil
	case ctx == nil && h.held == 0 && t.idle(): // as it was the last time
	case t.take():
		ok = true
	case ctx != nil:
		ok, err = t.wait(*ctx, streaming)
	default:
		ok, err = t.trySlowly()
	}
	if !ok {
		return &noMessage, false, err
	}
	h.given++
	return (*Message)(&h.msgs[h.given-1]), true, nil
}

// renew checks that the file still holds the messages in hand.
func (t *Tailer) renew() error {
	if err := t.enter(); err != nil {
		return err
	}
	defer t.mu.Unlock()
	err := t.reader.Holds(t.NextIndex())
	if err == nil {
		t.hand.offer()
	}
	return err
}

// idle is a short cut for a trySlowly that would find nothing.
func (t *Tailer) idle() (idle bool) {
	if t.run.Mem != nil && t.run.Next == t.reader.At.Index && !t.closed.Load() {
		_ = sys.Guard(func() { idle = t.reader.Idle() })
	}
	return idle
}

// take fills the empty hand from the batch under way, or from frames of one message right here.
func (t *Tailer) take() bool {
	if t.closed.Load() {
		return false
	}
	h, n := &t.hand, 0
	h.from = nil
	if t.run.Next < t.reader.At.Index {
		h.from = t.run.Batch
	}
	_ = sys.Guard(func() { n = t.run.Take(&t.reader.At, h.room()) }) // the slow path meets the same fault, and judges it
	h.hold(n)
	if t.closed.Load() { // Close may have expired the hand just before it was filled
		h.drop()
	}
	return h.left() > 0
}

// trySlowly fills the empty hand with whatever comes next, or says why it cannot.
func (t *Tailer) trySlowly() (bool, error) {
	if err := t.enter(); err != nil {
		return false, err
	}
	defer t.mu.Unlock()
	t.dropBack()
	if notice := t.notice; notice != nil {
		if passing(notice) {
			t.notice = nil
		}
		return false, notice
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
		var f layout.Frame
		ok, err := r.Peek(&f)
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
			t.hand.from = nil
			t.hand.msgs[0] = layout.Message{Index: f.Index, Data: f.Body, Epoch: run.Epoch, UnixMilli: r.Seg.Millis(f.Place)}
			t.hand.hold(1)
			run.Next++
			return true, nil
		}
		t.batchAt = f.Offset
		_ = sys.Guard(func() { run.Open(f.Body, run.Next-f.Index) }) // then it holds too few, which the next round reports
		if t.take() {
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
	h := &t.hand
	if len(h.from) == 0 || t.closed.Load() {
		return nil, 0
	}
	end := t.reader.At.Index
	count = int(end - t.NextIndex())
	_ = sys.Guard(func() { packed = t.run.Skip(h.from, uint64(h.given)) }) // the next read reports it
	if len(packed) == 0 {
		return nil, 0
	}
	t.run.Batch, t.run.Next = nil, end
	h.drop()
	return packed, count
}

func (t *Tailer) gap(next uint64, repaired bool) error {
	gap := &core.GapError{First: t.run.Next, Next: next, Repaired: repaired}
	t.run.Next = next
	return gap
}
