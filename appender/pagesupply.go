package appender

import (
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

	// A huge page that takes longer than this was not free and ready. One that was takes a fifth of it.
	slowPage = time.Millisecond
	// Each slow page adds slowPageScore to a score, and each quick one takes one off. At scarceScore, pages count as scarce for good.
	slowPageScore, scarceScore = 4, 10
)

// pageSupply is the state of the goroutine supplyPages, which does all that an append would otherwise wait for: it reserves
// disk space, takes the page faults ahead, keeps the next segment's file ready, writes the index, and gives old pages back.
// It drops errors. An append or a sync that needs what failed here tries again, and reports it.
type pageSupply struct {
	wakeup chan struct{}
	wakeAt atomic.Int64 // the total at which an append wakes the goroutine
	ahead  atomic.Int64 // how many bytes it keeps ready

	// Only the goroutine uses these.
	rate       rate
	evictedFor int // the total up to which old pages were given back for new ones, or none could be
	slowness   int // the score of slow pages
	started    int // the total up to which the disk was told to start writing
}

// pagesAreScarce reports whether new pages have proved slow to get, so that the appender should live on those that it gives back.
func (s *pageSupply) pagesAreScarce() bool { return s.slowness >= scarceScore }

func (a *Appender) setUpPages() {
	a.supply.wakeup = make(chan struct{}, 1)
	a.supply.rate.restart(a.progress.now().total(), 0)
	if a.warmPages {
		a.supply.slowness = scarceScore
		a.cache.warm = sys.NewReservoir(a.maxScarceKeptBytes() + 2*a.earlySyncBytes() + a.maxAheadBytes())
	}
}

// wakeOrHelpSupply wakes supplyPages if half of what it got ready is used, and takes page faults itself
// if that goroutine cannot keep up. The caller holds the lock.
func (a *Appender) wakeOrHelpSupply(at position) {
	s := &a.supply
	overdue := at.total() - int(s.wakeAt.Load())
	if overdue >= 0 {
		nudge(s.wakeup)
	}
	if overdue >= sys.HugePage/2 && a.segmentSize >= sys.HugePage { // a burst, and the goroutine has not had a core to see it
		a.progress.hugePages.Store(true)
	}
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
	_ = at.Reserve(next + 2*sys.HugePage) // the goroutine may not have had a core at all
	at.UseHugePages(offset, true)
	if near {
		at.Pretouch(next, next+2*sys.HugePage)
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
		more := a.supplyStep()
		for more && a.supplyIsLow() {
			select {
			case <-a.stop:
				return
			default:
				more = a.supplyStep()
			}
		}
		// If every core is taken, this goroutine runs in place of a producer or a tailer.
		// So while there is time it takes one step and then pauses, and holds nobody up for long.
		if more {
			timer.Reset(minPause)
		} else if pause := a.supplyPause(); pause > 0 {
			timer.Reset(pause)
		}
	}
}

// supplyIsLow reports whether appends would soon use up what is ready, or outrun a goroutine that paused after each step.
func (a *Appender) supplyIsLow() bool {
	const pacedRate = sys.HugePage * int(time.Second/minPause) / 8
	s := &a.supply
	return s.evictedFor-a.progress.now().total() < int(s.ahead.Load())/2 || s.rate.bytesPerSecond() > pacedRate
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

// supplyStep does the next thing that is due, for at most one huge page. It reports whether more may be due.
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
	if a.startWriteback(at) {
		return true
	}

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
	return beyond > 0 && a.touchNext(spare, at.earlier+min(at.Capacity, offset+ahead), 0, beyond, at)
}

// nameSpareIfDue names the spare shortly before the segment is full or its period ends. It returns how much of the spare to get ready.
func (a *Appender) nameSpareIfDue(at position, beyond, ahead int) int {
	untilFull := float64(at.Capacity-at.Upto.Offset) / float64(a.supply.rate.bytesPerSecond())
	now := at.Upto.Time
	if _, end := a.cycle.Period(time.Unix(0, now)); end.Sub(time.Unix(0, now)).Seconds() < min(untilFull, 1) {
		now, beyond = layout.Nanos(end), ahead
	}
	if beyond > 0 {
		a.nameSpare(a.nameFor(at.Number+1, now))
	}
	return beyond
}

// touchNext reserves w up to the offset to, and works towards its next page from the offset from on: one call gives
// back an old page, and the next gets the new one. earlier is the total before w. It reports whether it did either.
func (a *Appender) touchNext(w *segment.Writer, earlier, from, to int, at position) bool {
	huge := a.progress.hugePages.Load()
	to = min(segment.PageEnd(to, huge), w.Capacity)
	_ = w.Reserve(to)
	w.UseHugePages(from, huge)
	taken := max(from, w.Claimed())
	if a.pretouch {
		taken = max(taken, min(taken+sys.HugePage, to))
	}
	if s := &a.supply; s.evictedFor < earlier+taken {
		freed := a.cache.evictOldest(at.total() - a.keptBytes())
		if freed > 0 {
			s.evictedFor += freed
			return true
		}
		s.evictedFor = earlier + taken // the cache grows by the rest
	}
	if !a.pretouch {
		return false
	}
	start := time.Now()
	touched := w.Pretouch(from, to)
	if s := &a.supply; touched == sys.HugePage && !s.pagesAreScarce() {
		if time.Since(start) > slowPage {
			s.slowness += slowPageScore
		} else {
			s.slowness = max(s.slowness-1, 0)
		}
	}
	return touched > 0
}

// startWriteback gets pages on their way to the disk as soon as appends have left them, since only durable ones can be given back.
// It reports whether it started the disk on any.
func (a *Appender) startWriteback(at position) bool {
	s, undurable := &a.supply, a.progress.undurable(at)
	urgent := undurable >= a.maxUndurableBytes()/2
	// While a burst gets its pages quickly, writing would only take time from that.
	low := a.supplyIsLow()
	if !urgent && !s.pagesAreScarce() && low {
		return false
	}
	if urgent || undurable >= a.earlySyncBytes() && a.syncMode != syncOnRequest {
		nudge(a.syncSoon)
	}
	// A sync would write all its pages in one go. Starting each page in a step of its own makes that go short.
	from := max(s.started, int(a.progress.durable.Load()), at.earlier) - at.earlier
	to := segment.PageEnd(from+1, true)
	if low || to > at.Upto.Offset || !a.progress.hugePages.Load() {
		return false
	}
	at.StartWriting(from, to)
	s.started = at.earlier + to
	return true
}
