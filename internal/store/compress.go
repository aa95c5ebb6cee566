package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// compressTempPrefix starts the name of a compressed copy that is being written. Its writer holds a lock on it.
const compressTempPrefix = tempPrefix + "compress-"

// Compressed says what a compression did. Its fields are those of queue.Compressed, and are documented there.
type Compressed struct {
	Files         []string
	Before, After int64
	Unchanged     []string
}

// A Compressor replaces finished segments by compressed copies. One that is used again does not look at the same segment twice.
type Compressor struct {
	copier  segment.Compressor
	through uint64          // the segments up to this number need no other look
	settled map[uint64]bool // and nor do these
}

// CompressRequest says which segments to compress.
type CompressRequest struct {
	// Before leaves out the segments whose newest message is later, unless it is zero.
	Before time.Time
	// NewestFirst keeps old segments that do not shrink from taking up the whole of each short run.
	NewestFirst bool
	// Stop, once it is closed, ends the work as soon as one segment has been tried.
	Stop <-chan struct{}
	// Room, if set, returns how many bytes the copy of a segment of the given size may take, or 0 for any number.
	// A segment whose copy would be larger stays as it is.
	Room     func(size int64) int64
	Progress func(done, total int64)
}

// Run compresses the finished segments of d. It goes on past a damaged one, and stops at any other error.
func (c *Compressor) Run(ctx context.Context, d *Dir, r CompressRequest) (done Compressed, err error) {
	if err := errors.Join(d.CheckClaim(), d.removeDeadCopies()); err != nil {
		return done, err
	}
	names, err := d.Segments()
	if err != nil {
		return done, err
	}
	// Behind the last segment with a mark lie only unfinished ones, and what a crash has left.
	names = names[after(names, c.through):]
	marked, err := d.LastMarked(names)
	if err != nil {
		return done, err
	}
	names = names[:marked+1]
	if c.settled == nil {
		c.settled = map[uint64]bool{}
	}
	defer c.forget(names)
	if r.NewestFirst {
		names = slices.Clone(names)
		slices.Reverse(names)
	}
	var damage error
	for i, name := range names {
		if r.Progress != nil {
			r.Progress(int64(i), int64(len(names)))
		}
		if c.settled[name.Number] {
			continue
		}
		tried := len(done.Files) > 0 || len(done.Unchanged) > 0 || damage != nil
		if err := ctx.Err(); err != nil || tried && isClosed(r.Stop) {
			return done, errors.Join(damage, err)
		}
		settled, err := c.compress(ctx, d, name, r, &done)
		if err != nil && !IsDamage(err) {
			return done, errors.Join(damage, err)
		}
		if err != nil {
			damage, settled = errors.Join(damage, err), true
		}
		if settled {
			c.settled[name.Number] = true
		}
	}
	return done, damage
}

