package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// A segment that was written without a limit may be too large, or span too much time, to be deleted whole.
// A trim then shortens it: it copies the newer frames to a new file, and renames that over the old one.

const (
	// A size limit shortens no segment smaller than leastToShorten, and none to less than leastToKeep.
	leastToShorten = 64 << 10
	leastToKeep    = 16 << 10
)

// A suffix says which frames of a segment stay: those that are within the last bytes of it, and no older than since.
type suffix struct {
	bytes int64 // 0 for any size
	since time.Time
}

// partToKeep reports whether the oldest segment, which s describes, is one to shorten, and which part of it then stays.
func (t *trimmer) partToKeep(s span) (keep suffix, shorten bool) {
	limit, others := t.Keep.MaxBytes, t.total-t.sizes[0]
	if limit > 0 && t.total > limit {
		// Deleting it whole is best if that leaves three quarters of the limit. A copy leaves an eighth free, so that few are made.
		keep.bytes = limit - limit/8 - others
		if others >= limit-limit/4 || keep.bytes < leastToKeep || t.sizes[0] < leastToShorten {
			return suffix{}, false
		}
	}
	if t.Keep.MaxAge > 0 && s.next > s.first && t.oldestMessageAge(s) > t.Keep.MaxAge+t.Keep.AgeSlack()*3/4 {
		keep.since = t.Now.Add(-t.Keep.MaxAge)
	}
	return keep, keep.bytes > 0 || !keep.since.IsZero()
}

// oldestMessageAge returns the age of the first message of the oldest segment, or 0 if that is surely within the limit or is unknown.
func (t *trimmer) oldestMessageAge(old span) time.Duration {
	h, err := t.dir.header(t.names[0])
	if err != nil || t.age(old.first+1, time.Unix(0, h.BaseTime)) <= t.Keep.MaxAge {
		return 0
	}
	r, err := t.dir.Seek(AtIndex(old.first), &Reader{})
	if err != nil {
		return 0
	}
	defer r.Close()
	return t.age(old.first+1, r.NextTime())
}

// start returns the place of the first frame of s that stays, which is the end frame if no other does.
func (k suffix) start(s *segment.Segment) (layout.Place, error) {
	goes := func(p layout.Place) bool {
		return k.bytes > 0 && int64(s.FileOffset(s.Mark.Offset)-s.FileOffset(p.Offset)) > k.bytes || time.Unix(0, p.Time).Before(k.since)
	}
	p := s.Start()
	for i := range layout.Entries(s.Mark.Offset) {
		if entry, ok := s.EntryAt(i); ok && entry.Offset < s.Mark.Offset && goes(entry) {
			p = entry
		}
	}
	var f layout.Frame
	for ; p.Offset < s.Mark.Offset; p = f.After() {
		if ok, err := s.FrameAt(p, &f); !ok {
			return p, errors.Join(errCannotShorten, err)
		}
		if !goes(f.Place) {
			return f.Place, nil
		}
	}
	return p, nil
}

var errCannotShorten = errors.New("it cannot be shortened")

// shortenOldest cuts the oldest segment, which old describes, down to keep. It reports whether it deleted all of it.
func (t *trimmer) shortenOldest(old span, keep suffix) (deleted bool, err error) {
	deleted, err = t.tryShorten(old, keep)
	full := errors.Is(err, syscall.ENOSPC)
	if !full && !errors.Is(err, errCannotShorten) {
		return deleted, err
	}
	// A full disk must get the space that the size limit promises, even if more has to go for that.
	if keep.bytes > 0 && t.mayDelete(old.next) && (full || t.diskIsFull()) {
		if !t.synced {
			return t.againWithDurableHolds()
		}
		err = t.deleteOldest(old)
		return err == nil, err
	}
	t.Unmet = fmt.Sprintf("%q holds messages both within and past the limit, and %v", t.dir.File(t.names[0]), err)
	return false, nil
}

