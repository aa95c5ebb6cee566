package store

import (
	"errors"
	"fmt"
	"math"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
)

// A Goal is where to move: to the first frame that holds Index or a later one, or whose time is Time or later.
type Goal struct {
	Index       uint64
	Time        int64
	Setbacks    uint32 // a time counts only in segments with this many; those with fewer are earlier, and those with more are later
	DurableOnly bool   // stop at the durable mark, if that comes first
}

// AtIndex is the goal of the frame that holds index.
func AtIndex(index uint64) Goal { return Goal{Index: index, Setbacks: math.MaxUint32} }

// The goals of the oldest frame, of the end of the queue, and of its durable mark.
var (
	Start, End = Goal{Index: math.MaxUint64, Time: math.MinInt64}, AtIndex(math.MaxUint64)
	DurableEnd = Goal{Index: End.Index, Setbacks: End.Setbacks, DurableOnly: true}
)

// allows reports whether every frame before the place p, in the segment with header h, is one to skip.
func (g Goal) allows(h *layout.Header, p layout.Place) bool {
	return p.Index <= g.Index && (h.Setbacks < g.Setbacks || h.Setbacks == g.Setbacks && p.Time < g.Time)
}

// Seek returns a reader at the goal, or at the end of the queue if that comes first.
// It shares the segment of near, which may be the zero Reader, when that is the one.
func (d *Dir) Seek(g Goal, near *Reader) (Reader, error) {
	r, err := d.seekCoarse(g, near)
	if err != nil || g == Start {
		return r, err
	}
	if err := r.skip(g); err != nil {
		r.Close()
		return Reader{}, err
	}
	return r, nil
}

// Oldest returns a reader at the oldest frame. If segments before it have no sound header, it returns that damage too.
func (d *Dir) Oldest() (Reader, *core.DamageError, error) {
	r, err := d.Seek(Start, &Reader{})
	damage, _ := errors.AsType[*core.DamageError](err)
	if damage != nil && damage.Next > 0 {
		r, err = d.Seek(AtIndex(damage.Next), &Reader{})
	}
	return r, damage, err
}

// SeekIndex is Seek for an index that must be in the queue, or the next to come.
func (d *Dir) SeekIndex(index uint64, near *Reader) (Reader, error) {
	r, reached, err := d.reach(index, near)
	if err == nil && reached < index {
		r.Close()
		return Reader{}, fmt.Errorf("index %d is %w: the next message will be %d", index, core.ErrOutOfRange, reached)
	}
	return r, err
}

// reach is Seek for an index. It returns that index, or the next to come if the queue ends before it.
func (d *Dir) reach(index uint64, near *Reader) (Reader, uint64, error) {
	r, err := d.Seek(AtIndex(index), near)
	for err == nil && r.At.Index < index && !r.before { // at the end, or before the batch or gap that holds it
		var f layout.Frame
		ok, peekErr := r.Peek(&f)
		if err = peekErr; err != nil {
			r.Close()
		} else if !ok {
			return r, min(index, r.At.Index), nil
		} else if f.After().Index > index {
			break
		} else {
			r.At = f.After()
		}
	}
	if err != nil {
		return Reader{}, 0, err
	}
	return r, index, nil
}

// skip walks up to the goal.
func (r *Reader) skip(g Goal) error {
	for {
		s := r.Seg
		r.At = segment.Skim(r.fastPath(r.At.Index), r.At, func(p layout.Place) bool { return g.allows(&s.Header, p) })
		s.Walked = max(s.Walked, r.At.Offset)
		if r.At.Index >= g.Index {
			return nil // what lies there is for the next read to find
		}
		var f layout.Frame
		ok, err := r.Peek(&f)
		if !ok || !g.allows(&r.Seg.Header, f.After()) {
			r.before = ok
			return err
		}
		r.At = f.After()
	}
}
