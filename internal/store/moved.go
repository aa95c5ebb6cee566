package store

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"syscall"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// checkStillThere returns the reason, if there is one, why nothing will ever come for a reader at the end of the queue.
func (r *Reader) checkStillThere() error {
	s := r.Seg
	st, err := s.Stat()
	if err != nil {
		return err
	}
	gone := st.Deleted
	if !gone && r.dir.only == "" {
		if gone, err = s.Moved(); err != nil {
			return err
		}
	}
	if !gone && !s.Shrunk(st) {
		return nil
	}
	// A segment that has just ended is cut to its size. Trim may then delete it, but always leaves a later one.
	if s.Read(r.At, new(layout.Frame)) == nil {
		if _, later, err := r.dir.next(s.Number); later || err != nil || !gone {
			return err
		}
		// Or another file of the same queue has taken its place: a compressed copy, or one in which a later epoch goes on.
		if other, err := r.dir.OpenSegment(s.Name); err == nil {
			if other.Close(); other.Queue == s.Queue && other.Epoch >= s.Epoch {
				return nil
			}
		}
	}
	if !gone {
		return s.Damage(r.At, segment.CutShort)
	}
	return &core.DamageError{File: s.Path(), Offset: int64(r.At.Offset), Reason: "the end of the queue was " + fate(s)}
}

// fate says how a segment came to be no longer at its path.
func fate(s *segment.Segment) string {
	if s.Deleted() {
		return "deleted"
	}
	return "renamed or moved away"
}

// explain returns err, unless err only follows from the whole queue having been deleted, renamed or replaced. Then it says that.
func (r *Reader) explain(err error) error {
	if err == nil || r.dir.only != "" || !IsDamage(err) && !noQueue(err) {
		return err
	}
	s := r.Seg
	if !moved(s) {
		return err
	}
	now := &Dir{Path: r.dir.Path} // with nothing remembered
	names, listErr := now.Segments()
	if noQueue(listErr) {
		return fmt.Errorf("%w at %q any more: it was %s", core.ErrNoQueue, now.Path, fate(s))
	} else if listErr != nil {
		return err
	}
	if h, headErr := now.header(names[0]); headErr == nil && h.Queue != s.Queue {
		return replacedError(now.Path, s)
	}
	return err
}

func replacedError(path string, s *segment.Segment) error {
	return fmt.Errorf("%w at %q any more: it was %s, and another has taken its place", core.ErrNoQueue, path, fate(s))
}

// moved reports whether s is known to be no longer at its path.
func moved(s *segment.Segment) bool {
	moved, _ := s.Moved()
	return moved
}

// noQueue reports whether err says that a directory is missing, or holds no segment.
func noQueue(err error) bool {
	return errors.Is(err, core.ErrNoQueue) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// cutShort returns the damage for verified messages, from index on, that the file no longer holds.
func (r *Reader) cutShort(index uint64) error {
	return r.Seg.Damage(layout.Place{Offset: r.At.Offset, Index: index}, segment.CutShort)
}

// GuardData runs f, and returns an error where reading mapped Data would have killed the process.
func GuardData(f func()) (err error) {
	defer func(old bool) {
		debug.SetPanicOnFault(old)
		r := recover()
		if _, fault := r.(interface{ Addr() uintptr }); fault { // a nil pointer's panic has no address
			err = fmt.Errorf("reading a message: %w", sys.ErrFault)
		} else if r != nil {
			panic(r)
		}
	}(debug.SetPanicOnFault(true))
	f()
	return nil
}
