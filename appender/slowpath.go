package appender

import (
	"errors"
	"syscall"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

// frameRequest describes the frame that an append is about to write.
type frameRequest struct {
	size  int
	time  int64
	exact bool // the time is the caller's own, and is kept even if it is a little earlier than the one before
}

// prepare gives the frame its time, and makes sure that there is space for it. The caller holds the lock.
func (a *Appender) prepare(r frameRequest) error {
	if r.time >= a.out.At.Time && r.time < a.cycleEnd && a.fast.allows(a.out.At.Offset+r.size) {
		a.out.At.Time = r.time
		return nil
	}
	err := a.prepareSlowly(r)
	if errors.Is(err, syscall.ENOSPC) && a.Err() == nil && a.trimForFullDisk() {
		err = a.prepareSlowly(r)
	}
	if err != nil {
		a.clock.forget() // the reading was not used, so the next append cannot share it
	}
	return err
}

// prepareSlowly is the first half of the slow path, and afterSlowAppend is the second.
func (a *Appender) prepareSlowly(r frameRequest) error {
	if err := a.usable(); err != nil {
		return err
	}
	if err := a.waitIfFarAheadOfDisk(); err != nil {
		return err
	}
	now, setback := store.FollowClock(&a.segment.Header, a.out.At.Time, r.time)
	if r.exact && r.time < now && a.segment.Setbacks < layout.MaxSetbacks {
		now, setback = r.time, true
	}
	if setback || now >= a.cycleEnd || a.out.At.Offset+r.size > layout.Room(a.segment.Capacity) {
		if err := a.roll(now, setback, r.size); err != nil {
			return err
		}
	} else if err := a.restateIfDue(r.size); err != nil {
		return err
	}
	a.out.At.Time = now
	a.slow, a.slowFrame = true, a.out.At
	return a.segment.MakeRoom(a.out.At.Offset + r.size)
}

// afterSlowAppend enters the published frame in the index, tells the background goroutines, and opens the fast path again.
func (a *Appender) afterSlowAppend() {
	a.segment.AddIndexEntry(a.slowFrame)
	a.noteUnsynced()
	a.wakeOrHelpSupply(a.progress.report(a.tail()))
	if a.syncMode != syncEveryAppend && !a.writeCalls {
		a.fast.openUntil(min(a.segment.EntryDue(), a.segment.Room()))
	}
}

// finishSlowly ends an append that took the slow path, failed, panicked, or has a tailer to wake. It is given what recover returned.
func (a *Appender) finishSlowly(r any, err *error) {
	switch failure, failed := r.(writeFailure); {
	case r == nil:
	case failed:
		*err, r = failure.err, nil
	case a.closed:
	case a.wakeFile.Holds(r):
		a.wakeWord, r = store.UnsharedWakeWord(), nil
	case sys.FaultIn(r, a.out.Mem):
		*err, r = a.faulted(), nil
	}
	if a.window > 0 {
		_ = sys.Guard(func() { clear(a.out.Body(a.window)) }) // the next append meets any fault
		a.window = 0
	}
	if !a.closed {
		a.wakeFile.Visible.Wake()
	}
	published := a.slow && a.out.At != a.slowFrame
	a.slow = false
	if published {
		a.afterSlowAppend()
	}
	if published && a.syncMode == syncEveryAppend {
		request := a.requestSync()
		a.lock.Unlock()
		*err = request.Wait()
	} else {
		a.lock.Unlock()
	}
	if r != nil {
		panic(r)
	}
}

// mark returns the mark that would cover all that is written. The caller holds the lock.
func (a *Appender) mark() layout.Mark { return layout.Mark{Place: a.out.At, Replay: a.checkpointsFrom} }

func (a *Appender) tail() segment.Tail { return segment.Tail{Writer: a.segment, Upto: a.mark()} }
