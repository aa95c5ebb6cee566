package sink

import (
	"context"
	"errors"
)

// stepper runs the delivery loop of a Sink that has no worker, on the goroutines of its callers.
type stepper struct {
	*Sink
	turn chan struct{} // held by whoever runs the loop
}

// Step makes one attempt on the oldest batch of a sink made [WithoutWorker], and returns how many messages
// it delivered. It returns 0 and nil when the sink is empty. It waits neither for a batch to fill nor after a failure.
func (s *Sink) Step(ctx context.Context) (delivered int, err error) {
	if s.stepper == nil {
		return 0, errors.New("sink: Step needs a sink made WithoutWorker")
	}
	return s.stepper.step(ctx)
}

func (s *stepper) step(ctx context.Context) (delivered int, err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	s.mu.LockFirst()
	b, closed := s.head, !s.closing.IsZero()
	if b == s.open {
		s.seal()
	}
	s.mu.Unlock()
	switch {
	case closed:
		return 0, errClosed
	case b == nil:
		return 0, nil
	}
	s.taken = b
	delivered, _, err = s.loop.Attempt(ctx, &b.Pending)
	return delivered, err
}

// stepUntil steps until r is finished, or until further steps would not bring that closer.
func (s *stepper) stepUntil(ctx context.Context, r *result) {
	for !r.finished() && ctx.Err() == nil {
		before := s.loop.Successes.Load()
		if _, err := s.step(ctx); s.loop.Successes.Load() == before && !IsPermanent(err) {
			return
		}
	}
}

// work is the worker that Close starts. It waits for a Step that is under way.
func (s *stepper) work(ctx context.Context) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	s.Sink.work(ctx)
}
