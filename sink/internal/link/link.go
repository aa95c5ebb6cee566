// Package link holds what the network targets share: a connection that fails
// as a whole, once and with a cause, and a window of publishes in flight on it.
package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// Link is the life of one connection. When it fails its sockets are closed,
// which frees whatever a client library has blocked on them.
type Link struct {
	Timeout time.Duration // within which the peer must answer

	ctx  context.Context
	fail context.CancelCauseFunc
}

// New returns a link whose peer must answer within timeout.
func New(timeout time.Duration) *Link {
	ctx, fail := context.WithCancelCause(context.Background())
	return &Link{ctx: ctx, fail: fail, Timeout: timeout}
}

// Context returns a context that ends when the link fails.
func (l *Link) Context() context.Context { return l.ctx }

// Fail ends the link, unless it has ended already, and returns the first cause.
func (l *Link) Fail(cause error) error {
	l.fail(cause)
	return l.Err()
}

// Err returns why the link failed, or nil.
func (l *Link) Err() error { return context.Cause(l.ctx) }

// Dial opens a socket that lasts as long as the link. It gives up after half
// the timeout, which leaves time to try another server.
func (l *Link) Dial(network, address string) (net.Conn, error) {
	d := net.Dialer{Timeout: l.Timeout / 2}
	conn, err := d.DialContext(l.ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	return conn, nil
}

// ErrTimeout is in the chain of a failure that silence caused.
var ErrTimeout = errors.New("no answer")

// Watch fails a link when its caller gives up or its peer falls silent.
type Watch struct {
	link   *Link
	timer  *time.Timer
	detach func() bool
}

// Watch starts a watch, which lasts until its Stop.
func (l *Link) Watch(ctx context.Context) Watch {
	if ctx.Err() != nil {
		l.fail(ctx.Err())
	}
	return Watch{
		link:   l,
		timer:  time.AfterFunc(l.Timeout, func() { l.fail(fmt.Errorf("%w in %v", ErrTimeout, l.Timeout)) }),
		detach: context.AfterFunc(ctx, func() { l.fail(ctx.Err()) }),
	}
}

// Heard notes a sign of life from the peer, which gets the whole timeout again for the next.
func (w Watch) Heard() { w.timer.Reset(w.link.Timeout) }

// Stop ends the watch.
func (w Watch) Stop() {
	w.timer.Stop()
	w.detach()
}

// Pipeline publishes the messages from first up to end in order, with at most
// window of them unacknowledged. It stops at the first error, and returns the
// number of the first message that was not acknowledged.
func Pipeline[Ack any](w Watch, first, end, window int, publish func(i int) (Ack, error), wait func(Ack) error) (int, error) {
	ring := make([]Ack, min(window, end-first))
	for next := first; first < end; first++ {
		for ; next < end && next-first < len(ring); next++ {
			var err error
			if ring[next%len(ring)], err = publish(next); err != nil {
				return first, err
			}
			w.Heard() // on a slow line, filling the window can take longer than the timeout
		}
		if err := wait(ring[first%len(ring)]); err != nil {
			return first, err
		}
		w.Heard()
	}
	return end, nil
}

// CheckTimeout refuses a timeout that cannot work.
func CheckTimeout(timeout time.Duration) error {
	if timeout <= 0 {
		return fmt.Errorf("the timeout must be positive, not %v", timeout)
	}
	return nil
}

// CheckLimits refuses a timeout or a window that cannot work.
func CheckLimits(timeout time.Duration, window int) error {
	// MQTT has no more packet ids than this.
	const maxWindow = 1<<16 - 1
	if window < 1 || window > maxWindow {
		return fmt.Errorf("the publishes in flight must number from 1 to %d, not %d", maxWindow, window)
	}
	return CheckTimeout(timeout)
}
