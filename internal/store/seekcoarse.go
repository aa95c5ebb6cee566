package store

import (
	"errors"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/roll"
)

// seekCoarse is Seek without the last walk: it stops at the nearest place that the headers and the index offer.
func (d *Dir) seekCoarse(g Goal, near *Reader) (Reader, error) {
	var s *segment.Segment
	err := d.retryIfTrimmed(func() (err error) {
		s, err = d.findSegment(g, near.Seg)
		return err
	})
	if err != nil {
		return Reader{}, err
	}
	d.narrow(s.Number)
	if s == near.Seg {
		s.Walked = max(s.Walked, near.At.Offset)
	}
	return Reader{Seg: s, At: findPlace(s, g), dir: d, durableOnly: g.DurableOnly}, nil
}

// findSegment opens the last segment that starts at or before the goal and does not lie beyond a torn tail. It shares current if that is the one.
func (d *Dir) findSegment(g Goal, current *segment.Segment) (*segment.Segment, error) {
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
		if current != nil && current.Name == names[i] && (current.Marked() || !g.DurableOnly) && !current.Deleted() {
			current.Share()
			return current, nil
		}
		c := crossing{link: linkUnread, next: nextUnreadable, adjacent: true}
		s, err := d.openMapped(names[i])
		damage, unreadable := errors.AsType[*core.DamageError](err)
		switch {
		case unreadable && i == 0:
			damage.Next = d.firstAfter(names[0].Number)
			return nil, err
		case unreadable:
		case err != nil:
			return nil, err
		case current != nil && s.Queue != current.Queue && moved(current):
			s.Close()
			return nil, replacedError(d.Path, current)
		default:
			c.next, c.trusted = nextFits, i == 0 || s.Marked() || !g.DurableOnly && s.Live()
		}
		if c.decide() == goesOn {
			return s, nil
		} else if s != nil {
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

// findPlace returns the last known place in s that the goal allows.
func findPlace(s *segment.Segment, g Goal) layout.Place {
	if !s.Mark.Sealed {
		s.ReloadMark()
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
		trusted = s.Walked
		if st, err := s.Stat(); err == nil && s.Live() {
			trusted = min(st.Size, s.Capacity)
		}
	}
	lastWhere(layout.Entries(trusted), func(i int) (yes, known bool) {
		p, ok := s.EntryAt(i)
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
