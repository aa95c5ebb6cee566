package store

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// Trimmed says what a trim deleted.
type Trimmed struct {
	Files []string
	Bytes int64
	// The deleted indexes are those from First up to, not including, Next.
	First, Next uint64
	// HeldBy names the tailers that kept it from deleting more or, if it was forced, that lost messages.
	HeldBy []string
}

// TrimMode says how a trim goes about it.
type TrimMode int

const (
	TrimWait   TrimMode = iota // wait for the lock on the names
	TrimNoWait                 // return core.ErrLocked instead
	TrimDryRun                 // lock, sync and delete nothing
)

// Trim deletes the oldest segments that the retention gives up. It needs no free space.
func (d *Dir) Trim(keep roll.Retention, now time.Time, mode TrimMode) (Trimmed, error) {
	var t Trimmed
	if err := errors.Join(keep.Validate(), d.inPlace()); err != nil {
		return t, err
	}
	if mode != TrimDryRun {
		// With no directory of names and no room to make one, nobody can register either.
		if lock, err := d.lockTailers(mode == TrimWait); err == nil {
			defer lock.Close()
		} else if !errors.Is(err, syscall.ENOSPC) {
			return t, err
		}
	}
	names, err := d.Segments()
	if err != nil {
		return t, err
	}
	defer d.narrow(0)
	last, err := d.LastMarked(names)
	if last <= 0 {
		return t, err
	}
	var total int64
	if keep.MaxBytes > 0 {
		if _, total, err = d.Sizes(names); err != nil {
			return t, err
		}
	}
	// Only a trim that deletes needs the positions on disk, so an idle pass syncs nothing.
	holds, err := d.holds(false)
	if err != nil {
		return t, err
	}
	synced := mode == TrimDryRun
	for i := 0; i < last; i++ {
		s, err := d.span(names[i:])
		if errors.Is(err, fs.ErrNotExist) { // a dry run beside a real one
			continue
		} else if err != nil {
			return t, err
		}
		behind := holds.behind(s.next)
		if !keep.GivesUp(now.Sub(s.newest), total-t.Bytes, len(holds) > 0 && len(behind) == 0) {
			if keep.Consumed && !keep.Force {
				t.HeldBy = behind
			}
			break
		}
		t.HeldBy = behind // those behind one segment are behind all later ones
		if len(behind) > 0 && !keep.Force {
			break
		}
		if !synced {
			if holds, err = d.holds(true); err != nil {
				return t, err
			}
			// An earlier trim may have died between a deletion and its sync.
			if err := sys.SyncDir(d.Path); err != nil {
				return t, err
			}
			synced = true
			i--
			continue
		}
		if err := d.delete(names[i], s, mode, &t); err != nil {
			return t, err
		}
	}
	return t, nil
}

func (d *Dir) delete(name roll.Name, s span, mode TrimMode, t *Trimmed) error {
	if mode != TrimDryRun {
		if err := sys.Remove(d.File(name)); err != nil {
			return err
		}
	}
	if len(t.Files) == 0 {
		t.First = s.first
	}
	t.Files, t.Bytes, t.Next = append(t.Files, d.File(name)), t.Bytes+s.bytes, s.next
	if mode == TrimDryRun {
		return nil
	}
	return sys.SyncDir(d.Path) // each time, so that a power cut cannot leave a hole
}

// span is what trim needs to know of a finished segment.
type span struct {
	first, next uint64
	newest      time.Time
	bytes       int64
}

// span describes the first of names. Where its own header does not tell, a later one's gives a bound.
func (d *Dir) span(names []roll.Name) (span, error) {
	st, err := sys.Stat(d.File(names[0]))
	if err != nil {
		return span{}, err
	}
	s, err := d.OpenSegment(names[0])
	if err == nil {
		s.Close()
		if s.Mark.Sealed {
			return span{s.First, s.Mark.Index, time.UnixMilli(s.Millis(s.Mark.Place)), int64(st.Size)}, nil
		}
	} else if !IsDamage(err) {
		return span{}, err
	}
	for _, name := range names[1:] {
		h, headErr := d.header(name)
		if err = headErr; err == nil {
			first := h.First
			if s != nil {
				first = s.First
			}
			return span{first, h.First, time.UnixMilli(h.BaseMillis), int64(st.Size)}, nil
		}
	}
	return span{}, err
}

// holds is, for each named tailer, the first index that it still needs.
type holds map[string]uint64

func (d *Dir) holds(sync bool) (holds, error) {
	tailers, err := d.Tailers(sync)
	h := holds{}
	for _, t := range tailers {
		r, next, _ := d.Locate(t) // one whose place is unknown holds everything
		r.Close()
		h[t.Name] = next
	}
	return h, err
}

func (h holds) behind(index uint64) (names []string) {
	for name, next := range h {
		if next < index {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
