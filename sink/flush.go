package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

// outcome is the result of something that several callers may wait for.
type outcome struct {
	done    chan struct{}
	err     error
	callers int64
}

// join counts a caller in *o, which it makes if need be, and returns it.
func join(o **outcome) *outcome {
	if *o == nil {
		*o = &outcome{done: make(chan struct{})}
	}
	(*o).callers++
	return *o
}

func (o *outcome) finish(err error) {
	if o != nil {
		o.err = err
		close(o.done)
	}
}

func (o *outcome) finished() bool {
	select {
	case <-o.done:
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
	s.gate.lock()
	if !s.closing.IsZero() {
		s.gate.unlock()
		return errClosed
	}
	if s.queue != nil {
		s.queue.group.flushing.Add(1)
	}
	var o *outcome
	switch {
	case s.tail != nil:
		o = join(&s.tail.flushed)
		s.flushing = true
		s.rouse()
		if s.failure != nil {
			s.wakeWorker()
		}
	case s.queue != nil:
		s.queue.group.add(join(&o))
	}
	s.gate.unlock()
	if o == nil {
		return s.withLoss(nil)
	}
	return s.withLoss(s.wait(ctx, o))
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
	if s.report.logging.Load() && s.report.divert(msg) {
		return len(p), nil
	}
	s.gate.lock()
	if err := s.accept(context.Background(), msg); err != nil {
		s.gate.unlock()
		return 0, err
	}
	if !s.writeWaits {
		s.gate.unlock()
		return len(p), nil
	}
	if err := s.failure; err != nil && !s.stepped {
		s.gate.unlock()
		return len(p), err
	}
	o := join(&s.tail.written)
	s.rouse()
	s.gate.unlock()
	return len(p), s.wait(context.Background(), o)
}

// wait waits for o. Without a worker it does the delivering itself.
func (s *Sink) wait(ctx context.Context, o *outcome) error {
	for s.stepped && !o.finished() && ctx.Err() == nil {
		if n, err := s.Step(ctx); n == 0 && !IsPermanent(err) {
			break // what happens to o is settled, or is up to Close
		}
	}
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Step makes one attempt on the oldest batch of a sink made [WithoutWorker], and returns how many messages
// it delivered. It returns 0 and nil when the sink is empty. It waits neither for a batch to fill nor after a failure.
func (s *Sink) Step(ctx context.Context) (delivered int, err error) {
	if !s.stepped {
		return 0, errors.New("sink: Step needs a sink made WithoutWorker")
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	s.gate.lockFirst()
	b, closed := s.head, !s.closing.IsZero()
	if b == s.open {
		s.seal()
	}
	s.gate.unlock()
	switch {
	case closed:
		return 0, errClosed
	case b == nil:
		return 0, nil
	}
	delivered, _, err = s.loop.attempt(ctx, &b.parcel)
	return delivered, err
}
