package appender

import (
	"errors"
	"math"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/groupcommit"
	"github.com/chronq/chronq/queue"
)

// Sync makes every message appended so far durable. It does not hold up appends, and callers at the same time share one flush.
// If it fails, so does every later call, with queue.ErrFailed: the system may have dropped the pages it could not write.
// Only a plain syscall.ENOSPC, from a file system that copies on write, leaves the appender usable.
func (a *Appender) Sync() error {
	a.lock.Lock()
	if err := a.usable(); err != nil {
		a.lock.Unlock()
		return err
	}
	request := a.requestSync()
	a.lock.Unlock()
	return request.Wait()
}

// noteUnsynced starts the wait for a background sync, at the first write after a request. The caller holds the lock.
func (a *Appender) noteUnsynced() {
	if !a.unsynced && a.syncMode == syncOnInterval {
		a.syncTimer.Reset(a.syncInterval)
	}
	a.unsynced = true
}

// requestSync returns the flush that covers all that is written. The caller holds the lock.
func (a *Appender) requestSync() *groupcommit.Round {
	if a.progress.flushNeedsRetry.Swap(false) || a.unsynced {
		a.unsynced = false
		a.fast.interrupt() // so that the next append calls noteUnsynced
		a.progress.request(a.tail())
		a.lastSync = a.flusher.Next()
	}
	return a.lastSync
}

// flush makes durable all that has been requested, and closes the segments that have ended.
// It is called through a.flusher, one call at a time. It never takes the appender's lock, so whoever waits for it may hold that.
func (a *Appender) flush() error {
	tails, total := a.progress.take()
	defer func() {
		for _, t := range tails {
			if t.Upto.Sealed {
				t.Close()
			}
		}
	}()
	if err := a.Err(); err != nil || len(tails) == 0 {
		return err
	}
	a.progress.flushes.Add(1)
	if err := a.dir.Flush(tails); a.mayFlushAgain(tails, err) {
		a.progress.putBack(tails)
		tails = nil // they stay open
		return err
	} else if err != nil {
		return a.fail(err)
	}
	a.progress.durable.Store(int64(total))
	a.cache.addDurable(tails)
	a.wakeFile.Durable.Wake()
	if tails[0].Upto.Sealed {
		a.retainer.wake()
	}
	return nil
}

// syncInBackground syncs when the interval is over, and earlier when supplyPages needs durable pages to give back.
//
// A sync write-protects the pages that it writes, and the next append to such a page takes a page fault. So
// while appends keep coming, it leaves the page that they are in to the next sync, which starts in time for it.
func (a *Appender) syncInBackground() {
	defer a.syncTimer.Stop()
	for {
		var err error
		select {
		case <-a.stop:
			return
		case <-a.syncTimer.C:
			err = a.syncOnTime()
		case <-a.syncSoon:
			if _, ok := a.progress.requestFullPages(math.MinInt64); ok {
				err = a.flusher.Next().Wait()
			}
		}
		if errors.Is(err, syscall.ENOSPC) && a.Err() == nil {
			a.syncTimer.Reset(a.syncInterval)
		} else if err != nil {
			if !errors.Is(err, queue.ErrClosed) {
				a.log().Error("chronq cannot sync", "queue", a.dir.Path, "error", err)
			}
			return
		}
	}
}

func (a *Appender) syncOnTime() error {
	if a.syncMode != syncOnInterval || a.now != nil { // the times of frames do not say how long they have waited
		return a.Sync()
	}
	now := time.Now().UnixNano()
	at, ok := a.progress.requestFullPages(now - int64(a.syncInterval/2))
	if !ok || at > now {
		return a.Sync()
	}
	a.syncTimer.Reset(a.syncInterval - time.Duration(now-at))
	return a.flusher.Next().Wait()
}
