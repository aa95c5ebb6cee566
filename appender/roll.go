package appender

import (
	"errors"
	"io/fs"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/roll"
)

// Past backlogSync finished segments that wait for a sync, one starts; past backlogMax, appends wait for it.
const (
	backlogSync = 8
	backlogMax  = 64
)

// roll ends the segment and starts one with room for a frame of the given size. If it cannot start one, nothing changes.
func (a *Appender) roll(now int64, size int) error {
	capacity := a.segmentSize
	if layout.FramesStart(capacity)+size > layout.Room(capacity) {
		capacity = layout.CapacityFor(size)
	}
	h := a.segment.Header
	h.Number, h.First, h.BaseMillis = h.Number+1, a.pen.At.Index, now
	next, cycleEnd, err := a.begin(h, capacity, false)
	if err != nil {
		return err
	}
	// The new segment has its name by now, so a tailer that reads this link finds it.
	tail, err := a.segment.End(a.pen.At, layout.Link{Follows: true, Date: next.Name.Date})
	if err != nil {
		next.Close()
		return a.fail(err)
	}
	ended := a.segment.Room()
	a.use(next, cycleEnd)
	a.noteUnsynced()
	ticket, backlog := a.syncer.ask(tail, a.tail())
	most := a.backlogLimit()
	if backlog > min(backlogSync, most/2) {
		a.syncTimer.Reset(0)
	}
	if backlog > most {
		if err := a.flush(ticket); err != nil {
			return err
		}
	}
	return a.afterRoll(ended)
}

// backlogLimit returns how many finished segments may wait for a sync before appends do too.
// Retention cannot delete them, so with those being synced they must fit in its size.
func (a *Appender) backlogLimit() int {
	if a.retention.MaxBytes == 0 {
		return backlogMax
	}
	return int(min(max(a.retention.MaxBytes/int64(a.segmentSize)/3, 1), backlogMax))
}

// begin starts the segment that h describes, from the spare if there is one. It returns the Unix time at which its period ends.
func (a *Appender) begin(h layout.Header, capacity int, durable bool) (w *store.Writer, cycleEnd int64, err error) {
	start, end := a.cycle.Period(time.UnixMilli(h.BaseMillis))
	name := roll.NewName(h.Number, start)
	h.Salt = store.NewSalt()
	if capacity == a.segmentSize {
		if w = a.spare.Swap(nil); w != nil {
			if err = w.Begin(h, name, durable); !errors.Is(err, fs.ErrNotExist) { // else somebody tidied it away
				return w, end.UnixMilli(), err
			}
		}
	}
	if w, err = a.dir.Prepare(capacity); err != nil {
		return nil, 0, err
	}
	return w, end.UnixMilli(), w.Begin(h, name, durable)
}

func (a *Appender) use(w *store.Writer, cycleEnd int64) {
	a.limit.Store(0)
	a.pace.rolled(a.pen.At.Offset)
	a.segment, a.pen, a.cycleEnd, a.entryDue = w, *w.Pen(w.Start()), cycleEnd, 0
}
