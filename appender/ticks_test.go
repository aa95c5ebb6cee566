package appender

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The limits of a burst are in ticks. They keep their promise only if a tick is no longer than a nanosecond.
func TestTicksAreAtLeastAsFastAsTheirPortableTwin(t *testing.T) {
	start := ticks()
	portableStart := portableTicks()
	time.Sleep(5 * time.Millisecond)
	nanos := portableTicks() - portableStart
	assert.GreaterOrEqual(t, ticks()-start, nanos)
	assert.GreaterOrEqual(t, nanos, uint64(5*time.Millisecond))
}
