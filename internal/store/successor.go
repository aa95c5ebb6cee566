package store

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/roll"
)

// successor opens the segment in which the queue goes on after the end frame of s, and returns the place to go on from.
// It returns nil while there is none.
func (d *Dir) successor(s *segment.Segment, end *layout.Frame) (*segment.Segment, layout.Place, error) {
	if d.only != "" {
		return nil, layout.Place{}, nil
	}
	next, err := d.following(s, end)
	// The next appender may have replaced s by a longer copy. That is checked last, because that appender may have rolled since.
	if !end.Link.Follows && (next == nil || next.First > end.Index) {
		if longer, at, copyErr := d.longerCopy(s, end.Index); longer != nil || copyErr != nil {
			if next != nil {
				next.Close()
			}
			return longer, at, copyErr
		}
	}
	if next == nil {
		return nil, layout.Place{}, err
	}
	return next, next.Start(), nil
}

// following opens the segment with a later number that comes after the end frame of s, or returns nil while there is none.
func (d *Dir) following(s *segment.Segment, end *layout.Frame) (*segment.Segment, error) {
	c := crossing{link: linkOf(s, end), next: nextMissing}
	linked := roll.Name{Number: s.Number + 1, Date: end.Link.Date}
	next, err := d.openNext(linked, end.Link.Follows)
	damage, unreadable := errors.AsType[*core.DamageError](err)
	switch {
	case next != nil:
		c = newCrossing(s, end.Index, c.link, next)
	case unreadable:
		c.next = nextUnreadable
	case err != nil:
		return nil, err
	}
	verdict := c.decide()
	if verdict == goesOn || verdict == goesOnAfterGap {
		return next, nil
	} else if next != nil {
		defer next.Close()
	}
	switch {
	case verdict == endsHere:
		return nil, nil
	case c.next == nextUnreadable:
		damage.First, damage.Next = end.Index, max(end.Index, d.firstAfter(linked.Number))
		return nil, damage
	case c.next == nextMissing:
		reason := fmt.Sprintf("the segment is missing, and with it all from index %d on", end.Index)
		return nil, &core.DamageError{File: d.File(linked), First: end.Index, Next: end.Index, Reason: reason}
	}
	return nil, &core.DamageError{File: next.Path(), First: end.Index, Next: end.Index, Reason: mismatch(s, end.Index, next)}
}

// openNext opens the first segment from the number in name on, or returns nil if there is none.
// If the whole name is known it tries that first, which spares a look at the directory.
func (d *Dir) openNext(name roll.Name, known bool) (*segment.Segment, error) {
	number := name.Number
	for {
		var err error
		if known {
			var s *segment.Segment
			if s, err = d.openMapped(name); !errors.Is(err, fs.ErrNotExist) {
				return s, err
			}
			d.forget() // trim may have deleted it just now
		}
		listed, ok, listErr := d.next(number - 1)
		if !ok {
			return nil, listErr
		} else if known && listed == name { // listed and yet not there: a broken symbolic link
			return nil, err
		}
		name, known = listed, true
	}
}

// longerCopy opens the file that a later epoch has put in the place of s, if there is one, and returns the place of index in it.
func (d *Dir) longerCopy(s *segment.Segment, index uint64) (*segment.Segment, layout.Place, error) {
	if moved, err := s.Moved(); !moved {
		return nil, layout.Place{}, err
	}
	longer, err := d.openMapped(s.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, layout.Place{}, nil
	} else if err != nil {
		return nil, layout.Place{}, err
	}
	r := Reader{Seg: longer, At: longer.Start(), dir: d}
	if longer.Queue == s.Queue && longer.Epoch > s.Epoch {
		if err = r.skip(AtIndex(index)); err == nil {
			return r.Seg, r.At, nil
		}
	}
	r.Close()
	return nil, layout.Place{}, err
}

// firstAfter returns the first index of the first readable segment above number, or 0.
func (d *Dir) firstAfter(number uint64) uint64 {
	names, _ := d.Segments()
	defer d.narrow(number)
	for _, name := range names[after(names, number):] {
		if h, err := d.header(name); err == nil {
			return h.First
		}
	}
	return 0
}
