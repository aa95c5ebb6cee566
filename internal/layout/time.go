package layout

import "time"

const (
	// MaxTime is the latest time that a frame can have, in the year 2261. The earliest is -MaxTime, in 1678.
	MaxTime = 9_200_000_000 * int64(time.Second)

	nanosPerMilli = int64(time.Millisecond)
)

// Nanos returns t in Unix nanoseconds, or the nearest time that a frame can have.
func Nanos(t time.Time) int64 {
	const limit = MaxTime / int64(time.Second)
	if seconds := t.Unix(); seconds >= limit {
		return MaxTime
	} else if seconds < -limit {
		return -MaxTime
	}
	return t.UnixNano()
}

// SplitTime returns the Unix millisecond of a time, and the nanoseconds past it.
func SplitTime(nanos int64) (millis, rest int64) {
	millis, rest = nanos/nanosPerMilli, nanos%nanosPerMilli
	if rest < 0 {
		return millis - 1, rest + nanosPerMilli
	}
	return millis, rest
}
