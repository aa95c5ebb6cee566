// Package backoff says how long to wait after failures in a row.
package backoff

import (
	"math/rand/v2"
	"time"
)

// Waits is First after one failure, and Floor×2^(f-1) after f of them, up to Ceiling.
type Waits struct {
	First, Floor, Ceiling time.Duration
	Jitter                bool // up to a fifth either way, without passing the ceiling
}

// After returns the wait after that many failures.
func (w Waits) After(failures int) time.Duration {
	wait := w.First
	if doublings := failures - 1; doublings > 0 {
		wait = w.Ceiling
		if w.Floor <= w.Ceiling>>doublings {
			wait = w.Floor << doublings
		}
	}
	if w.Jitter {
		below, above := wait/5, min(wait/5, w.Ceiling-wait)
		wait += rand.N(below+above+1) - below
	}
	return wait
}
