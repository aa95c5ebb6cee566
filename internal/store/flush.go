package store

import (
	"errors"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// markLag is how long syncs in quick succession may leave the mark off the disk, which spares each a second write.
// A mark that lags loses nothing: recovery walks on from it.
const markLag = 100 * time.Millisecond

// A Tail is a segment and how far it is written.
type Tail struct {
	*Writer
	Upto layout.Mark
}

// Flush makes consecutive segments durable and then moves their marks, oldest first. All but the last must have ended.
// The last one's mark reaches the disk with a later Flush, unless it has ended too.
func Flush(tails []Tail) error {
	if len(tails) == 0 {
		return nil
	}
	listed := true
	for _, t := range tails {
		var err error
		if t.Upto.Sealed {
			err = t.shrink(t.Upto.End())
		}
		if err == nil {
			err = t.intact()
		}
		if err == nil {
			err = t.syncFrames()
		}
		if err != nil {
			return err
		}
		listed = listed && t.listed
	}
	if err := tails[0].dir.CheckLease(); err != nil {
		return err
	}
	if !listed {
		if err := errors.Join(tails[0].dir.CheckClaim(), sys.SyncDir(tails[0].dir.Path)); err != nil {
			return err
		}
	}
	for _, t := range tails {
		t.listed = true
		err := t.setMark(t.Upto)
		if err == nil && t.Upto.Sealed {
			err = t.SyncRange(0, layout.HeadSize)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// syncFrames syncs from the old mark on, and the head and index too unless only the mark has changed there, and lately.
func (t Tail) syncFrames() error {
	from := t.Mark.Offset
	entered := t.lastEntry.Load() >= int64(from)
	if now := time.Now(); entered || t.Upto.Sealed || now.Sub(t.headSynced) > markLag {
		from, t.headSynced = 0, now
	}
	return t.SyncRange(from, t.Upto.End())
}
