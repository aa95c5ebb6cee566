package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// A Goal is where to move: to the first frame that holds Index or a later one, or whose time is Millis or later.
type Goal struct {
	Index       uint64
	Millis      int64
	DurableOnly bool // or to the durable mark, if that comes first
}

// AtIndex is the goal of the frame that holds index.
func AtIndex(index uint64) Goal { return Goal{Index: index, Millis: math.MaxInt64} }

// AtTime is the goal of the first frame at or after a Unix time.
func AtTime(millis int64) Goal { return Goal{Index: math.MaxUint64, Millis: millis} }

// The goals of the oldest frame, and of the end of the queue.
var Start, End = AtTime(math.MinInt64), AtIndex(math.MaxUint64)

// allows reports whether every frame before the place p is one to skip.
func (g Goal) allows(h *layout.Header, p layout.Place) bool {
	return p.Index <= g.Index && h.BaseMillis+int64(p.Millis) < g.Millis
}

// Seek returns a reader at the goal, or at the end of the queue if that comes first.
// It shares the segment of near, which may be the zero Reader, when that is the one.
func (d *Dir) Seek(g Goal, near *Reader) (Reader, error) {
	r, err := d.Approach(g, near)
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
		r.At = skim(r.Run(r.At.Index), r.At, func(p layout.Place) bool { return g.allows(&s.Header, p) })
		s.walked = max(s.walked, r.At.Offset)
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

// skim steps quickly over sound frames of one message, as far as allowed. It leaves all else, faults too, to FrameAt.
func skim(run layout.Run, p layout.Place, allowed func(layout.Place) bool) layout.Place {
	_ = sys.Guard(func() {
		var msgs [32]layout.Message
		for size, after := len(msgs), p; size > 0; {
			if n := run.Take(&after, msgs[:size]); n > 0 && allowed(after) {
				p = after
			} else { // too far, or none: try fewer
				run.Next, after, size = p.Index, p, n/4
			}
		}
	})
	return p
}

// skimStride skims from behind f to the end of its stride, over frames that have no index entry.
func (s *Segment) skimStride(f *layout.Frame) layout.Place {
	p, end := f.After(), roundUp(f.Offset+1, layout.Stride)
	if f.Kind != layout.KindMessage || p.Offset >= end {
		return p
	}
	run := layout.Run{Mem: s.Mem[:min(end, len(s.Mem))], Next: p.Index, Salt: s.Salt}
	return skim(run, p, func(layout.Place) bool { return true })
}

// Approach is Seek without the last walk: it stops at the nearest place that the headers and the index offer.
func (d *Dir) Approach(g Goal, near *Reader) (Reader, error) {
	s, err := d.enter(g, near.Seg)
	// Trim may delete what was just listed. Each try starts from a newer listing.
	for try := 0; errors.Is(err, fs.ErrNotExist) && try < 100; try++ {
		d.forget()
		s, err = d.enter(g, near.Seg)
	}
	if err != nil {
		return Reader{}, err
	}
	d.narrow(s.Number)
	if s == near.Seg {
		s.walked = max(s.walked, near.At.Offset)
	}
	return Reader{Seg: s, At: s.approach(g), durableOnly: g.DurableOnly}, nil
}

// enter opens the last segment that starts at or before the goal and does not lie beyond a torn tail.
func (d *Dir) enter(g Goal, current *Segment) (*Segment, error) {
	names, err := d.segmentsFor(g)
	if err != nil {
		return nil, err
	}
	i := 0
	if g != Start {
		if i, err = d.search(names, func(h *layout.Header) bool { return g.allows(h, h.Start()) }); err != nil {
			return nil, err
		}
	}
	for i = max(i, 0); ; i-- {
		if current != nil && current.Name == names[i] && (current.Marked() || !g.DurableOnly) && !current.deleted() {
			current.shares++
			return current, nil
		}
		s, err := d.openMapped(names[i])
		if damage, ok := errors.AsType[*core.DamageError](err); ok && i == 0 {
			damage.Next = d.firstAfter(names[0].Number)
		}
		switch {
		case IsDamage(err) && i > 0: // the walk will judge it
		case err != nil:
			return nil, err
		case current != nil && s.Queue != current.Queue && current.deleted():
			s.Close()
			return nil, fmt.Errorf("%w at %q any more: another has taken its place", core.ErrNoQueue, d.Path)
		case i == 0 || s.Marked() || !g.DurableOnly && s.live():
			return s, nil
		default:
			s.Close()
		}
	}
}

// segmentsFor is Segments, but spares a look at the directory when newer segments cannot matter. Deleted ones show when opened.
func (d *Dir) segmentsFor(g Goal) ([]roll.Name, error) {
	if l := &d.listing; !l.cutStart && len(l.names) > 0 && g != Start {
		if h, known := d.headers[l.names[len(l.names)-1]]; known && !g.allows(&h, h.Start()) {
			return l.names, nil
		}
	}
	return d.Segments()
}

func (s *Segment) deleted() bool {
	st, err := s.Stat()
	return err == nil && st.Deleted
}

// live reports whether the appender that began the segment still holds it and has written to it.
// Then no power cut has come between, and all before it is whole.
func (s *Segment) live() bool {
	written := false
	_ = sys.Guard(func() { written = layout.Word(s.Mem, s.Start().Offset) != 0 })
	return written && s.LockedByOther()
}

// search returns the position of the last readable segment whose header is early enough, or -1.
func (d *Dir) search(names []roll.Name, early func(*layout.Header) bool) (found int, err error) {
	found = lastWhere(len(names), func(i int) (yes, known bool) {
		h, headErr := d.header(names[i])
		if headErr != nil && !IsDamage(headErr) {
			err = headErr
			return false, true
		}
		return headErr == nil && early(&h), headErr == nil
	})
	return found, err
}

// approach returns the last known place in s that the goal allows.
func (s *Segment) approach(g Goal) layout.Place {
	if !s.Mark.Sealed {
		s.reloadMark()
	}
	best, trusted := s.Start(), s.Mark.Offset
	if s.Marked() && g.allows(&s.Header, s.Mark.Place) {
		best = s.Mark.Place
		if s.Mark.Sealed || g.DurableOnly {
			return best
		}
		trusted = 0
	}
	if trusted == 0 && !g.DurableOnly {
		// Above the mark, an entry that survived a power cut may lie beyond frames that did not.
		trusted = s.walked
		if st, err := s.Stat(); err == nil && s.live() {
			trusted = min(st.Size, s.Capacity)
		}
	}
	lastWhere(layout.Entries(trusted), func(i int) (yes, known bool) {
		p, ok := s.entry(i)
		if yes = ok && p.Offset < trusted && g.allows(&s.Header, p); yes && p.Offset > best.Offset {
			best = p
		}
		return yes, ok
	})
	return best
}

// lastWhere returns the last i below n for which test says yes, or -1.
// The known answers must be yes up to some point and no after it.
func lastWhere(n int, test func(i int) (yes, known bool)) int {
	found := -1
	for low, high := 0, n; low < high; {
		middle := (low + high) / 2
		i := middle
		yes, known := test(i)
		for !known && i > low {
			i--
			yes, known = test(i)
		}
		if yes {
			found = i
		}
		if yes || !known {
			low = middle + 1
		} else {
			high = i
		}
	}
	return found
}

// Resume returns a reader at the place whose next index was next in the given epoch, and that index.
// The index is lower if the queue has lost its end since, for then later indexes name other messages.
func (d *Dir) Resume(epoch, next uint64, near *Reader) (Reader, uint64, error) {
	r, kept, err := d.reach(next, near)
	if err != nil || r.Seg.Epoch <= epoch {
		return r, kept, err
	}
	later, err := d.laterEpochFirst(epoch, r.Seg)
	if err == nil && later >= kept {
		return r, kept, nil
	}
	defer r.Close()
	if err != nil {
		return Reader{}, 0, err
	}
	return d.reach(later, &r)
}

// laterEpochFirst returns the index at which the first epoch after the given one began. The segment s is of such an epoch.
func (d *Dir) laterEpochFirst(epoch uint64, s *Segment) (uint64, error) {
	defer d.narrow(s.Number)
	for {
		names, err := d.Segments()
		if err != nil {
			return 0, err
		}
		i, err := d.search(names, func(h *layout.Header) bool { return h.Epoch <= epoch })
		for i++; err == nil && i < len(names); i++ {
			var h layout.Header
			if h, err = d.header(names[i]); err == nil {
				return min(h.EpochFirst, s.EpochFirst), nil
			} else if IsDamage(err) {
				err = nil
			}
		}
		if !errors.Is(err, fs.ErrNotExist) || d.unchanged() {
			return s.EpochFirst, err
		}
	}
}
