package sink

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/queue"
)

// sinkSource is a Sink as the delivery loop sees it. The parcel in its methods is that of the head.
// If there is no head, Close has given it up while the attempt hung.
type sinkSource struct{ *Sink }

func (s sinkSource) take(ctx context.Context) (*parcel, error) {
	for emptyTimePassed := false; ctx.Err() == nil; {
		if s.queue != nil && s.queue.group.flushing.Load() > 0 {
			s.queue.group.gather(&s.queue.group.flushing) // one batch for them all, rather than one each
		}
		s.gate.lockFirst()
		b, wait := s.head, time.Duration(0)
		switch {
		case b == nil && !s.closing.IsZero():
			s.gate.unlock()
			return nil, nil
		case b == nil:
			wait = s.batching.emptyIn()
		case b == s.open && b.flushed == nil && b.written == nil && len(s.waiters) == 0:
			wait = max(s.batching.dueIn(&b.parcel), s.fillsIn(b))
		}
		s.asleep = wait > 0
		if wait <= 0 && b == s.open {
			s.open = nil
		}
		s.gate.unlock()

		if wait <= 0 {
			return &b.parcel, nil
		}
		if b == nil && emptyTimePassed {
			s.report.callback(s.batching.onEmpty)
		}
		if wait == forever {
			<-s.wake // sooner than a select, and Close wakes it before it ends ctx
			continue
		}
		emptyTimePassed = sleep(ctx, s.wake, wait)
	}
	return nil, ctx.Err()
}

// streamTime is the longest wait for a batch to fill when there is no buffering time.
const streamTime = 200 * time.Microsecond

// fillsIn returns how long to leave the open bundle b to a stream that is about to fill it, or 0.
// Taking it in crumbs would slow the producers, who share its cache lines and the gate with the worker.
func (s *Sink) fillsIn(b *bundle) time.Duration {
	if s.streamed < s.batching.maxBytes {
		return 0
	}
	age := time.Since(b.oldest)
	onPace := float64(len(b.data))/float64(s.batching.maxBytes) >= float64(age)/float64(streamTime)
	if !onPace || b.oldest.Sub(s.streamedAt) > streamTime {
		return 0
	}
	return streamTime - age
}

func (s sinkSource) route() *route { return &s.record }

func (s sinkSource) send(ctx context.Context, p *parcel, n int) error {
	if s.queue != nil {
		return s.queue.append(p)
	}
	s.gate.lockFirst()
	b := s.head
	s.gate.unlock()
	if b == nil {
		return errClosed
	}
	if len(s.msgs) == 0 {
		s.msgs = s.describe(b, s.msgs)
	}
	return s.target.Send(ctx, Batch{Queue: s.id, Messages: s.msgs[p.done : p.done+n : p.done+n]})
}

// describe returns the messages of b, in buf if it has the room.
func (s *Sink) describe(b *bundle, buf []Message) []Message {
	msgs := slices.Grow(buf[:0], b.count)[:b.count]
	rest := b.data
	for i := range msgs {
		m := &msgs[i]
		m.Data, rest, _ = layout.CutPrefixed(rest)
		m.Position, m.Time, m.Salt = queue.Position{Epoch: s.epoch, Index: b.first + uint64(i)}, b.oldest, s.salt
		if b.stamps != nil {
			m.Time = b.oldest.Add(b.stamps[i])
		}
	}
	return msgs
}

func (s sinkSource) delivered(_ *parcel, n int) {
	now := time.Now()
	s.gate.lockFirst()
	b := s.head
	if b == nil {
		s.gate.unlock()
		return
	}
	if s.queue != nil {
		if now.Sub(s.streamedAt) > streamTime {
			s.streamed = 0
		}
		s.streamed, s.streamedAt = s.streamed+len(b.data), now
	}
	s.failure = nil
	s.deliveredCount.Add(uint64(n))
	s.meter.complete(now, n)
	finished := s.advance(n)
	s.gate.unlock()
	if !finished {
		return
	}
	b.written.finish(nil)
	if s.queue != nil && b.flushed != nil {
		s.queue.group.add(b.flushed)
	} else {
		b.flushed.finish(nil)
	}
	s.recycle(b)
}

