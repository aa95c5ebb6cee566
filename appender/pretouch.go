package appender

import (
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

// The appender keeps reserved and touched ahead of it as much as it writes between two syncs, within these bounds.
// From a huge page's worth on it asks for huge pages, so a sync writes at most twice what it must.
const (
	aheadMin = 256 << 10
	aheadMax = 32 << 20
)

// Outside these bounds workAhead waits to be woken: requests are too close together to sleep between, or too few to matter.
const pauseMin, pauseMax = time.Millisecond, 50 * time.Millisecond

// pace measures how much is written between syncs, in offsets of the current segment.
type pace struct {
	syncedAt int // below zero if that was in an earlier segment
	lastSpan int // the bytes between the last two syncs
	due      int // where to ask for more

	// The last known place, and the last one in an earlier huge page than that.
	latest, behind layout.Place
}

func (p *pace) rolled(end int) { *p = pace{syncedAt: p.syncedAt - end, lastSpan: p.lastSpan} }

func (p *pace) synced(offset int) { p.syncedAt, p.lastSpan = offset, offset-p.syncedAt }

func (p *pace) ahead(offset int) int {
	span := max(offset-p.syncedAt, p.lastSpan)
	if p.lastSpan == 0 && span >= aheadMin { // a fast start should not crawl through small pages
		span *= sys.HugePage / aheadMin
	}
	return min(max(span, aheadMin), aheadMax)
}

// touch asks for a part of a segment to be made ready. What lies past its capacity goes to the spare.
type touch struct {
	segment  *store.Writer
	from, to int
	huge     bool
}

// keepAhead asks for more when the appender has used a part of what is ready. The caller holds the lock.
func (a *Appender) keepAhead() {
	offset := a.pen.At.Offset
	if offset/sys.HugePage != a.pace.latest.Offset/sys.HugePage {
		a.pace.behind = a.pace.latest
	}
	if a.pace.latest = a.pen.At; offset < a.pace.due {
		return
	}
	ahead := a.pace.ahead(offset)
	t := touch{a.segment, offset, offset + ahead, ahead >= sys.HugePage}
	select {
	case <-a.touches: // out of date
	default:
	}
	a.touches <- t
	if !t.huge {
		a.pace.due = offset + min(ahead/2, aheadMin)
		return
	}
	// Pages are the limit. Rather than wait for the next one, the appender touches the one after it.
	next := store.Ahead(offset+1, true)
	a.pace.due = store.Ahead(offset+sys.HugePage/8+1, true) - sys.HugePage/8
	near := next-offset <= sys.HugePage/8
	if !a.pretouch || a.segment.Touched(offset) && (!near || a.segment.Touched(next)) {
		return
	}
	_ = a.segment.Reserve(next + sys.HugePage) // workAhead may not have had a core at all
	a.segment.UseHugePages(offset, true)
	if near {
		a.segment.Pretouch(next, t.to)
	}
}

// workAhead reserves, touches and keeps a spare segment, so that appends wait for none of it.
// It drops errors: an append that needs what failed here tries again, and reports it.
func (a *Appender) workAhead() {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	var last time.Time
	var pause time.Duration
	for {
		t, ok := a.nextTouch(timer, pause)
		if !ok {
			return
		}
		// A quarter of the time between requests leaves most of what is ready unused when the next is seen.
		now := time.Now()
		pause, last = now.Sub(last)/4, now
		a.stepAside()
		a.ready(t)
		spare := a.spare.Load()
		if spare == nil {
			var err error
			if spare, err = a.dir.Prepare(a.segmentSize); err != nil {
				continue
			}
			a.spare.Store(spare)
		}
		if over := t.to - t.segment.Capacity; over > 0 {
			a.ready(touch{spare, 0, over, t.huge})
		}
	}
}

// nextTouch waits for a request, and reports false at Close. Waking a goroutine costs the appender as much as
// a hundred appends, so while requests come at a steady pace this looks for them after each pause instead.
func (a *Appender) nextTouch(timer *time.Timer, pause time.Duration) (touch, bool) {
	for try := 0; try < 8 && pause > pauseMin && pause < pauseMax && len(a.touches) == 0; try++ {
		timer.Reset(pause)
		select {
		case <-a.stop:
			return touch{}, false
		case <-timer.C:
		}
	}
	select {
	case <-a.stop:
		return touch{}, false
	case t := <-a.touches:
		return t, true
	}
}

func (a *Appender) ready(t touch) {
	to := store.Ahead(t.to, t.huge)
	_ = t.segment.Reserve(to)
	t.segment.UseHugePages(t.from, t.huge)
	for a.pretouch && t.segment.Pretouch(t.from, to) && len(a.touches) == 0 {
		select {
		case <-a.stop:
			return
		default:
		}
	}
}
