package sink

import (
	"context"
	"slices"
)

// noWait is the context of a caller that does not wait for room.
var noWait context.Context = noWaitContext{context.Background()}

type noWaitContext struct{ context.Context }

func (s *Sink) hasRoom(need int) bool { return need <= s.memoryLimit-s.held || s.held == 0 }

// waiter is a producer in line for room. The line keeps small messages from starving a large one.
type waiter struct {
	need    int
	granted bool // its need is counted in held
	ready   chan struct{}
}

func (s *Sink) waitForRoom(ctx context.Context, need int) error {
	// It cannot fill up, so it need not wait out the buffering time. But behind
	// another, sealing would gain nothing and strand its buffer's spare capacity.
	if s.open == s.head {
		s.seal()
	} else if s.open != nil {
		s.open.quick = 0
	}
	if ctx == noWait {
		s.fullCount.Add(1)
		return ErrFull
	}
	w := &waiter{need: need, ready: make(chan struct{})}
	s.waiters = append(s.waiters, w)
	s.gate.unlock()
	select {
	case <-w.ready:
	case <-ctx.Done():
	}
	s.gate.lock()

	if w.granted {
		s.held -= need // accept counts what it really takes
	}
	switch {
	case !s.closing.IsZero():
		return errClosed
	case !w.granted:
		s.waiters = slices.DeleteFunc(s.waiters, func(other *waiter) bool { return other == w })
		s.grantRoom()
		return ctx.Err()
	}
	return nil
}

// grantRoom hands free room to the waiters at the front of the line.
func (s *Sink) grantRoom() {
	for len(s.waiters) > 0 && s.hasRoom(s.waiters[0].need) {
		w := s.waiters[0]
		s.waiters = s.waiters[1:]
		s.held += w.need
		w.granted = true
		close(w.ready)
	}
}

func (s *Sink) turnAwayWaiters() {
	for _, w := range s.waiters {
		close(w.ready)
	}
	s.waiters = nil
}
