package appender

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheWallClockTrustsOnlyAnOffsetThatHolds(t *testing.T) {
	var w wallClock
	var since time.Duration
	samples := func(n int, gap time.Duration, offset int64) {
		for range n {
			since += gap
			w.sample(offset+int64(since), since)
		}
	}
	const unix = int64(1_800_000_000 * time.Second)
	samples(offsetSamples-2, time.Microsecond, unix-30)
	samples(1, time.Microsecond, unix-20)
	assert.Zero(t, w.validUntil)
	samples(1, time.Microsecond, unix-500)
	assert.Equal(t, since+offsetLife, w.validUntil)
	assert.Equal(t, unix-20, w.offset, "the highest sample")

	samples(1, offsetLife, unix-int64(time.Hour))
	assert.Zero(t, w.validUntil, "the time was set, or the call was interrupted")
	samples(offsetSamples, time.Microsecond, unix-int64(time.Hour))
	assert.Equal(t, unix-int64(time.Hour), w.offset)
	assert.NotZero(t, w.validUntil)

	samples(1, time.Second, unix-int64(time.Hour))
	assert.Zero(t, w.validUntil, "rare readings would only pay for a second look")
}
