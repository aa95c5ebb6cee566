package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/chronq/chronq/sink/internal/delivery"
)

// result is the outcome of a delivery or a flush, which several callers may wait for.
type result struct {
	done    chan struct{}
	err     error
	callers int
}

// join counts a caller in *r, which it makes if need be, and returns it.
func join(r **result) *result {
	if *r == nil {
		*r = &result{done: make(chan struct{})}
	}
	(*r).callers++
	return *r
}

func (r *result) finish(err error) {
	if r != nil {
		r.err = err
		close(r.done)
	}
}

func (r *result) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Flush waits until all that was accepted before it is delivered, an attempt fails, or ctx ends.
// Into a queue, delivered here means durable, and callers at the same time share one sync.
//
// After a failed attempt the sink still holds the messages and goes on retrying, unless it gave them up.
// Once messages are given up, the next Flush to return says so, whoever emitted them.
// During an outage Flush brings the next attempt forward, to the first retry wait after the last.
func (s *Sink) Flush(ctx context.Context) error {
	s.mu.Lock()
	if !s.closing.IsZero() {
		s.mu.Unlock()
		return errClosed
	}
	var r *result
	if s.tail == nil {
		s.output.flush(join(&r))
	} else {
		r = join(&s.tail.flushed)
		s.flushing = true
		s.wakeIfAsleep()
		if s.failure != nil {
			delivery.Signal(s.wake) // it may retry sooner now
		}
	}
	s.mu.Unlock()
	return s.withLoss(s.wait(ctx, r))
}

// withLoss adds to err that messages were given up, if no caller has been told yet.
func (s *Sink) withLoss(err error) error {
	if s.lost.Load() == nil {
		return err
	}
	reason := s.lost.Swap(nil)
	if reason == nil {
		return err
	}
	lost := fmt.Errorf("sink: messages were given up: %w", *reason)
	if errors.Is(err, *reason) {
		return lost
	}
	return errors.Join(err, lost)
}

// Write makes the sink an io.Writer for a logger. Each call is one message: p, less a last LF or CRLF.
//
// Into a queue, Write waits until the message is in it, so that a line logged just before a crash or os.Exit
// is kept; see [WithBufferedWrites]. During an outage it does not wait: it returns len(p) and the failure, and
// the sink holds the message. Into a Target, Write only accepts the message. Like Emit, it waits for room.
func (s *Sink) Write(p []byte) (int, error) {
	msg, cut := bytes.CutSuffix(p, []byte("\n"))
	if cut {
		msg = bytes.TrimSuffix(msg, []byte("\r"))
	}
	if s.report.DivertOwnLine(msg) {
		return len(p), nil
	}
	s.mu.Lock()
	if err := s.accept(context.Background(), msg); err != nil {
		s.mu.Unlock()
		return 0, err
	}
	if !s.writeWaits {
		s.mu.Unlock()
		return len(p), nil
	}
	if err := s.failure; err != nil && s.stepper == nil {
		s.mu.Unlock()
		return len(p), err
	}
	r := join(&s.tail.written)
	s.wakeIfAsleep()
	s.mu.Unlock()
	return len(p), s.wait(context.Background(), r)
}

// wait returns the error of r, or that of ctx if it ends first.
func (s *Sink) wait(ctx context.Context, r *result) error {
	if s.stepper != nil {
		s.stepper.stepUntil(ctx, r)
	}
	select {
	case <-r.done:
	case <-ctx.Done():
		if !r.finished() {
			return ctx.Err()
		}
	}
	return r.err
}
