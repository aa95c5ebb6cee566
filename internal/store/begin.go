package store

import (
	"crypto/rand"
	"errors"
	"path/filepath"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// tempPrefix starts the name of a file that is not part of the queue yet.
const tempPrefix = ".chronq-tmp-"

// Prepare makes the file for a future segment, under a name that readers ignore.
func (d *Dir) Prepare(capacity int) (*segment.Writer, error) {
	f, err := d.Access.Create(filepath.Join(d.Path, tempPrefix+rand.Text()))
	if err != nil {
		return nil, err
	}
	return segment.NewWriter(f, capacity)
}

// GiveName moves a prepared file to a segment's name, unless it has that name already. It may do so before the file has a header:
// readers never look past a segment that has not ended, and recovery deletes what lies there.
func (d *Dir) GiveName(w *segment.Writer, name roll.Name) error {
	if w.Name == name {
		return nil
	}
	if err := d.CheckClaim(); err != nil {
		return err
	}
	if err := w.Rename(d.File(name)); err != nil {
		return err
	}
	w.Name = name
	return nil
}

// Discard deletes a prepared file. If it has a segment's name, the deletion is made durable:
// behind a sealed segment, a file without a header would be damage.
func (d *Dir) Discard(w *segment.Writer) error {
	w.Close()
	if w.Name == (roll.Name{}) {
		_ = sys.Remove(w.Path()) // if this fails, the next recovery deletes it
		return nil
	}
	if err := d.CheckClaim(); err != nil {
		return err
	}
	if err := sys.Remove(w.Path()); err != nil {
		return err
	}
	return sys.SyncDir(d.Path)
}

// Capacity returns the capacity for a new segment that starts with the checkpoints, and then has room for frameSize bytes of frames.
// That is segmentSize unless they are large. Checkpoints never take more than half, so writing them again in each segment at most doubles the work.
func Capacity(segmentSize int, checkpoints *Checkpoints, frameSize int) int {
	restated := checkpoints.Size()
	switch {
	case restated > segmentSize/4:
		return layout.CapacityFor(restated + max(segmentSize, restated, frameSize))
	case layout.FramesStart(segmentSize)+restated+frameSize > layout.Room(segmentSize):
		return layout.CapacityFor(restated + frameSize)
	}
	return segmentSize
}

// Flush makes consecutive segments durable and then moves their marks, oldest first. All but the last must have ended.
// The last one's mark reaches the disk with a later Flush, unless it has ended too.
func (d *Dir) Flush(tails []segment.Tail) error {
	namesAreDurable := true
	for _, t := range tails {
		if err := t.SyncFrames(); err != nil {
			return d.explain(err)
		}
		namesAreDurable = namesAreDurable && t.NameIsDurable
	}
	if !namesAreDurable {
		if err := sys.SyncDir(d.Path); err != nil {
			return d.explain(err)
		}
	}
	if err := d.CheckLease(); err != nil {
		return err
	}
	for _, t := range tails {
		t.NameIsDurable = true
		if err := t.CheckInPlace(); err != nil {
			return d.explain(err)
		}
		if err := t.MoveMark(); err != nil {
			return err
		}
	}
	return nil
}

// explain returns err, unless the whole directory is gone, which is then the cause.
func (d *Dir) explain(err error) error {
	if claimErr := d.CheckClaim(); errors.Is(claimErr, segment.ErrRemoved) {
		return claimErr
	}
	return err
}
