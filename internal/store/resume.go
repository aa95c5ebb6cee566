package store

import (
	"errors"
	"io/fs"

	"github.com/chronq/chronq/internal/layout"
)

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

// Locate returns a reader at the first message that t has yet to commit, and that message's index.
func (d *Dir) Locate(t Named) (Reader, uint64, error) {
	if t.Err != nil {
		return Reader{}, 0, t.Err
	}
	return d.Resume(t.Epoch, t.Lowest(), &Reader{})
}
