package tailer

import (
	"iter"
	"slices"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

// Backward yields the messages before the tailer's place, newest first, down to the oldest. It does not move the tailer.
// It goes on after a *queue.GapError, and stops after any other error.
func (t *Tailer) Backward() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		b := backward{t: t, yield: yield, end: t.NextIndex()}
		defer b.park()
		if err := b.keepToDurable(); err != nil {
			yield(Message{}, err)
			return
		}
		for b.end > 0 {
			if err := b.load(); err != nil {
				yield(Message{}, err)
				return
			}
			if len(b.pieces) == 0 {
				return
			}
			for i := range slices.Backward(b.pieces) {
				if !b.unpack(&b.pieces[i]) {
					return
				}
			}
		}
	}
}

// backward is one run of Backward. Frames can only be walked forward, so it walks from an
// index entry, notes where each handful of messages starts, and takes the handfuls again in reverse.
type backward struct {
	t      *Tailer
	yield  func(Message, error) bool
	end    uint64 // the messages from here on have been yielded
	reader store.Reader
	pieces []piece
	msgs   [handSize]layout.Message
}

// A piece is up to a handful of messages, or a gap, and reaches up to the next piece.
type piece struct {
	run layout.Run
	at  layout.Place
	gap *core.GapError
}

// keepToDurable starts a durable-only tailer, which a move may have taken past the mark, no later than that.
func (b *backward) keepToDurable() error {
	if !b.t.durableOnly {
		return nil
	}
	if err := b.t.enter(); err != nil {
		return err
	}
	defer b.t.mu.Unlock()
	r, err := b.t.dir.Seek(store.DurableEnd, &b.t.reader)
	if err == nil {
		b.end = min(b.end, r.At.Index)
		r.Close()
	}
	return err
}

// load finds the pieces from a known place up to b.end, all of one segment. There are none before the oldest message.
func (b *backward) load() error {
	if err := b.t.enter(); err != nil {
		return err
	}
	defer b.t.mu.Unlock()
	near := &b.reader
	if near.Seg == nil {
		near = &b.t.reader
	}
	from, err := b.t.dir.Approach(store.AtIndex(b.end-1), near)
	if err != nil {
		return err
	}
	b.reader.Close()
	b.reader, b.pieces = from, b.pieces[:0]
	r := &b.reader
	for run := r.Run(r.At.Index); run.Next < b.end; {
		p := piece{run: run, at: r.At}
		if b.take(&run, &r.At) > 0 {
			b.pieces = append(b.pieces, p)
			continue
		}
		if run.Next < r.At.Index {
			return r.Seg.Damage(layout.Place{Offset: r.At.Offset, Index: run.Next}, badBatch)
		}
		s := r.Seg
		var f layout.Frame
		ok, err := r.Peek(&f)
		if r.Seg != s {
			b.pieces = b.pieces[:0]
		}
		switch {
		case r.At.Index >= b.end:
			b.pieces = append(b.pieces, piece{gap: &core.GapError{First: run.Next, Next: b.end}})
			return nil
		case err != nil:
			return err
		case !ok:
			return r.Seg.Damage(r.At, layout.ErrBlank.Error())
		}
		switch run = r.Run(f.Index); f.Kind {
		case layout.KindMessage: // alone, for a later one of its handful may be what faults
			b.pieces = append(b.pieces, piece{run: run, at: r.At})
			r.At, run.Next = f.After(), f.Index+1
		case layout.KindBatch:
			r.At = f.After()
			_ = sys.Guard(func() { run.Open(f.Body, 0) }) // then it holds too few
		case layout.KindGap:
			r.At, run.Next = f.After(), f.Index+f.Count
			b.pieces = append(b.pieces, piece{gap: &core.GapError{First: f.Index, Next: min(run.Next, b.end), Repaired: true}})
		}
	}
	return nil
}

// take fills b.msgs with messages below b.end, and returns how many.
func (b *backward) take(run *layout.Run, at *layout.Place) (n int) {
	_ = sys.Guard(func() { n = run.Take(at, b.msgs[:min(b.end-run.Next, handSize)]) }) // the caller finds too few
	return n
}

// unpack yields the piece that ends at b.end, and reports whether to go on.
func (b *backward) unpack(p *piece) bool {
	if p.gap != nil {
		b.end = p.gap.First
		return b.yield(Message{}, p.gap)
	}
	place := layout.Place{Offset: p.at.Offset, Index: p.run.Next}
	n := b.take(&p.run, &p.at)
	witness, intact := p.run.Witness, true
	if p.at.Offset > place.Offset { // frames of their own, not a batch
		intact = sys.Guard(func() { witness = layout.Watch(p.run.Mem[:p.at.Offset]) }) == nil
	}
	for i := n - 1; i >= 0 && intact && p.run.Next >= b.end; i-- {
		msg := &b.msgs[i]
		if b.t.closed.Load() {
			b.yield(Message{}, errClosed)
			return false
		}
		// A file that was cut meanwhile must show here, and not in the caller.
		if sys.Guard(func() { intact = witness.Intact() }) != nil || !intact {
			break
		}
		b.t.keep((*Message)(msg))
		if b.end--; !b.yield(Message(*msg), nil) {
			return false
		}
	}
	if b.end > place.Index {
		b.yield(Message{}, b.reader.Seg.Damage(place, badBatch))
	}
	return b.end == place.Index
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
