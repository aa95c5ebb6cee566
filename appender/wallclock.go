package appender

import (
	"time"

	"github.com/chronq/chronq/internal/layout"
)

const (
	// An offset is used once this many samples in a row lie within offsetTolerance of it, and is checked again after offsetLife.
	offsetSamples   = 16
	offsetTolerance = int64(time.Microsecond)
	offsetLife      = time.Millisecond
)

// wallClock reads the time of day in 25 ns where time.Now takes 46, because time.Now also reads the monotonic clock.
//
// The two clocks run at the same rate, and differ by an offset that changes only when somebody sets the time. So while
// readings are frequent, it reads the monotonic clock alone and adds that offset. It sees a new setting within offsetLife.
type wallClock struct {
	origin     time.Time
	offset     int64         // Unix nanoseconds at origin
	samples    int           // how many in a row have agreed with it
	sampled    time.Duration // when the last was taken, since origin
	validUntil time.Duration // or 0
}

func (w *wallClock) read() int64 {
	if w.validUntil > 0 {
		if since := time.Since(w.origin); since < w.validUntil {
			return w.offset + int64(since)
		}
	}
	now := time.Now()
	nanos := layout.Nanos(now)
	w.sample(nanos, now.Sub(w.origin))
	return nanos
}

// sample takes the two readings of one call of time.Now. That reads the monotonic clock second,
// so a sample of the offset can only be too low, and the highest of those that agree is the best.
func (w *wallClock) sample(nanos int64, since time.Duration) {
	offset := nanos - int64(since)
	if offset > w.offset+offsetTolerance || offset < w.offset-offsetTolerance {
		w.offset, w.samples = offset, 0
	}
	w.offset, w.samples, w.validUntil = max(w.offset, offset), min(w.samples+1, offsetSamples), 0
	if w.samples == offsetSamples && since-w.sampled < 2*offsetLife {
		w.validUntil = since + offsetLife
	}
	w.sampled = since
}