// advance moves past n messages of the head. If those were its last, it removes the head and returns true.
func (s *Sink) advance(n int) bool {
	b := s.head
	if b.advance(n); !b.finished() {
		return false
	}
	if b == s.open {
		s.open = nil
	}
	if s.head = b.next; s.head == nil {
		s.tail = nil
		s.meter.idle()
	}
	s.held -= len(b.data) + stampBytes*len(b.stamps) + bundleBytes
	s.grantRoom()
	return true
}

// recycle is for the loop alone, and for a bundle that is finished.
func (s *Sink) recycle(b *bundle) {
	if cap(b.data)/2 > s.batching.maxBytes {
		clear(s.msgs) // they would keep the outsize buffer alive
	}
	s.msgs = s.msgs[:0]
	s.batching.empty(&b.parcel)
	*b = bundle{parcel: b.parcel, stamps: b.stamps[:0]}
	if !s.nextBundle.CompareAndSwap(nil, b) {
		s.spare.Put(b)
	}
}

func (s sinkSource) refused(p *parcel, reason error) error {
	s.gate.lockFirst()
	s.failure = nil
	s.meter.complete(time.Now(), 1)
	s.giveUpBelow(p.first+uint64(p.done)+1, reason)
	return nil
}

func (s sinkSource) failed(p *parcel, reason error, r retry) (wait bool) {
	s.gate.lockFirst()
	s.failure = reason
	var next uint64
	switch r.giveUp {
	case giveUpBatch:
		next = p.first + uint64(p.count)
	case giveUpBacklog:
		s.open, next = nil, s.gate.accepted
	}
	s.giveUpBelow(next, reason)
	return true
}

// giveUpBelow gives up the messages below the index next, if any, and then ends each
// Flush and Write that was waiting. It is called with the gate locked, and unlocks it.
func (s *Sink) giveUpBelow(next uint64, reason error) {
	waiting := s.takeOutcomes()
	// One bundle at a time, so that Close finds the rest if the listener hangs.
	for b := s.head; b != nil && b.first+uint64(b.done) < next; b = s.head {
		from, to := b.done, int(min(next-b.first, uint64(b.count)))
		s.lost.Store(&reason)
		s.givenUpCount.Add(uint64(to - from))
		finished := s.advance(to - from)
		s.gate.unlock()

		s.reportGivenUp(b, from, to, reason)
		if finished {
			waiting = append(waiting, b.written, b.flushed)
			s.recycle(b)
		}
		s.gate.lockFirst()
	}
	s.gate.unlock()
	for _, o := range waiting {
		o.finish(reason)
	}
}

func (s *Sink) reportGivenUp(b *bundle, from, to int, reason error) {
	batch := Batch{Queue: s.id, Messages: s.describe(b, nil)[from:to]}
	s.report.log(slog.LevelError, "chronq gave up messages", about(batch, reason)...)
	s.report.tell(batch, reason)
}

// takeOutcomes removes from the bundles all that callers wait for.
func (s *Sink) takeOutcomes() (all []*outcome) {
	for b := s.head; b != nil; b = b.next {
		if b.written != nil || b.flushed != nil {
			all = append(all, b.written, b.flushed)
			b.written, b.flushed = nil, nil
		}
	}
	s.flushing = false
	return all
}

func (s sinkSource) waitToRetry(ctx context.Context, r retry) {
	for ctx.Err() == nil {
		s.gate.lockFirst()
		wait := r.wait
		switch closing := !s.closing.IsZero(); {
		case closing && (s.head == nil || r.giveUp != giveUpNothing):
			wait = 0
		case s.flushing:
			wait = r.least
		case closing: // back off afresh from the start of Close
			wait = min(wait, max(r.least, r.failedAt.Sub(s.closing)))
		}
		s.gate.unlock()
		if wait -= time.Since(r.failedAt); wait <= 0 || sleep(ctx, s.wake, wait) {
			return
		}
	}
}
