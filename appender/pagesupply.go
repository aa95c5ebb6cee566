package appender

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

const (
	// A second's worth of appends is kept ready, but at least minAhead, and in small pages at most maxSmallAhead.
	minAhead      = 256 << 10
	maxSmallAhead = 1 << 20

	// Waking a goroutine costs an append several microseconds. So above busyRate, in bytes
	// a second, supplyPages looks by itself, at pauses within these bounds. Below it, it sleeps until woken.
	busyRate           = 128 << 10
	minPause, maxPause = time.Millisecond, 50 * time.Millisecond
)

// pageSupply is the state of the goroutine supplyPages, which does all that an append would otherwise wait for: it reserves
// disk space, takes the page faults ahead, keeps the next segment's file ready, writes the index, and gives old pages back.
// It drops errors. An append or a sync that needs what failed here tries again, and reports it.
type pageSupply struct {
	wakeup chan struct{}
	wakeAt atomic.Int64 // the total at which an append wakes the goroutine
	ahead  atomic.Int64 // how many bytes it keeps ready

	// Only the goroutine uses these.
	rate    rate
	paid    int // the total up to which old pages were given back for new ones, or none could be
	started int // the total up to which the disk was told to start writing
}

func (a *Appender) setUpPages() {
	a.supply.wakeup = make(chan struct{}, 1)
	a.supply.rate.restart(a.progress.now().total(), 0)
	if a.warmPages {
		a.cache.warm = sys.NewReservoir(a.keptBytes() + 2*a.earlySyncBytes() + a.maxAheadBytes())
	}
}

// keepPagesComing wakes supplyPages if half of what it got ready is used. The caller holds the lock.
func (a *Appender) keepPagesComing(at position) {
	s := &a.supply
	if int64(at.total()) < s.wakeAt.Load() {
		return
	}
	nudge(s.wakeup)
	if !a.pretouch || !a.progress.hugePages.Load() {
		return
	}
	// When the appends are about to catch up, pages are the limit. The goroutine is busy with the
	// next one, so this append gets the one after it: two cores clear memory nearly twice as fast as one.
	offset := at.Upto.Offset
	next := segment.PageEnd(offset+1, true)
	near := next-offset <= sys.HugePage/8
	if at.Touched(offset) && (!near || at.Touched(next)) {
		return
	}
	_ = at.Reserve(next + sys.HugePage) // the goroutine may not have had a core at all
	at.UseHugePages(offset, true)
	if near && at.Claimed() < next+2*sys.HugePage {
		at.Pretouch(next, offset+int(s.ahead.Load()))
	}
}

func (a *Appender) supplyPages() {
	defer a.cache.warm.Close()
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	for {
		select {
		case <-a.stop:
			return
		case <-a.supply.wakeup:
		case <-timer.C:
		}
		for a.supplyStep() {
			select {
			case <-a.stop:
				return
			default:
			}
		}
		if pause := a.supplyPause(); pause > 0 {
			timer.Reset(pause)
		}
	}
}

// supplyPause returns how long to sleep, or 0 to sleep until woken.
func (a *Appender) supplyPause() time.Duration {
	s := &a.supply
	perSecond := s.rate.bytesPerSecond()
	if perSecond < busyRate && !a.progress.hugePages.Load() {
		return 0
	}
	untilUsed := time.Duration(s.ahead.Load()) * time.Second / time.Duration(max(perSecond, 1))
	return min(max(untilUsed/8, minPause), maxPause)
}

// supplyStep does what is due now, with at most one huge page's worth of page faults. It reports whether more may be due.
func (a *Appender) supplyStep() bool {
	s, at := &a.supply, a.progress.now()
	huge := a.choosePageSize(at)
	ahead := min(max(s.rate.recentBytes(), minAhead), a.maxAheadBytes())
	if !huge {
		ahead = min(ahead, maxSmallAhead)
	}
	s.ahead.Store(int64(ahead))
	s.wakeAt.Store(int64(at.total() + ahead/2))
	_ = at.WriteIndex()
	a.hurryDisk(at)

	offset := at.Upto.Offset
	if a.touchNext(at.Writer, at.earlier, offset, offset+ahead, at) {
		return true
	}
	spare := a.readySpare()
	beyond := offset + ahead - at.Capacity
	if spare == nil {
		return false
	}
	if s.rate.bytesPerSecond() >= busyRate && a.segmentSize >= sys.HugePage {
		beyond = a.nameSpareIfDue(at, beyond, ahead)
	}
	return beyond > 0 && a.touchNext(spare, at.earlier+at.Capacity, 0, beyond, at)
}

