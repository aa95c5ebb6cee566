package sink

import (
	"context"
	"log/slog"
	"runtime"
	"time"

	"github.com/chronq/chronq/internal/groupcommit"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// source gives the delivery loop the batches of a Sink. The batch in its methods is always the head
// of the list. If the list has no head, Close has given the batch up while an attempt on it hung.
type source struct{ *Sink }

func (s source) Take(ctx context.Context) (*delivery.Pending, error) {
	for emptyTimePassed := false; ctx.Err() == nil; {
		s.mu.LockFirst()
		s.awaitFlushers()
		b, wait := s.head, time.Duration(0)
		switch {
		case b == nil && !s.closing.IsZero():
			s.mu.Unlock()
			return nil, nil
		case b == nil:
			wait = s.batching.EmptyIn()
		case b == s.open && b.flushed == nil && b.written == nil && !s.blocked: // nobody is waiting for it
			wait = max(s.batching.DueIn(&b.Pending), s.output.fillTime(b))
		}
		s.asleep = wait > 0
		if wait <= 0 && b == s.open {
			s.open = nil
		}
		s.mu.Unlock()

		if wait <= 0 {
			s.taken = b
			return &b.Pending, nil
		}
		if b == nil && emptyTimePassed {
			s.report.Call(s.batching.OnEmpty)
		}
		if wait == delivery.Forever {
			<-s.wake // this wakes sooner than a select, and Close signals it before it ends ctx
			continue
		}
		emptyTimePassed = delivery.Sleep(ctx, s.wake, wait)
	}
	return nil, ctx.Err()
}

// awaitFlushers lets the callers that the last sync released join the open batch, so that they do not need one each.
// The caller holds mu, which is released meanwhile.
func (s *Sink) awaitFlushers() {
	for range groupcommit.MaxYields {
		if b := s.head; b == nil || b != s.open || b.flushed == nil || b.flushed.callers >= s.output.missingFlushers() {
			return
		}
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.LockFirst()
	}
}

func (s source) Route() *delivery.Route { return &s.route }

func (s source) Send(ctx context.Context, _ *delivery.Pending, n int) error {
	return s.output.send(ctx, s.taken, n)
}

func (s source) Delivered(_ *delivery.Pending, n int) {
	now := time.Now()
	s.mu.LockFirst()
	b := s.head
	if b == nil {
		s.mu.Unlock()
		return
	}
	s.failure = nil
	s.stats.Delivered += uint64(n)
	s.meter.Complete(now, n)
	finished := s.advance(n)
	s.mu.Unlock()
	if finished {
		b.written.finish(nil)
		if b.flushed != nil {
			s.output.flush(b.flushed)
		}
		s.recycle(b)
	}
}

// advance moves past n messages of the head. If those were its last, it removes the head and returns true.
func (s *Sink) advance(n int) (finished bool) {
	b := s.head
	if !b.Advance(n) {
		return false
	}
	if b == s.open {
		s.open = nil
	}
	s.head = b.next
	if s.head == nil {
		s.tail = nil
		s.meter.Idle()
	}
	s.held -= len(b.Data) + b.overhead
	if s.blocked {
		delivery.Signal(s.roomFreed)
	}
	return true
}

// recycle keeps a finished batch for reuse.
func (s *Sink) recycle(b *pendingBatch) {
	s.batching.Clear(&b.Pending)
	*b = pendingBatch{Pending: b.Pending, stamps: b.stamps[:0]}
	if !s.spare.CompareAndSwap(nil, b) {
		s.spares.Put(b)
	}
}

func (s source) Refused(p *delivery.Pending, reason error) error {
	s.mu.LockFirst()
	s.failure = nil
	s.meter.Complete(time.Now(), 1)
	s.giveUpAndUnlock(p.NextIndex()+1, reason)
	return nil
}

func (s source) Failed(p *delivery.Pending, reason error, r delivery.Retry) (wait bool) {
	s.mu.LockFirst()
	s.failure = reason
	var end uint64
	switch r.GiveUp {
	case delivery.GiveUpBatch:
		end = p.End()
	case delivery.GiveUpBacklog:
		s.open, end = nil, s.stats.Accepted
	}
	s.giveUpAndUnlock(end, reason)
	return true
}

// giveUpAndUnlock gives up the messages before the index end, if there are any, and releases mu.
// Then it ends each Flush and Write that was waiting, with reason.
func (s *Sink) giveUpAndUnlock(end uint64, reason error) {
	waiting := s.takeResults()
	// It takes one batch at a time, so that Close finds the rest if the listener hangs.
	for b := s.head; b != nil && b.NextIndex() < end; b = s.head {
		from, to := b.Done, int(min(end, b.End())-b.First)
		s.lost.Store(&reason)
		s.stats.GivenUp += uint64(to - from)
		finished := s.advance(to - from)
		s.mu.Unlock()

		s.reportGivenUp(b, from, to, reason)
		if finished {
			waiting = append(waiting, b.written, b.flushed)
			s.recycle(b)
		}
		s.mu.LockFirst()
	}
	s.mu.Unlock()
	for _, r := range waiting {
		r.finish(reason)
	}
}

func (s *Sink) reportGivenUp(b *pendingBatch, from, to int, reason error) {
	if from == to {
		return // the batch holds only checkpoints
	}
	batch := delivery.Batch{Queue: s.identity.queue, Messages: s.identity.describe(b, nil)[from:to]}
	s.report.Log(slog.LevelError, "chronq gave up messages", delivery.BatchAttrs(batch, reason)...)
	s.report.CallListener(batch, reason)
}

// takeResults removes from the batches every result that callers wait for, and returns them.
func (s *Sink) takeResults() (all []*result) {
	for b := s.head; b != nil; b = b.next {
		if b.written != nil || b.flushed != nil {
			all = append(all, b.written, b.flushed)
			b.written, b.flushed = nil, nil
		}
	}
	s.flushing = false
	return all
}

func (s source) WaitToRetry(ctx context.Context, r delivery.Retry) {
	for ctx.Err() == nil {
		s.mu.LockFirst()
		wait := r.Wait
		switch closing := !s.closing.IsZero(); {
		case closing && (s.head == nil || r.GiveUp != delivery.GiveUpNothing):
			wait = 0
		case s.flushing:
			wait = r.MinWait
		case closing: // the waits grow afresh from the start of Close
			wait = min(wait, max(r.MinWait, r.FailedAt.Sub(s.closing)))
		}
		s.mu.Unlock()
		wait -= time.Since(r.FailedAt)
		if wait <= 0 || delivery.Sleep(ctx, s.wake, wait) {
			return
		}
	}
}
