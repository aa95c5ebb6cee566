package tailer

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

// All yields what TryNext returns, up to the end of the queue.
// It goes on after a *queue.GapError or *queue.RewindError, and stops after any other error.
func (t *Tailer) All() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			msg, ok, err := t.TryNext()
			if !ok && err == nil || !yield(msg, err) || !ok && !passing(err) {
				return
			}
		}
	}
}

// Follow is All that waits for more. When ctx ends it yields ctx's error and stops, even with messages left.
func (t *Tailer) Follow(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			if err := ctx.Err(); err != nil {
				yield(Message{}, err)
				return
			}
			if msg, err := t.Next(ctx); !yield(msg, err) || err != nil && !passing(err) {
				return
			}
		}
	}
}

// passing reports whether a tailer goes on after err.
func passing(err error) bool {
	_, gap := errors.AsType[*core.GapError](err)
	_, rewind := errors.AsType[*core.RewindError](err)
	return gap || rewind
}

// Backward yields the messages before the tailer's place, newest first, down to the oldest. It does not move the tailer.
// It goes on after a *queue.GapError, and stops after any other error.
func (t *Tailer) Backward() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		b := backward{t: t, yield: yield}
		defer b.park()
		for end := t.NextIndex(); end > 0; {
			frames, err := b.load(end)
			if err != nil {
				yield(Message{}, err)
				return
			}
			for _, f := range slices.Backward(frames) {
				if !b.unpack(&f, end) {
					return
				}
			}
			if len(frames) == 0 {
				return
			}
			end = frames[0].Index
		}
	}
}

// backward is one run of Backward. Frames can only be walked forward, so it takes them an index entry at a time.
type backward struct {
	t      *Tailer
	yield  func(Message, error) bool
	reader store.Reader
	frames []layout.Frame
	starts []uint32 // of the messages in a batch
}

// load returns the frames from a known place up to index end, all of one segment, or none before the oldest.
func (b *backward) load(end uint64) ([]layout.Frame, error) {
	if err := b.t.enter(); err != nil {
		return nil, err
	}
	defer b.t.mu.Unlock()
	near := &b.reader
	if near.Seg == nil {
		near = &b.t.reader
	}
	r, err := b.t.dir.Approach(store.AtIndex(end-1), near)
	if err != nil {
		return nil, err
	}
	b.reader.Close()
	b.reader, b.frames = r, b.frames[:0]
	for r := &b.reader; r.At.Index < end; {
		s, from := r.Seg, r.At.Index
		f, ok, err := r.Peek()
		if r.Seg != s {
			b.frames = b.frames[:0]
		}
		if r.At.Index >= end { // its segment was deleted
			return append(b.frames, layout.Frame{Place: layout.Place{Index: from}, Count: end - from}), nil
		}
		if err != nil {
			return nil, err
		} else if !ok {
			return nil, r.Seg.Damage(r.At, layout.ErrBlank.Error())
		}
		b.frames, r.At = append(b.frames, f), f.After()
	}
	return b.frames, nil
}

// unpack yields the messages of f below index end, and reports whether to go on.
func (b *backward) unpack(f *layout.Frame, end uint64) bool {
	count, s := min(f.Count, end-f.Index), b.reader.Seg
	if f.Kind != layout.KindMessage && f.Kind != layout.KindBatch {
		return b.yield(Message{}, &core.GapError{First: f.Index, Next: f.Index + count, Repaired: f.Kind == layout.KindGap})
	}
	b.starts = b.starts[:0]
	for i := count; i > 0; i-- {
		if b.t.closed.Load() {
			b.yield(Message{}, errClosed)
			return false
		}
		data, ok := f.Body, true
		err := sys.Guard(func() {
			layout.Word(s.Mem, f.Offset) // a file that was cut meanwhile must fault here, not in the caller
			if f.Kind == layout.KindBatch {
				data, ok = b.nth(layout.Messages(f.Body), i-1)
			}
		})
		if err != nil || !ok {
			b.yield(Message{}, s.Damage(f.Place, badBatch))
			return false
		}
		if !b.yield(message(s, f, f.Index+i-1, data), nil) {
			return false
		}
	}
	return true
}

// nth returns message n of a batch, and remembers where those up to it start.
func (b *backward) nth(batch []byte, n uint64) (msg []byte, ok bool) {
	for rest := batch; uint64(len(b.starts)) <= n; {
		b.starts = append(b.starts, uint32(len(batch)-len(rest)))
		if _, rest, ok = layout.CutPrefixed(rest); !ok {
			return nil, false
		}
	}
	msg, _, ok = layout.CutPrefixed(batch[b.starts[n]:])
	return msg, ok
}

// park leaves the mapping with the tailer, so that the last message outlives the loop.
func (b *backward) park() {
	t := b.t
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropBack()
	if t.back = b.reader; t.closed.Load() {
		t.dropBack()
	}
}

func (t *Tailer) dropBack() {
	t.back.Close()
	t.back = store.Reader{}
}
