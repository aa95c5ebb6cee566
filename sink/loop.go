package sink

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// source is what the delivery loop needs of a Sink or a Forwarder.
type source interface {
	// take waits until a parcel is due, and returns the same one until it is finished.
	// It returns nil when the loop should end.
	take(ctx context.Context) (*parcel, error)
	// route returns the record of that parcel's destination.
	route() *route
	// send makes one attempt on the next n messages of p.
	send(ctx context.Context, p *parcel, n int) error
	// delivered records that those n were acknowledged.
	delivered(p *parcel, n int)
	// refused sets aside the next message of p, which the target will never take.
	refused(p *parcel, reason error) error
	// failed records a failed attempt. Unless the source has other work, it asks for waitToRetry.
	failed(p *parcel, reason error, r retry) (wait bool)
	waitToRetry(ctx context.Context, r retry)
}

const rejectionsBeforeHold = 3

// route is the recent record of one destination.
type route struct {
	schedule   schedule
	refusals   int // single messages refused since the last success
	rejections int // of the next message
}

// loop is the delivery loop. One goroutine at a time uses it, but for the counters.
type loop struct {
	source       source
	report       *reporter
	refusalLimit int

	batches, failures atomic.Uint64
}

// run delivers until the source or ctx ends.
func (l *loop) run(ctx context.Context) error {
	for ctx.Err() == nil {
		p, err := l.source.take(ctx)
		if p == nil {
			return err
		}
		if _, r, _ := l.attempt(ctx, p); r.wait > 0 {
			l.source.waitToRetry(ctx, r)
		}
	}
	return ctx.Err()
}

// attempt sends the next part of p once, and tells the source what came of it.
// It returns the number delivered, and a retry unless the next attempt may follow at once.
func (l *loop) attempt(ctx context.Context, p *parcel) (int, retry, error) {
	n, to := p.part(), l.source.route()
	err := guard("target", func() error { return l.source.send(ctx, p, n) })
	acknowledged := n
	if err != nil {
		acknowledged = min(Acknowledged(err), n)
	}
	if acknowledged > 0 {
		to.refusals, to.rejections = 0, 0
		if acknowledged == n {
			l.answered(to)
			l.batches.Add(1)
		} else {
			to.schedule.reset()
		}
		l.source.delivered(p, acknowledged)
	}
	switch n -= acknowledged; {
	case n == 0:
		return acknowledged, retry{}, nil
	case ctx.Err() != nil:
		return acknowledged, retry{}, err // stopped by its caller, which is no fault of the target
	}
	l.failures.Add(1)
	switch {
	case !IsPermanent(err):
		if IsRejected(err) {
			to.rejections++
		}
		if IsRejected(err) && to.rejections >= rejectionsBeforeHold {
			err = Hold(fmt.Errorf("message %d was rejected %d times: %w", p.first+uint64(p.done), to.rejections, err))
		}
	case n > 1 && acknowledged > 0:
		p.ends = append(p.ends, p.done+1) // the refused message is most likely the next, so it goes alone
		return acknowledged, retry{}, err
	case n > 1:
		p.halve()
		return acknowledged, retry{}, err
	case to.refusals >= l.refusalLimit:
		err = Hold(fmt.Errorf("%s refused in a row, so the configuration may be wrong: %w", messages(uint64(to.refusals+1)), err))
	default:
		to.refusals++ // first, since a Forwarder saves it with the position
		problem := l.source.refused(p, err)
		if problem == nil {
			l.answered(to)
			return acknowledged, retry{}, err
		}
		to.refusals--
		err = Hold(problem)
	}
	r := to.schedule.fail(time.Now(), RetryDelay(err))
	l.report.failure(err, n, to.schedule.failures, r.wait)
	if !l.source.failed(p, err, r) {
		r = retry{}
	}
	return acknowledged, r, err
}

// answered ends an outage.
func (l *loop) answered(to *route) {
	to.rejections = 0
	if to.schedule.failures > 0 {
		l.report.recovery(to.schedule.failures)
		to.schedule.reset()
	}
}

// guard calls code of the caller's, and turns its panic into an error.
func guard(what string, f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%s panicked: %v", what, v)
		}
	}()
	return f()
}
