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

// Resume returns a reader at the place whose next index was next in the given epoch, and that index.
// The index is lower if the queue has lost its end since, because later indexes name other messages.
func (d *Dir) Resume(epoch, next uint64, near *Reader) (Reader, uint64, error) {
	r, kept, err := d.reach(next, near)
	if err == nil && !layout.EpochBelongs(epoch, r.Seg.Queue) {
		r.Close()
		return Reader{}, 0, otherQueueError(epoch, max(next, 1)-1, d)
	} else if err != nil || r.Seg.Epoch <= epoch {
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

func otherQueueError(epoch, index uint64, d *Dir) error {
	return fmt.Errorf("position %d:%d is %w: it names a message of another queue than %q, or of another copy of it", epoch, index, core.ErrOutOfRange, d.Path)
}

// laterEpochFirst returns the index at which the first epoch after the given one began. The segment s is of such an epoch.
func (d *Dir) laterEpochFirst(epoch uint64, s *segment.Segment) (uint64, error) {
	defer d.narrow(s.Number)
	d.headers = nil // a later epoch may have replaced one
	for {
		names, err := d.Segments()
		if err != nil {
			return 0, err
		}
		i, err := d.search(names, func(h *layout.Header) bool { return h.Epoch <= epoch })
		for i++; err == nil && i < len(names); i++ {
			var first uint64
			if first, err = d.epochFirstAfter(epoch, names[i]); err == nil {
				return min(first, s.EpochFirst), nil
			} else if IsDamage(err) {
				err = nil
			}
		}
		if !errors.Is(err, fs.ErrNotExist) || d.unchanged() {
			return s.EpochFirst, err
		}
	}
}

// epochFirstAfter returns the index at which the first epoch after the given one began, among those of a segment that has one.
func (d *Dir) epochFirstAfter(epoch uint64, name roll.Name) (uint64, error) {
	s, err := d.openMapped(name)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	for _, o := range s.EarlierOrigins() {
		if o.Epoch > epoch {
			return o.EpochFirst, nil
		}
	}
	return s.EpochFirst, nil
}

// Locate returns a reader at the first message that t has yet to commit, and that message's index.
func (d *Dir) Locate(t Named) (Reader, uint64, error) {
	if t.Err != nil {
		return Reader{}, 0, t.Err
	}
	return d.Resume(t.Epoch, t.Lowest(), &Reader{})
}
