package appender

import (
	"sync/atomic"
	"testing"
	"time"
)

// SetSystemClock has retention see the system's clock off by the returned number of nanoseconds, until the test ends.
func SetSystemClock(t *testing.T) *atomic.Int64 {
	var offset atomic.Int64
	old := systemClock
	t.Cleanup(func() { systemClock = old })
	systemClock = func() time.Time { return old().Add(time.Duration(offset.Load())) }
	return &offset
}
