// Package delivery holds what a Sink and a Forwarder have in common.
//
// A [Loop] takes a [Pending] batch from its [Source], tries to send it, and tells the source the result. After a
// failure the [Schedule] of the batch's [Route] says how long to wait. After a refusal the loop splits the batch until
// the refused message is alone. Beside the loop, a [Meter] judges whether the backlog has stalled, and a [Reporter]
// logs and calls the user's callbacks. The public types of package sink mirror the ones here.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// rejectionsBeforeHold is how often one message may be rejected before that is reported as a hold.
const rejectionsBeforeHold = 3

// Source supplies a Loop with batches, and records what becomes of them.
type Source interface {
	// Take waits until a batch is due, and returns the same one until it is finished.
	// It returns nil when the loop should end.
	Take(ctx context.Context) (*Pending, error)
	// Route returns the route of the batch that Take returned.
	Route() *Route
	// Send makes one attempt on the next n messages of p.
	Send(ctx context.Context, p *Pending, n int) error
	// Delivered records that the next n messages of p were acknowledged.
	Delivered(p *Pending, n int)
	// Refused sets aside the next message of p, which the target will never take.
	Refused(p *Pending, reason error) error
	// Failed records a failed attempt. It returns false if the source has other work to do until the retry.
	Failed(p *Pending, reason error, r Retry) (wait bool)
	// WaitToRetry returns when the next attempt should be made.
	WaitToRetry(ctx context.Context, r Retry)
}

// Route remembers how the latest attempts on one destination went.
type Route struct {
	Schedule   Schedule
	Refusals   int // single messages refused since the last success
	rejections int // of the message that is next
}

// Loop delivers the batches of a Source. One goroutine at a time runs it, but any may read the counters.
type Loop struct {
	Source       Source
	Report       *Reporter
	RefusalLimit int

	Successes, Failures atomic.Uint64 // attempts
}

// Run delivers until the source or ctx ends.
func (l *Loop) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		p, err := l.Source.Take(ctx)
		if p == nil {
			return err
		}
		if _, r, _ := l.Attempt(ctx, p); r.Wait > 0 {
			l.Source.WaitToRetry(ctx, r)
		}
	}
	return ctx.Err()
}

// Attempt sends the next part of p once, and tells the source the result. It returns the
// number of messages delivered, and the zero Retry if the next attempt may follow at once.
func (l *Loop) Attempt(ctx context.Context, p *Pending) (delivered int, r Retry, err error) {
	n, route := p.nextPart(), l.Source.Route()
	err = Guard("target", func() error { return l.Source.Send(ctx, p, n) })
	delivered = Acknowledged(err)
	if err == nil || delivered >= max(n, 1) { // a batch of checkpoints may have no message
		route.Refusals = 0
		l.EndOutage(route)
		l.Successes.Add(1)
		l.Source.Delivered(p, n)
		return n, Retry{}, nil
	}
	if delivered > 0 { // after progress, the retry waits start again from the shortest
		route.Refusals = 0
		route.reset()
		l.Source.Delivered(p, delivered)
	}
	if ctx.Err() != nil {
		return delivered, Retry{}, err // the caller stopped it, which is no fault of the target
	}

	l.Failures.Add(1)
	switch left := n - delivered; {
	case IsPermanent(err) && left == 1:
		if hold := l.setAside(p, route, err); hold != nil {
			r, err = l.fail(p, 1, route, hold), hold
		}
	case IsPermanent(err) && delivered > 0:
		p.split(1) // the target most likely stopped at the message that it refuses
	case IsPermanent(err):
		p.split(left / 2)
	default:
		if errors.Is(err, Rejected) {
			route.rejections++
			if route.rejections >= rejectionsBeforeHold {
				err = Hold.On(fmt.Errorf("message %d was rejected %d times: %w", p.NextIndex(), route.rejections, err))
			}
		}
		r = l.fail(p, left, route, err)
	}
	return delivered, r, err
}

// setAside has the source drop the next message of p. If it must be kept after all, setAside returns a hold that says why.
func (l *Loop) setAside(p *Pending, route *Route, reason error) (hold error) {
	if route.Refusals >= l.RefusalLimit {
		return Hold.On(fmt.Errorf("%s refused in a row, so the configuration may be wrong: %w", Messages(uint64(route.Refusals+1)), reason))
	}
	route.Refusals++ // first, since a Forwarder saves the count with its position
	if err := l.Source.Refused(p, reason); err != nil {
		route.Refusals--
		return Hold.On(err)
	}
	l.EndOutage(route)
	return nil
}

// fail records that n messages of p have to be retried.
func (l *Loop) fail(p *Pending, n int, route *Route, reason error) Retry {
	r := route.Schedule.fail(time.Now(), RetryDelay(reason))
	l.Report.failure(reason, n, route.Schedule.failures, r.Wait)
	if !l.Source.Failed(p, reason, r) {
		return Retry{}
	}
	return r
}

// EndOutage notes that the route's destination answers, and logs it if that is news.
func (l *Loop) EndOutage(route *Route) {
	if failures := route.Schedule.failures; failures > 0 {
		l.Report.recovery(failures)
	}
	route.reset()
}

func (r *Route) reset() {
	r.Schedule.reset()
	r.rejections = 0
}

// Guard calls the user's code, and turns its panic into an error.
func Guard(what string, f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%s panicked: %v", what, v)
		}
	}()
	return f()
}
