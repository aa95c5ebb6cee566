package sink

import (
	"cmp"
	"time"
)

// ForwarderStats holds a Forwarder's state, and its counters since it was made.
type ForwarderStats struct {
	Lag       uint64        // messages in the queue that are yet to be delivered
	OldestAge time.Duration // how long ago the oldest of those was appended
	Stall     Stall
	Err       error // the cause of the present outage or hold, or nil

	Sent         uint64 // messages that the target acknowledged
	Resent       uint64 // those of them that went as resent
	Retried      uint64 // messages in attempts that followed a failure, counted each time
	DeadLettered uint64
	Skipped      uint64 // messages that were deleted or lost before they could be read
	Failures     uint64 // attempts that failed
}

// Stats returns the state and the counters. It looks at the queue, and never waits for the target.
func (f *Forwarder) Stats() ForwarderStats {
	st, lowest := f.snapshot()
	if st.Lag > 0 {
		st.OldestAge = f.probeAge(lowest)
	}
	return st
}

func (f *Forwarder) snapshot() (st ForwarderStats, lowest uint64) {
	end, _ := f.probeEnd() // the loop reports what is wrong with the queue
	f.mu.Lock()
	defer f.mu.Unlock()
	st = f.stats
	st.Err = cmp.Or(f.errs[:]...)
	for _, err := range []error{f.liveErr, f.errs[resendWay]} {
		if IsHold(err) {
			st.Err = err
		}
	}
	st.Failures, st.Lag = f.loop.failures.Load(), f.progress.lag(end)
	st.Stall = f.meter.verdict(time.Now(), st.Lag)
	return st, f.progress.Lowest()
}

// Stall returns the verdict on the messages that are yet to be delivered.
func (f *Forwarder) Stall() Stall {
	st, _ := f.snapshot()
	return st.Stall
}

// probeEnd returns the index at which the queue ends or, with an error, at which it last did.
func (f *Forwarder) probeEnd() (uint64, error) {
	f.probeMu.Lock()
	defer f.probeMu.Unlock()
	err := f.probe.MoveToEnd()
	if err == nil {
		f.end = f.probe.NextIndex()
	}
	return f.end, err
}

// probeAge returns the age of the first message at or after index that the queue still has.
func (f *Forwarder) probeAge(index uint64) time.Duration {
	f.probeMu.Lock()
	defer f.probeMu.Unlock()
	if f.probe.MoveTo(index) == nil {
		for m, err := range f.probe.All() {
			if err == nil {
				return max(time.Since(m.Time()), 0)
			}
		}
	}
	return 0
}
