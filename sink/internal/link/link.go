// Package link holds what the network targets share. A [Link] stands for one connection and keeps the
// first cause of its failure. A [Watch] makes it fail when the server is silent for too long, and
// [Pipeline] keeps a window of publishes in flight on it.
package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// Link tracks whether one connection has failed. A failure closes its sockets,
// which ends any call of a client library that is blocked on them.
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

// ErrTimeout is wrapped by the error of a link whose peer did not answer in time.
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

// Heard restarts the timeout. Call it whenever the connection makes progress.
func (w Watch) Heard() { w.timer.Reset(w.link.Timeout) }

// Stop ends the watch.
func (w Watch) Stop() {
	w.timer.Stop()
	w.detach()
}

// Pipeline publishes count messages in order, with at most window of them unacknowledged.
// It stops at the first error, and returns how many messages were acknowledged before that one.
// wait must return when the link fails.
func Pipeline[Ack any](w Watch, count, window int, publish func(i int) (Ack, error), wait func(Ack) error) (int, error) {
	ring := make([]Ack, min(window, count))
	var publishErr error
	for acked, sent := 0, 0; acked < count; acked++ {
		for publishErr == nil && sent < count && sent-acked < len(ring) {
			if ring[sent%len(ring)], publishErr = publish(sent); publishErr == nil {
				sent++
				w.Heard() // on a slow network, filling the window can take longer than the timeout
			}
		}
		// After a publish fails, the acknowledgements of those before it still count.
		if acked == sent {
			return acked, publishErr
		}
		if err := wait(ring[acked%len(ring)]); err != nil {
			return acked, err
		}
		w.Heard()
	}
	return count, nil
}

// Receive waits for a value from c, and reports false if the link fails first.
// A value that came before the failure is returned.
func Receive[T any](l *Link, c <-chan T) (value T, ok bool) {
	select {
	case value = <-c:
		return value, true
	case <-l.ctx.Done():
	}
	select {
	case value = <-c:
		return value, true
	default:
		return value, false
	}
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
