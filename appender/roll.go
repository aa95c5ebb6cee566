package appender

import (
	"cmp"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/roll"
)

// A segment stays open until it is synced. When more than backlogSync
// finished ones wait for that, a sync starts; past backlogMax, appends wait for it.
const (
	backlogSync = 8
	backlogMax  = 64
)

// Roll ends the segment now, unless it holds no message.
func (a *Appender) Roll() error {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.rollLocked()
}

func (a *Appender) rollLocked() error {
	if err := a.usable(); err != nil || a.out.At.Index == a.segment.First {
		return err
	}
	now, setback := store.FollowClock(&a.segment.Header, a.out.At.Time, a.clock.read())
	return a.roll(now, setback, 0)
}

// roll ends the segment, and starts one at the time now with room for a frame of the given size.
// If it cannot start one, nothing changes. With a spare segment that has its name already, it makes no system call.
func (a *Appender) roll(now int64, setback bool, frameSize int) error {
	h := a.segment.Header
	h.Number, h.First, h.BaseTime, h.Salt = h.Number+1, a.out.At.Index, now, 0
	if setback {
		h.Setbacks++
	}
	next, err := a.beginSegment(h, store.Capacity(a.segmentSize, a.checkpoints, frameSize))
	if err != nil {
		return err
	}
	// The new segment has its name by now, so a tailer that reads this link finds it.
	ended, err := a.segment.End(a.mark(), layout.Link{Follows: true, Date: next.Name.Date})
	if err != nil {
		return a.abandonRoll(next, err)
	}
	a.use(segment.Tail{Writer: next, Upto: layout.Mark{Place: next.Start()}})
	// Only now does the new segment get frames. A tailer that finds one there takes all earlier segments to have ended.
	if err = a.restate(); err != nil {
		err = a.fail(err)
	}
	backlog := a.progress.rolled(ended, a.tail())
	if err != nil {
		return err
	}
	a.noteUnsynced()
	most := a.backlogLimit()
	if backlog > most {
		err = a.flusher.Next().Wait()
	} else if backlog > min(backlogSync, most/2) {
		a.syncTimer.Reset(0)
	}
	return cmp.Or(a.afterRoll(ended.Room()), err)
}

// backlogLimit returns how many finished segments may wait for a sync before appends do too.
// Retention cannot delete them, so with those being synced they must fit in its size.
func (a *Appender) backlogLimit() int {
	if a.retention.MaxBytes == 0 {
		return backlogMax
	}
	return int(min(max(a.retention.MaxBytes/int64(a.segmentSize)/3, 1), backlogMax))
}

// nameFor returns the name of the segment with the given number that starts at the given time.
func (a *Appender) nameFor(number uint64, at int64) roll.Name {
	start, _ := a.cycle.Period(time.Unix(0, at))
	return roll.NewName(number, start)
}

// use makes appends go on at the end of the tail.
func (a *Appender) use(t segment.Tail) {
	_, end := a.cycle.Period(time.Unix(0, t.BaseTime))
	a.fast.interrupt()
	t.WriteCalls = a.writeCalls
	a.segment, a.out, a.checkpointsFrom = t.Writer, t.FrameWriter(t.Upto.Place), t.Upto.Replay
	a.cycleEnd = end.UnixNano()
}
