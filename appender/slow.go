package appender

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

const (
	// burstBytes is how much a burst may write on one reading of the clock.
	burstBytes = 16 << 10
	// fastFrameMax keeps large frames, and so the check of their size, on the slow path.
	fastFrameMax = 1 << 20
)

// prepare makes way for a frame of the given size, and gives it its time.
func (a *Appender) prepare(size int) error {
	err := a.prepareOnce(size)
	if errors.Is(err, syscall.ENOSPC) && a.makeRoom() {
		return a.prepareOnce(size)
	}
	return err
}

func (a *Appender) prepareOnce(size int) error {
	if err := a.usable(); err != nil {
		return err
	}
	now := max(a.clock.millis(a.frames), a.segment.Millis(a.pen.At))
	if now >= a.cycleEnd || a.pen.At.Offset+size > layout.Room(a.segment.Capacity) {
		if err := a.roll(now, size); err != nil {
			return err
		}
	}
	a.pen.At.Millis = uint32(now - a.segment.BaseMillis)
	a.slow, a.started = true, a.pen.At
	if end := a.pen.At.Offset + size; end > a.segment.Room() {
		return a.segment.Reserve(end + layout.EndFrameSize)
	}
	return nil
}

// settle does what follows an append that went through prepare, and says how far the next ones may go without it.
func (a *Appender) settle(published bool) {
	if published && a.started.Offset >= a.entryDue {
		a.core.Store(int32(sys.Core()))
		if err := sys.Guard(func() { a.entryDue = a.segment.Enter(a.started) }); err != nil {
			_ = a.fail(err) // the next call reports it
		}
	}
	limit := 0
	if published && a.clock.bursting() && a.syncMode != syncEveryAppend {
		limit = min(a.entryDue, a.pen.At.Offset+burstBytes)
		a.room = min(a.segment.Room(), a.pen.At.Offset+fastFrameMax)
	}
	// This is also the fence between the frame and the look at the bell.
	if a.limit.Swap(int64(limit)) == 0 && limit != 0 {
		nudge(a.bursts)
	}
	if a.failure.Load() != nil {
		a.limit.Store(0)
	}
	a.bells.Visible.Ring()
	if published {
		a.noteUnsynced()
		a.keepAhead()
	}
}

// leaveSlowly is given what recover returned.
func (a *Appender) leaveSlowly(r any, err *error) {
	switch {
	case r == nil:
	case a.closed:
	case a.bells.Holds(r):
		a.bell, r = store.MuteBell(), nil
	case sys.FaultIn(r, a.pen.Mem):
		*err, r = a.fail(fmt.Errorf("%q: %w", a.segment.Path(), sys.ErrFault)), nil
	}
	if a.window > 0 {
		_ = sys.Guard(func() { clear(a.pen.Body(a.window)) }) // the next append meets any fault
		a.window = 0
	}
	published := a.slow && a.pen.At != a.started
	if a.slow {
		a.slow = false
		a.settle(published)
	} else if !a.closed {
		a.bells.Visible.Ring()
	}
	if published && a.syncMode == syncEveryAppend {
		ticket := a.takeTicket()
		a.lock.Unlock()
		*err = a.flush(ticket)
	} else {
		a.lock.Unlock()
	}
	if r != nil {
		panic(r)
	}
}
