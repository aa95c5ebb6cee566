package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/sink/internal/delivery"
)

// Listener is told of messages that will not reach the target, and why: those that
// a Sink gives up, and those that a Forwarder has put among its dead letters.
// Delivery waits while it runs. The batch is valid until it returns; its error is logged.
// A Close that runs out of time may call it while an earlier call is still under way.
type Listener func(b Batch, reason error) error

// Fallback returns a Listener that sends each batch to t, once, allowing it timeout.
// After a timeout, batches fail at once for as long again, and until that Send returns.
// So a hung t costs Close one timeout, however many batches are left.
func Fallback(t Target, timeout time.Duration) Listener {
	var hung atomic.Int32
	var failUntil time.Time
	turn := make(chan struct{}, 1)
	return func(b Batch, _ error) error {
		turn <- struct{}{}
		defer func() { <-turn }()
		if hung.Load() > 0 || time.Now().Before(failUntil) {
			return errors.New("fallback: an earlier batch timed out")
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()

		b = b.clone() // a hung Send outlives this call
		var err error
		done := make(chan struct{})
		hung.Add(1)
		go func() {
			defer close(done)
			defer hung.Add(-1)
			err = delivery.Guard("target", func() error { return t.Send(ctx, b) })
		}()
		returned := delivery.Await(ctx, done, func() {})
		if ctx.Err() != nil && (!returned || err != nil) {
			failUntil = time.Now().Add(timeout)
		}
		if !returned {
			return fmt.Errorf("fallback: %w", ctx.Err())
		}
		if err != nil {
			return fmt.Errorf("fallback: %w", err)
		}
		return nil
	}
}

func (b Batch) clone() Batch {
	b.Messages = slices.Clone(b.Messages)
	for i := range b.Messages {
		b.Messages[i].Data = slices.Clone(b.Messages[i].Data)
	}
	return b
}
