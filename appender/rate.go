package appender

import "time"

// rate measures how much is appended, and how often it is flushed, in periods of about a second.
type rate struct {
	began         time.Time
	atStart       counts // the totals when the current period began
	current, last counts // last is scaled to one second
}

type counts struct{ bytes, flushes int }

func (r *rate) restart(bytes, flushes int) {
	r.began, r.atStart, r.current = time.Now(), counts{bytes, flushes}, counts{}
}

// update takes the present totals, and reports whether a period has just ended.
func (r *rate) update(bytes, flushes int) bool {
	r.current = counts{bytes - r.atStart.bytes, flushes - r.atStart.flushes}
	elapsed := time.Since(r.began).Seconds()
	if elapsed < 1 {
		return false
	}
	r.last = counts{int(float64(r.current.bytes) / elapsed), int(float64(r.current.flushes)/elapsed + 0.5)}
	r.restart(bytes, flushes)
	return true
}

// recentBytes returns how much was appended in the last period, or in the current one if that is more.
func (r *rate) recentBytes() int { return max(r.last.bytes, r.current.bytes) }

// bytesPerSecond returns the rate of the last period, or of the current one if that is higher.
func (r *rate) bytesPerSecond() int {
	if r.current.bytes < busyRate { // too little to judge by
		return r.last.bytes
	}
	return max(r.last.bytes, int(float64(r.current.bytes)/max(time.Since(r.began).Seconds(), 1e-6)))
}
