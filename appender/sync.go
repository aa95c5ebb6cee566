package appender

import (
	"errors"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
)

// Sync makes every message appended so far durable. It does not hold up appends, and callers at the same time share one flush.
// If it fails, so does every later call, with queue.ErrFailed: the system may have dropped the pages it could not write.
func (a *Appender) Sync() error { return a.sync(a.takeTicket) }

func (a *Appender) sync(take func() uint64) error {
	a.lock.Lock()
	if err := a.usable(); err != nil {
		a.lock.Unlock()
		return err
	}
	ticket := take()
	a.lock.Unlock()
	return a.flush(ticket)
}

// noteUnsynced starts the wait for a background sync, at the first write after a ticket.
func (a *Appender) noteUnsynced() {
	if !a.unsynced && a.syncMode == syncOnInterval {
		a.syncTimer.Reset(a.syncInterval)
	}
	a.unsynced = true
}

// takeTicket asks the syncer for all that is written. The caller holds the lock.
func (a *Appender) takeTicket() uint64 {
	if a.unsynced {
		a.unsynced = false
		a.limit.Store(0) // so that the next append comes by noteUnsynced
		a.pace.synced(a.pen.At.Offset)
		a.ticket, _ = a.syncer.ask(a.tail())
	}
	return a.ticket
}

// takeTicketBehind is takeTicket for the background. A sync write-protects the pages it writes, and the fault
// on a huge one would stall a busy appender. So it leaves the last page to the next sync, which comes in time for it.
func (a *Appender) takeTicketBehind() uint64 {
	behind := a.pace.behind
	age := time.Duration(a.clock.millis(a.frames)-a.segment.Millis(behind)) * time.Millisecond
	if !a.unsynced || a.syncMode != syncOnInterval || a.now != nil || behind.Offset <= max(a.pace.syncedAt, 0) || age.Abs() > a.syncInterval/8 {
		return a.takeTicket()
	}
	a.pace.synced(behind.Offset)
	a.syncTimer.Reset(a.syncInterval - age.Abs())
	a.ticket, _ = a.syncer.ask(store.Tail{Writer: a.segment, Upto: layout.Mark{Place: behind}})
	return a.ticket
}

func (a *Appender) tail() store.Tail {
	return store.Tail{Writer: a.segment, Upto: layout.Mark{Place: a.pen.At}}
}

// flush returns once the ticket is durable. It never takes the appender's lock, so its caller may hold that.
func (a *Appender) flush(ticket uint64) error {
	return a.syncer.wait(ticket, func(tails []store.Tail) error {
		if err := store.Flush(tails); err != nil {
			return a.fail(err)
		}
		a.bells.Durable.Ring()
		if tails[0].Upto.Sealed {
			a.retainer.wake()
		}
		return nil
	})
}

func (a *Appender) syncInBackground() {
	defer a.syncTimer.Stop()
	for {
		select {
		case <-a.stop:
			return
		case <-a.syncTimer.C:
		}
		a.stepAside()
		if err := a.sync(a.takeTicketBehind); err != nil {
			if !errors.Is(err, core.ErrClosed) {
				a.log().Error("chronq cannot sync", "queue", a.dir.Path, "error", err)
			}
			return
		}
	}
}
