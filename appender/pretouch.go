package appender

import "github.com/chronq/chronq/internal/store"

// The appender keeps reserved and touched ahead of it half of what it writes between two syncs, within these bounds.
// From hugeFrom on it asks for huge pages: then a sync has so much to write that whole pages add little.
const (
	aheadMin = 256 << 10
	aheadMax = 32 << 20
	hugeFrom = 2 << 20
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
	return min(max(max(offset-p.syncedAt, p.lastSpan)/2, aheadMin), aheadMax)
}

// touch asks for a part of a segment to be made ready. What lies past its capacity goes to the spare.
type touch struct {
	segment  *store.Writer
	from, to int
	huge     bool
}

// keepAhead asks for more when the appender has used a part of what is ready. The caller holds the lock.
func (a *Appender) keepAhead() {
	offset := a.at.Offset
	if offset < a.pace.due {
		return
	}
	ahead := a.pace.ahead(offset)
	a.pace.due = offset + min(ahead/2, hugeFrom)
	select {
	case <-a.touches: // out of date
	default:
	}
	a.touches <- touch{a.segment, offset, offset + ahead, ahead >= hugeFrom}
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
	if a.pretouch {
		t.segment.Pretouch(t.from, to, t.huge)
	}
}
