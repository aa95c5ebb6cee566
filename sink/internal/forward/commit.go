package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/chronq/chronq/sink/internal/delivery"
)

// outageTick is how often, during an outage, newly arrived messages are saved as pending.
const outageTick = 100 * time.Millisecond

// part returns the next n of msgs, which are the messages of the batch being sent.
func (l *lanes) part(msgs []delivery.Message, n int) delivery.Batch {
	b := &l.current.sending
	return delivery.Batch{Queue: b.queue, Messages: msgs[b.Done : b.Done+n : b.Done+n], Resent: l.current == &l.backlog}
}

func (l *lanes) Send(ctx context.Context, _ *delivery.Pending, n int) error {
	send, b := l.config.Send, l.part(l.current.sending.msgs, n)
	if b.Resent && l.config.Resend != nil {
		send = l.config.Resend
	}
	if b.Resent && l.field != nil {
		b = l.part(l.marked, n)
	}
	if l.failing() {
		l.mu.Lock()
		l.stats.Retried += uint64(n)
		l.mu.Unlock()
	}
	if l.readAhead && l.closing.Err() == nil {
		l.readAhead = false
		var reading sync.WaitGroup
		reading.Go(l.readNext)
		// Go keeps the newest goroutine on this processor for a while, so the read would start too late to overlap
		// the send. A second goroutine lets the first move at once, which makes forwarding over HTTP 17% faster.
		go func() {}()
		defer reading.Wait()
	}
	return send(ctx, b)
}

// readNext reads the current lane's next batch while the target works on this one.
func (l *lanes) readNext() {
	limit := uint64(l.batching.MaxCount)
	if l.current == &l.backlog {
		limit = min(limit, l.position.Pending[0].Next-l.backlog.reading.First)
	}
	if limit > 0 {
		l.current.read(&l.batching, int(limit))
	}
}

func (l *lanes) Delivered(_ *delivery.Pending, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Sent += uint64(n)
	if l.current == &l.backlog {
		l.stats.Resent += uint64(n)
	}
	l.commit(n)
}

func (l *lanes) Refused(_ *delivery.Pending, reason error) error {
	b := l.part(l.current.sending.msgs, 1)
	var letter delivery.Pending
	letter.Add(b.Messages[0].Data)
	err := l.deadLetters.Append(l.waits, &letter)
	if err == nil {
		err = l.deadLetters.Sync(l.waits)
	}
	if err != nil {
		return fmt.Errorf("keeping a dead letter (refused: %s): %w", reason.Error(), err)
	}
	// Each is logged, since the dead letter itself holds neither its position nor the reason.
	l.report.LogAlways(slog.LevelError, "chronq put a message among the dead letters", delivery.BatchAttrs(b, reason)...)
	l.report.CallListener(b, reason)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.DeadLettered++
	l.commit(1)
	return nil
}

// commit saves that the next n messages of the batch being sent are done. The caller holds mu.
func (l *lanes) commit(n int) {
	b := &l.current.sending
	if next := b.positionAfter(b.Done + n - 1); l.current == &l.live {
		l.position.LiveDone(next)
		l.liveErr = nil
	} else {
		l.position.ResentDone(next.Index)
	}
	l.save()
	if l.routeIndex() == resendRoute {
		// This ends the live lane's outage too, which might otherwise wait for ever for a message to try.
		l.loop.EndOutage(&l.routes[mainRoute])
		l.errs[resendRoute], l.resendHold = nil, nil
	}
	l.errs[mainRoute] = nil
	l.meter.Complete(time.Now(), n)
	if b.Advance(n) {
		b.clear(&l.batching)
		l.current = nil
	}
	if !l.hasBacklog() && l.backlog.tailer != nil {
		// An idle tailer would keep its segment on disk after a trim.
		l.backlog.tailer.Close()
		l.backlog, l.marked, l.markedData = lane{}, nil, nil
	}
}

func (l *lanes) Failed(_ *delivery.Pending, reason error, r delivery.Retry) (wait bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	route, inOutage := l.routeIndex(), l.failing()
	l.errs[route] = reason
	var hold error // ends a CatchUp
	if l.hasGoal() && errors.Is(reason, delivery.Hold) {
		hold = reason
	}
	if route == resendRoute {
		l.current, l.backlogRetryAt, l.resendHold = nil, r.FailedAt.Add(r.Wait), hold
		return false
	}
	if b := &l.live.sending; l.current == &l.live { // the backlog lane takes the batch over, and reads it again
		if l.config.Resend != nil {
			l.liveErr = reason
		}
		if next := b.positionAfter(b.Count - 1); inOutage {
			l.position.HeldUp(next) // one range, however long the outage lasts
		} else {
			l.position.LiveFailed(next)
		}
		l.save()
		b.clear(&l.batching)
		l.current = nil
	}
	l.live.discard(&l.batching) // WaitToRetry saves those messages as pending
	l.liveIsBehind = !l.config.ResendQueue
	l.fatal = cmp.Or(hold, l.fatal)
	return true
}

func (l *lanes) WaitToRetry(_ context.Context, r delivery.Retry) {
	for {
		l.holdUpArrivals()
		left := r.Wait - time.Since(r.FailedAt)
		if left <= 0 || l.fatal != nil || l.waits.Err() != nil {
			return
		}
		delivery.Sleep(l.waits, nil, min(left, outageTick))
	}
}

// holdUpArrivals saves all that the queue holds now as pending, so that it is sent as resent.
func (l *lanes) holdUpArrivals() {
	if err := l.checkInPlace(); err != nil {
		l.fatal = err
	} else if end, ok := l.live.skipToEnd(l.position.Next); ok {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.position.HeldUp(end)
		l.save()
	}
}

// save writes the position, and ends the run if it cannot. The caller holds mu.
func (l *lanes) save() {
	if l.store == nil {
		return
	}
	for i, route := range l.routes {
		l.position.Refusals[i] = uint32(min(uint64(route.Refusals), math.MaxUint32))
	}
	if err := l.store.Save(l.position); err != nil {
		l.fatal = fmt.Errorf("saving the position: %w", err)
	}
}
