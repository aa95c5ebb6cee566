package sink

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// lane reads a stretch of a queue into parcels, one at a time, so memory does not grow with the backlog.
type lane struct {
	parcel         // being read
	sending parcel // handed over, and empty once it is finished
	tailer  *tailer.Tailer
	queue   queue.ID
	paced   bool // the parcel counts against the catch-up rate
	sealed  bool // the parcel can take no more

	// What the tailer returned and the parcel could not take. It stays valid while the tailer rests.
	ahead    tailer.Message
	aheadErr error
	hasAhead bool
}

// fill adds messages to the parcel until it is sealed or the queue ends. An empty parcel starts at index from.
// The parcel takes at most maxCount. What stands in the way, such as a gap, is returned once the parcel is empty.
func (l *lane) fill(b *batching, from uint64, maxCount int) error {
	if l.count == 0 {
		if err := l.moveTo(from); err != nil {
			return err
		}
		l.first = from
	}
	l.readOn(b, maxCount)
	if l.count > 0 || !l.hasAhead {
		return nil
	}
	l.hasAhead, l.sealed = false, false
	return l.aheadErr
}

// readOn is fill from where the last parcel ended, and leaves an error for fill to return.
func (l *lane) readOn(b *batching, maxCount int) {
	// The file may be cut between the tailer's check of a message and the copy.
	if fault := sys.Guard(func() { l.read(b, maxCount) }); fault != nil {
		l.count = 0
		l.reset(b)
		l.hasAhead, l.aheadErr = true, fault
	}
}

func (l *lane) read(b *batching, maxCount int) {
	for !l.sealed {
		m, err := l.ahead, l.aheadErr
		if !l.hasAhead {
			var ok bool
			if m, ok, err = l.tailer.TryNext(); !ok && err == nil {
				return
			}
		}
		if l.hasAhead = err != nil || !b.fits(&l.parcel, m.Data) || l.count > 0 && m.Position().Epoch != l.msgs[0].Position.Epoch; l.hasAhead {
			l.ahead, l.aheadErr, l.sealed = m, err, true
			return
		}
		if l.count == 0 {
			// It has waited since it was appended, unless the appender's clock is ahead.
			now := time.Now()
			l.queue, l.oldest = l.tailer.Source().Queue, now.Add(min(m.Time().Sub(now), 0))
		}
		// In place, which spares a copy of the Message.
		l.msgs = slices.Grow(l.msgs, 1)[:l.count+1]
		to := &l.msgs[l.count]
		to.Position, to.Time, to.Salt = m.Position(), m.Time(), l.tailer.Source().Salt
		to.Data = l.add(m.Data)
		l.sealed = l.count >= maxCount || b.full(&l.parcel)
	}
}

// handOver makes the parcel the one being sent. The next is expected to follow on from it.
func (l *lane) handOver(b *batching) {
	l.parcel, l.sending = l.sending, l.parcel
	l.first, l.count = l.sending.first, l.sending.count
	l.reset(b)
}

func (l *lane) moveTo(index uint64) error {
	switch {
	case !l.hasAhead && l.tailer.NextIndex() == index:
	case l.hasAhead && l.first+uint64(l.count) == index:
	default:
		l.hasAhead = false
		return l.tailer.MoveTo(index)
	}
	return nil
}

// reset empties the parcel. The next one is expected to follow on from it.
func (l *lane) reset(b *batching) {
	next := l.first + uint64(l.count)
	b.empty(&l.parcel)
	l.first, l.sealed = next, false
}

// wait waits up to d for the next message, and reports whether the time ran out.
func (l *lane) wait(ctx context.Context, d time.Duration) (timedOut bool) {
	waitCtx := ctx
	if d != forever {
		var cancel func()
		waitCtx, cancel = context.WithTimeout(ctx, d)
		defer cancel()
	}
	l.ahead, l.aheadErr = l.tailer.Next(waitCtx)
	l.hasAhead = waitCtx.Err() == nil || !errors.Is(l.aheadErr, waitCtx.Err())
	return !l.hasAhead && ctx.Err() == nil
}

// end returns the place after the queue's newest message, in that message's epoch.
// It reports false if that place is not past the index next, or cannot be read.
func (l *lane) end(next uint64) (queue.Position, bool) {
	l.hasAhead = false
	if l.tailer.MoveToEnd() != nil || l.tailer.NextIndex() <= next {
		return queue.Position{}, false
	}
	for m, err := range l.tailer.Backward() {
		if err == nil {
			return queue.Position{Epoch: m.Position().Epoch, Index: m.Index + 1}, m.Index >= next
		}
	}
	return queue.Position{}, false
}
