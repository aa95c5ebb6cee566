package sink

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/chronq/chronq/queue"
)

// outageTick is how often, during an outage, new arrivals are saved as resent.
const outageTick = 100 * time.Millisecond

func (l *lanes) send(ctx context.Context, p *parcel, n int) error {
	send, msgs, resent := l.target.Send, p.msgs, l.current == &l.backlog
	if resent {
		send = l.resend
		if l.field != nil {
			msgs = l.marked
		}
	}
	if l.failing() {
		l.mu.Lock()
		l.stats.Retried += uint64(n)
		l.mu.Unlock()
	}
	b := Batch{Queue: l.current.queue, Messages: msgs[p.done : p.done+n : p.done+n], Resent: resent}
	if l.readAhead && l.closing.Err() == nil {
		l.readAhead = false
		var reading sync.WaitGroup
		reading.Go(l.readNext)
		defer reading.Wait()
	}
	return send(ctx, b)
}

// readNext reads the current lane's next parcel while the target has this one.
func (l *lanes) readNext() {
	limit := uint64(l.batching.maxCount)
	if l.current == &l.backlog {
		limit = min(limit, l.progress.Pending[0].Next-l.backlog.first)
	}
	if limit > 0 {
		l.current.readOn(&l.batching, int(limit))
	}
}

func (l *lanes) delivered(p *parcel, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Sent += uint64(n)
	if l.current == &l.backlog {
		l.stats.Resent += uint64(n)
	}
	l.advance(p, n)
}

func (l *lanes) refused(p *parcel, reason error) error {
	m := p.msgs[p.done : p.done+1]
	var letter parcel
	letter.add(m[0].Data)
	err := l.deadLetters.append(&letter)
	if err == nil {
		err = l.deadLetters.sync()
	}
	if err != nil {
		return fmt.Errorf("keeping a dead letter (refused: %s): %w", reason.Error(), err)
	}
	// Each is logged, since the dead letter itself holds neither its position nor the reason.
	b := Batch{Queue: l.current.queue, Messages: m, Resent: l.current == &l.backlog}
	l.report.logAlways(slog.LevelError, "chronq put a message among the dead letters", about(b, reason)...)
	l.report.tell(b, reason)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.DeadLettered++
	l.advance(p, 1)
	return nil
}

// after returns the place after message i of p.
func after(p *parcel, i int) queue.Position {
	return queue.Position{Epoch: p.msgs[i].Position.Epoch, Index: p.msgs[i].Position.Index + 1}
}

// advance commits the next n messages of p. It is called with mu held.
func (l *lanes) advance(p *parcel, n int) {
	if next := after(p, p.done+n-1); l.current == &l.live {
		l.progress.liveDone(next)
		l.liveErr = nil
	} else {
		l.progress.resentDone(next.Index)
	}
	l.save()
	if l.way() == resendWay {
		// It ends the live lane's outage too, which might otherwise wait for ever for a message to try.
		l.loop.answered(&l.routes[usualWay])
		l.errs[resendWay], l.held = nil, nil
	}
	l.errs[usualWay] = nil
	l.meter.complete(time.Now(), n)
	if p.advance(n); p.finished() {
		l.batching.empty(p)
		l.current = nil
	}
	if len(l.progress.Pending) == 0 && l.backlog.tailer != nil {
		// An idle tailer would keep its segment on disk after a trim.
		l.backlog.tailer.Close()
		l.backlog, l.marked, l.markedData = lane{}, nil, nil
	}
}

func (l *lanes) failed(p *parcel, reason error, r retry) (wait bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	way := l.way()
	repeated := l.errs[way] != nil
	l.errs[way] = reason
	var end error
	if l.once() && IsHold(reason) {
		end = reason
	}
	if way == resendWay {
		l.current, l.restUntil, l.held = nil, r.failedAt.Add(r.wait), end
		return false
	}
	if l.current == &l.live {
		if l.elsewhere {
			l.liveErr = reason
		}
		if next := after(p, p.count-1); repeated {
			l.progress.heldUp(next) // one range, however long the outage
		} else {
			l.progress.liveFailed(next)
		}
		l.save()
		l.batching.empty(p)
		l.current = nil
	}
	l.live.reset(&l.batching) // what it had read is to be resent
	l.live.hasAhead = false
	l.catchingUp = !l.config.resendQueue
	l.fatal = cmp.Or(end, l.fatal)
	return true
}

func (l *lanes) waitToRetry(_ context.Context, r retry) {
	for l.markArrivals(); l.fatal == nil && l.waits.Err() == nil; l.markArrivals() {
		left := r.wait - time.Since(r.failedAt)
		if left <= 0 {
			return
		}
		sleep(l.waits, nil, min(left, outageTick))
	}
}

// markArrivals saves all that the queue holds now as resent.
func (l *lanes) markArrivals() {
	if end, ok := l.live.end(l.progress.Next); ok {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.progress.heldUp(end)
		l.save()
	}
}

// save is called with mu held.
func (l *lanes) save() {
	if l.bookmark == nil {
		return
	}
	for way, r := range l.routes {
		l.progress.Refusals[way] = uint32(min(uint64(r.refusals), math.MaxUint32))
	}
	if err := l.bookmark.Save(l.progress.Saved); err != nil {
		l.fatal = fmt.Errorf("saving the position: %w", err)
	}
}
