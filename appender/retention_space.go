package appender

import (
	"errors"
	"syscall"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

const (
	// A segment takes at most one part in segmentsPerLimit of the space that the queue may have.
	// A trim leaves room for five and deletes whole ones, so the queue keeps about 27 parts in 32.
	segmentsPerLimit = 32
	// A size limit below leastLimit cannot be met, and means "keep as little as you can". Segments then have leastKept bytes.
	leastLimit, leastKept = 4 * layout.MinCapacity, 64 << 10
)

// setUpRetention lowers the segment size to suit the limits. Open calls it once it has the directory.
func (a *Appender) setUpRetention() {
	if limit := a.retention.MaxBytes; limit >= leastLimit {
		a.segmentSize = min(a.segmentSize, segmentSizeFor(limit))
	} else if limit > 0 {
		a.segmentSize = min(a.segmentSize, leastKept)
	}
	if a.retention.Enabled() {
		if disk, _ := sys.DiskSpace(a.dir.Path); disk > 0 {
			a.segmentSize = min(a.segmentSize, segmentSizeFor(disk))
		}
	}
	a.retainer.wakeup, a.retainer.trimming = make(chan struct{}, 1), make(chan struct{}, 1)
	a.retainer.ages.start(a.now)
	a.retainer.headroom.Store(a.spaceToGoOn(a.segmentSize))
}

// segmentSizeFor returns the segment size for a queue that may take the given space: whole pages, and huge ones if it can.
func segmentSizeFor(space int64) int {
	size, page := int(min(space/segmentsPerLimit, 1<<30)), layout.MinCapacity
	if size >= sys.HugePage {
		page = sys.HugePage
	}
	return max(size/page, 1) * page
}

// spaceToGoOn returns the most disk space that the queue needs, beside its finished segments, until the next roll:
// a segment of the given capacity, the spare behind it, the spare that is made while that roll waits, and the small files.
func (a *Appender) spaceToGoOn(capacity int) int64 {
	const smallFiles = 32 << 10
	return int64(capacity+2*a.segmentSize) + min(smallFiles, a.retention.MaxBytes/8)
}

// afterRoll starts a trim, given the size of the segment that just ended. The caller holds the lock.
// It waits only if the new segment could otherwise take the queue past its size limit.
func (a *Appender) afterRoll(endedBytes int) error {
	r, limit := &a.retainer, a.retention.MaxBytes
	defer r.wake()
	if limit == 0 {
		return nil
	}
	need := a.spaceToGoOn(a.segment.Capacity)
	r.headroom.Store(max(need, min(need+2*int64(a.segment.Capacity), limit/4)))
	ended := r.ended.Add(int64(endedBytes))
	fits := func() bool { return ended+need <= r.allowed.Load() }
	if fits() {
		return nil
	}
	if a.trim(true); fits() {
		return nil
	}
	// Only durable segments can be deleted.
	if err := a.requestSync().Wait(); err != nil {
		return err
	}
	a.trim(true)
	return nil
}

// startWithRoom calls start and, if the disk is full, frees what the limits allow and calls it again.
func (a *Appender) startWithRoom(start func() error) error {
	err := start()
	for errors.Is(err, syscall.ENOSPC) && a.retention.Enabled() {
		if t := a.trim(false); !t.Freed() {
			break
		}
		err = start()
	}
	if err == nil && a.retention.MaxAge > 0 {
		a.watchEnd()
	}
	return err
}

// makeRoom frees what the limits allow when an append finds the disk full, and reports whether that was anything.
// The caller holds the lock.
func (a *Appender) makeRoom() bool {
	if !a.retention.Enabled() || a.requestSync().Wait() != nil {
		return false
	}
	defer a.retainer.wake() // to log
	t := a.trim(true)
	if t.Freed() || !t.LastConsumed {
		return t.Freed()
	}
	a.slow = false // the failed append has published nothing, though the roll moves its place
	if a.rollLocked() != nil || a.requestSync().Wait() != nil {
		return false
	}
	t = a.trim(true)
	return t.Freed()
}