// forget keeps the memory small, by moving through past the oldest segments that are settled.
func (c *Compressor) forget(names []roll.Name) {
	for i := 0; i < len(names) && c.settled[names[i].Number]; i++ {
		c.through = names[i].Number
	}
	maps.DeleteFunc(c.settled, func(number uint64, _ bool) bool { return number <= c.through })
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// compress deals with one segment. It reports whether that is settled, so that it needs no other look.
func (c *Compressor) compress(ctx context.Context, d *Dir, name roll.Name, r CompressRequest, done *Compressed) (settled bool, err error) {
	// An appender that opens the queue deletes unfinished files, and it or a trim may replace the segment. Then try again.
	for range 3 {
		settled, err = c.tryCompress(ctx, d, name, r, done)
		if !errors.Is(err, fs.ErrNotExist) {
			return settled, err
		}
		if !exists(d.File(name)) {
			return true, nil
		}
	}
	return false, nil
}

func (c *Compressor) tryCompress(ctx context.Context, d *Dir, name roll.Name, r CompressRequest, done *Compressed) (settled bool, err error) {
	s, err := d.OpenSegment(name)
	if err != nil {
		return false, err
	}
	defer s.Close()
	if s.Compressed || !s.Mark.Sealed || s.Mark.Index == s.First {
		return s.Mark.Sealed, nil
	}
	// An appender holds its lock until the sealed mark is on disk too.
	if !r.Before.IsZero() && time.Unix(0, s.Mark.Time).After(r.Before) || s.LockedByOther() {
		return false, nil
	}
	old, err := sys.UsageOf(s.Path())
	if err != nil {
		return false, err
	}
	if err := s.MapFrames(); err != nil {
		return false, err
	}
	if r.Room != nil {
		c.copier.MaxSize = int(min(r.Room(old.Bytes), layout.MaxCapacity))
	}
	copied, err := d.writeCompressed(ctx, &c.copier, s, s.Start())
	if errors.Is(err, segment.ErrNoGain) {
		done.Unchanged = append(done.Unchanged, s.Path())
		return true, nil
	} else if err != nil {
		if IsDamage(err) { // a trim on a full disk makes holes in a segment before it deletes it, so let that finish
			if lock, err := d.lockTailers(true); err == nil {
				lock.Close()
			}
		}
		if s.Deleted() {
			err = fs.ErrNotExist
		}
		return false, err
	}
	lock, err := d.lockTailers(true)
	if err != nil {
		discard(copied)
		return false, err
	}
	size, err := d.swapIn(copied, s)
	if lock.Close(); err == nil {
		done.Files, done.Before, done.After = append(done.Files, s.Path()), done.Before+old.Bytes, done.After+size
	}
	return err == nil, err
}

// replaceWithCompressed replaces the finished segment s by a compressed copy of its frames from a place on,
// and returns the copy's disk space. The caller holds the lock on the tailers.
func (d *Dir) replaceWithCompressed(ctx context.Context, c *segment.Compressor, s *segment.Segment, from layout.Place) (int64, error) {
	copied, err := d.writeCompressed(ctx, c, s, from)
	if err != nil {
		return 0, err
	}
	return d.swapIn(copied, s)
}

// writeCompressed returns a durable, checked copy of s under a temporary name. It has the owner and the mode of s.
func (d *Dir) writeCompressed(ctx context.Context, c *segment.Compressor, s *segment.Segment, from layout.Place) (*sys.File, error) {
	access, err := sys.AccessOf(s.Path())
	if err != nil {
		return nil, err
	}
	f, err := access.Create(filepath.Join(d.Path, compressTempPrefix+rand.Text()))
	if err != nil {
		return nil, err
	}
	if err = f.Lock(); err == nil {
		err = c.Copy(ctx, s, from, f)
	}
	if err != nil {
		discard(f)
		return nil, err
	}
	return f, nil
}

// swapIn renames a copy over the segment s, and closes it. The caller holds the lock on the tailers, as does whoever else
// deletes or replaces a segment. If one of them has been there since s was opened, the error is fs.ErrNotExist.
func (d *Dir) swapIn(copied *sys.File, s *segment.Segment) (size int64, err error) {
	copied.Close() // before it has the name, since its lock would say that an appender runs
	moved, err := s.Moved()
	if moved {
		err = fs.ErrNotExist
	}
	if err == nil {
		err = d.CheckClaim()
	}
	if err == nil {
		err = sys.Rename(copied.Path(), s.Path())
	}
	if err != nil {
		_ = sys.Remove(copied.Path()) // if this fails, the next compression deletes it
		return 0, err
	}
	usage, err := sys.UsageOf(s.Path())
	return usage.Bytes, errors.Join(err, sys.SyncDir(d.Path))
}

func discard(f *sys.File) {
	_ = sys.Remove(f.Path()) // if this fails, the next compression deletes it
	f.Close()
}

// removeDeadCopies deletes the unfinished copies of compressions that were killed.
func (d *Dir) removeDeadCopies() error {
	return sys.List(d.Path, func(name string) {
		if !strings.HasPrefix(name, compressTempPrefix) {
			return
		}
		if f, err := sys.Open(filepath.Join(d.Path, name)); err == nil {
			if free, _ := f.TryLock(); free {
				_ = sys.Remove(f.Path()) // it is only in the way
			}
			f.Close()
		}
	})
}
