package appender

import (
	"errors"
	"syscall"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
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
	const small = 16 << 10 // below this, a segment's head takes much of it
	size, page := int(min(max(space/segmentsPerLimit, min(space/12, small)), 1<<30)), layout.MinCapacity
	if size >= sys.HugePage {
		page = sys.HugePage
	}
	return max(size/page, 1) * page
}

// spaceToGoOn returns the most disk space that the queue needs, beside its finished segments, until the next roll:
// a segment of the given capacity, another like it and a spare, which are made ready while that roll waits, and the small files.
// Compression needs room for one more segment, which is the copy that it is writing.
func (a *Appender) spaceToGoOn(capacity int) int64 {
	const smallFiles = 32 << 10
	space := int64(2*capacity+a.segmentSize) + min(smallFiles, a.retention.MaxBytes/8)
	if a.compress {
		space += int64(a.segmentSize)
	}
	return space
}

// afterRoll starts a trim, given the size of the segment that just ended. The caller holds the lock.
// It waits only if the new segment could otherwise take the queue past its size limit.
func (a *Appender) afterRoll(endedBytes int) error {
	r, limit := &a.retainer, a.retention.MaxBytes
	defer r.wake()
	r.live.Store(a.segment.Number)
	if limit == 0 {
		return nil
	}
	need := a.spaceToGoOn(a.segment.Capacity)
	r.headroom.Store(max(need, min(need+2*int64(a.segmentSize), limit/4)))
	ended := r.ended.Add(int64(endedBytes))
	fits := func() bool { return ended+need <= r.allowed.Load() }
	if fits() {
		return nil
	}
	if a.trim(store.TrimRequest{}); fits() {
		return nil
	}
	// Only durable segments can be deleted.
	if err := a.requestSync().Wait(); err != nil {
		return err
	}
	a.trim(store.TrimRequest{})
	return nil
}

// startWithRoom calls start and, if the disk is full, frees what the limits allow and calls it again.
func (a *Appender) startWithRoom(start func() error) error {
	err := start()
	for errors.Is(err, syscall.ENOSPC) && a.retention.Enabled() {
		if t := a.trim(store.TrimRequest{DiskFull: true}); !t.Freed() {
			break
		}
		err = start()
	}
	if err != nil {
		return err
	}
	a.retainer.live.Store(a.segment.Number)
	if a.retention.MaxAge > 0 {
		a.watchEnd()
	}
	return nil
}

// trimForFullDisk frees what the limits allow when an append finds the disk full, and reports whether that was anything.
// The caller holds the lock.
func (a *Appender) trimForFullDisk() bool {
	if !a.retention.Enabled() {
		return false
	}
	defer a.retainer.wake() // to log
	// Only durable segments can be deleted. If this fails for want of room too, some may be durable already.
	_ = a.requestSync().Wait()
	full := store.TrimRequest{DiskFull: true}
	t := a.trim(full)
	if t.Freed() || !t.LastConsumed {
		return t.Freed()
	}
	// All that is left is the live segment, and it is consumed. To end it takes room, which may have to come out of it.
	a.slow = false // the failed append has published nothing, though the roll moves its place
	for amount := 1 << 20; errors.Is(a.rollLocked(), syscall.ENOSPC); amount *= 4 {
		a.segment.ExpectHole()
		if t := a.trim(store.TrimRequest{DiskFull: true, FreeBlocks: amount}); !t.Freed() && amount > a.segment.Capacity {
			return false
		}
	}
	_ = a.requestSync().Wait()
	t = a.trim(full)
	return t.Freed()
}
