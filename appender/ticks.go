package appender

import "time"

// ticksOrigin lies in the past, so that no count of ticks is near zero.
var ticksOrigin = time.Now().Add(-time.Second)

// portableTicks counts nanoseconds on the monotonic clock, which is cheaper to read than the time of day.
func portableTicks() uint64 { return uint64(time.Since(ticksOrigin)) }