// nameSpareIfDue names the spare shortly before the segment is full or its period ends. It returns how much of the spare to get ready.
func (a *Appender) nameSpareIfDue(at position, beyond, ahead int) int {
	now, soon := at.Upto.Time, at.Upto.Time+int64(time.Second)
	if a.nameFor(0, soon) != a.nameFor(0, now) && now < layout.MaxTime-int64(time.Second) {
		now, beyond = soon, ahead
	}
	if beyond > 0 {
		a.nameSpare(a.nameFor(at.Number+1, now))
	}
	return beyond
}

// touchNext reserves w up to the offset to, and gets its next page from the offset from on, after giving back an old one.
// earlier is the total before w. It reports whether there was a page to get.
func (a *Appender) touchNext(w *segment.Writer, earlier, from, to int, at position) bool {
	huge := a.progress.hugePages.Load()
	to = min(segment.PageEnd(to, huge), w.Capacity)
	_ = w.Reserve(to)
	w.UseHugePages(from, huge)
	taken := max(from, w.Claimed())
	if a.pretouch {
		taken = max(taken, min(taken+sys.HugePage, to))
	}
	for s := &a.supply; s.paid < earlier+taken; {
		freed := a.cache.giveBack(at.total() - a.keptBytes())
		if s.paid += freed; freed == 0 {
			s.paid = earlier + taken // the cache grows by the rest
		}
	}
	return a.pretouch && w.Pretouch(from, to) > 0
}

// hurryDisk gets pages on their way to the disk as soon as appends have left them, since only durable ones can be given back.
func (a *Appender) hurryDisk(at position) {
	early := a.earlySyncBytes()
	if a.syncMode == syncOnRequest {
		early = a.maxUndurableBytes() / 2
	}
	if a.progress.undurable(at) >= early {
		nudge(a.syncSoon)
	}
	s := &a.supply
	from, to := max(s.started-at.earlier, 0), at.Upto.Offset/sys.HugePage*sys.HugePage
	if to > from && a.progress.hugePages.Load() {
		at.StartWriting(from, to)
		s.started = at.earlier + to
	}
}

// choosePageSize switches between small and huge pages as the rate changes, and reports whether they are huge.
// A sync writes a changed page whole. With half a huge page's worth or more between syncs, that is at most three times what was appended.
func (a *Appender) choosePageSize(at position) bool {
	huge, r := a.progress.hugePages.Load(), &a.supply.rate
	secondOver := r.update(at.total(), int(a.progress.flushes.Load()))
	switch {
	case !huge && a.segmentSize >= sys.HugePage && r.current.bytes/(r.current.flushes+1) >= sys.HugePage:
		a.progress.hugePages.Store(true)
		return true
	case secondOver && huge && r.last.bytes/max(r.last.flushes, 1) < sys.HugePage/2:
		a.progress.hugePages.Store(false)
		a.forgetHugePages(at.Writer)
		return false
	case secondOver && r.last.bytes < busyRate:
		a.discardNamedSpare()
	}
	return huge
}

// forgetHugePages takes the huge pages that no append has reached out of memory, and splits the one that appends are in.
// Otherwise each sync of a short message would write 2 MiB.
func (a *Appender) forgetHugePages(w *segment.Writer) {
	_ = a.discardSpare() // a failure is kept
	// Appends go on while the pages further ahead are dropped, and wait only for their own page.
	a.lock.Lock()
	a.fast.interrupt()
	further := math.MaxInt
	if a.segment == w {
		w.UseHugePages(0, false)
		further = segment.PageEnd(a.out.At.Offset+minAhead, true)
	}
	w.ForgetPages(further, a.lock.Unlock)

	a.lock.Lock()
	defer a.lock.Unlock()
	if a.segment == w {
		w.ForgetPages(a.out.At.Offset, func() {})
	}
}
