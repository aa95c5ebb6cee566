package delivery

import (
	"context"
	"time"
)

// Forever is a wait without end.
const Forever = time.Duration(1<<63 - 1)

// Sleep waits for d, and reports whether all of it passed without a wake-up or the end of ctx.
func Sleep(ctx context.Context, wake <-chan struct{}, d time.Duration) bool {
	var timeout <-chan time.Time
	if d != Forever {
		timer := time.NewTimer(d)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-timeout:
		return true
	case <-wake:
	case <-ctx.Done():
	}
	return false
}

// Grace is how long a cancelled goroutine has to return before it is left behind as hung.
const Grace = 50 * time.Millisecond

// Await waits for done until ctx ends. Then it calls cancel and waits a moment more.
// It reports whether done was closed.
func Await(ctx context.Context, done <-chan struct{}, cancel func()) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		cancel()
		return !Sleep(context.Background(), done, Grace)
	}
}

// Signal leaves a wake-up in c, which has room for one.
func Signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
