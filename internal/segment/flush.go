package segment

import (
	"fmt"
	"io/fs"
	"time"

	"github.com/chronq/chronq/internal/layout"
)

// markLag is how long syncs in quick succession may leave the mark off the disk, which spares each a second write.
// A mark that lags loses nothing: recovery walks on from it.
const markLag = 100 * time.Millisecond

// ErrRemoved says that a segment is no longer in its queue.
// It is also fs.ErrNotExist.
var ErrRemoved error = removedError{}

type removedError struct{}

func (removedError) Error() string { return "was moved or deleted" }
func (removedError) Unwrap() error { return fs.ErrNotExist }

// A Tail is a segment and how far it is written.
type Tail struct {
	*Writer
	Upto layout.Mark
}

// SyncFrames makes the tail durable, but does not move its mark. A tail that has ended is cut to its final size.
func (t Tail) SyncFrames() error {
	if err := t.WriteIndex(); err != nil {
		return err
	}
	if t.Upto.Sealed {
		if err := t.shrink(t.Upto.End()); err != nil {
			return err
		}
	}
	if err := t.checkIntact(); err != nil {
		return err
	}
	if t.Upto.Offset-t.Mark.Offset > layout.Stride {
		t.unmapBeforeWriting(t.Mark.Offset, t.Upto.Offset)
	}
	// The head and the index are synced too, unless only the mark has changed there and they were synced lately.
	from := t.Mark.Offset
	if now := time.Now(); t.index.takeUnsynced() || t.Upto.Sealed || now.Sub(t.headSynced) > markLag {
		from, t.headSynced = 0, now
	}
	return t.SyncRange(from, t.Upto.End())
}

// CheckInPlace returns an error if the file's path no longer leads to it.
func (w *Writer) CheckInPlace() error {
	moved, err := w.Moved()
	if moved {
		return fmt.Errorf("%q %w while it was being written", w.Path(), ErrRemoved)
	}
	return err
}

// MoveMark records that the tail is durable. The mark itself reaches the disk with a later sync, unless it seals the segment.
func (t Tail) MoveMark() error {
	b, offset := t.EncodeMark(t.Upto, 1-t.slot)
	// A write call also moves the file's mtime, which mapped writes may not, and rsync goes by it.
	if err := t.WriteAt(b, offset); err != nil {
		return err
	}
	t.Mark, t.slot = t.Upto, 1-t.slot
	if t.Upto.Sealed {
		return t.SyncRange(0, layout.HeadSize)
	}
	return nil
}
