package appender

import (
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

// The appender keeps reserved and touched ahead of it as much as it writes between two syncs, within these bounds.
// From a huge page's worth on it asks for huge pages, so a sync writes at most twice what it must.
const (
	aheadMin = 256 << 10
	aheadMax = 32 << 20
)

// pace measures how much is written between syncs, in offsets of the current segment.
type pace struct {
	syncedAt int // below zero if that was in an earlier segment
	lastSpan int // the bytes between the last two syncs
	due      int // where to ask for more
}

func (p *pace) rolled(end int) { p.syncedAt, p.due = p.syncedAt-end, 0 }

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
	if offset < a.pace.due {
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
	if a.pretouch && next-offset <= sys.HugePage/8 && !a.segment.Touched(next) {
		a.segment.Pretouch(next, t.to)
	}
}

// workAhead reserves, touches and keeps a spare segment, so that appends wait for none of it.
// It drops errors: an append that needs what failed here tries again, and reports it.
func (a *Appender) workAhead() {
	for {
		var t touch
		select {
		case <-a.stop:
			return
		case t = <-a.touches:
		}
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
