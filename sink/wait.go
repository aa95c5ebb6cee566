package sink

import (
	"context"
	"time"
)

const forever = time.Duration(1<<63 - 1)

// sleep waits for d, and reports whether all of it passed without a wake-up or the end of ctx.
func sleep(ctx context.Context, wake <-chan struct{}, d time.Duration) bool {
	var timeout <-chan time.Time
	if d != forever {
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

// grace is how long a cancelled goroutine has to return before it is left behind as hung.
const grace = 50 * time.Millisecond

// await waits for done until ctx ends. Then it calls cancel and waits a moment more.
// It reports whether done was closed.
func await(ctx context.Context, done <-chan struct{}, cancel func()) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		cancel()
		return !sleep(context.Background(), done, grace)
	}
}