func (t *trimmer) tryShorten(old span, keep suffix) (deleted bool, err error) {
	s, err := t.dir.openMapped(t.names[0])
	if err != nil {
		return false, errors.Join(errCannotShorten, err)
	}
	defer s.Close()
	if !s.Mark.Sealed && !t.DryRun {
		return false, fmt.Errorf("%w, since its mark is damaged", errCannotShorten)
	}
	if s.V1 { // its frames grow by up to a quarter in the copy
		keep.bytes = keep.bytes * 4 / 5
	}
	for freed := false; ; freed = true {
		from, err := keep.start(s)
		if err != nil || from.Index == s.First {
			return false, err
		}
		if !t.mayDelete(from.Index) {
			t.HeldBy = t.holds.behind(from.Index)
			return false, nil
		}
		if !t.synced {
			return t.againWithDurableHolds()
		}
		if from.Index == old.next {
			err = t.deleteOldest(old)
			return err == nil, err
		}
		size := int64(s.FileOffset(s.Mark.End()) - s.FileOffset(from.Offset))
		if !t.DryRun {
			size, err = t.dir.replaceWithSuffix(s, from)
		}
		if err == nil {
			t.noteShortened(old, from.Index, size)
		}
		if !errors.Is(err, syscall.ENOSPC) || keep.bytes == 0 || !t.mayDelete(old.next) {
			return false, err
		}
		// The disk has no room for the copy. Take it from the frames that go and, if they are too few, let more go.
		if freed {
			if keep.bytes /= 2; keep.bytes < leastToKeep {
				return false, err
			}
			if from, err = keep.start(s); err != nil {
				return false, err
			}
		}
		if _, err := freeBlocks(s, from.Offset); err != nil {
			return false, err
		}
	}
}

func (t *trimmer) noteShortened(old span, first uint64, size int64) {
	t.Shortened = t.dir.File(t.names[0])
	t.noteDeleted(old.first, first, max(old.bytes-size, 0))
	t.Finished += size - t.sizes[0]
	t.dir.headers = nil
}

// replaceWithSuffix replaces the finished segment s by a copy of its frames from a place on, and returns the copy's disk space.
// The copy has no checkpoints, since the next segment starts with them all.
func (d *Dir) replaceWithSuffix(s *segment.Segment, from layout.Place) (int64, error) {
	if s.Compressed {
		size, err := d.replaceWithCompressed(context.Background(), &segment.Compressor{}, s, from)
		if IsDamage(err) {
			return 0, errors.Join(errCannotShorten, err)
		} else if !errors.Is(err, segment.ErrNoGain) {
			return size, err
		}
	}
	origins := layout.Frame{Kind: layout.KindOrigins, Body: layout.OriginsBody(s.EarlierOrigins())}
	size := origins.CopySize() + (s.Mark.Offset-from.Offset)*5/4
	// Reading it all first spares the disk a copy that damage would stop.
	_, end, ended, err := s.Walk(from, func(*layout.Frame) {})
	if !ended {
		return 0, errors.Join(errCannotShorten, err)
	}
	// The file is made among the tailers' files because the caller has the lock on those, and so nobody takes it for a leftover.
	file, err := d.Access.Create(filepath.Join(d.Path, tailersDir, tempPrefix+rand.Text()))
	if err != nil {
		return 0, err
	}
	w, err := segment.NewWriter(file, min(layout.CapacityFor(size), layout.MaxCapacity))
	if err != nil {
		return 0, err
	}
	h := s.Upgraded()
	h.First = from.Index
	err = w.SetHeader(h)
	w.UseHugePages(1, size > sys.HugePage/8) // past the head, which is written already
	b := &Rebuilder{dir: d, w: w, at: layout.Mark{Place: w.Start()}}
	if err == nil && h.EpochFirst > h.First {
		err = b.put(&origins)
	}
	var f layout.Frame
	for p := from; err == nil && p.Offset < end.Offset; p = f.After() {
		if err = s.Read(p, &f); err == nil && f.Count > 0 {
			f.Changes, b.at.Time = nil, f.Time
			err = b.put(&f)
		}
	}
	if err == nil {
		b.at.Time = max(b.at.Time, s.Mark.Time)
		err = b.end(end.Link)
	}
	w.Close() // before it has the name, since its lock would say that an appender runs
	if err == nil {
		err = sys.Rename(w.Path(), s.Path())
	}
	if err != nil {
		w.Discard()
		return 0, err
	}
	usage, err := sys.UsageOf(s.Path())
	return usage.Bytes, errors.Join(err, sys.SyncDir(d.Path))
}
