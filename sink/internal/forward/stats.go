package forward

import (
	"cmp"
	"errors"
	"time"

	"github.com/chronq/chronq/sink/internal/delivery"
)

// Stats holds the fields of sink.ForwarderStats that need no further look at the queue.
type Stats struct {
	Stall  delivery.Stall
	Err    error
	Lowest uint64 // the first index that is not done

	Sent, Resent, Retried, DeadLettered, Skipped, Failures uint64
}

// Stats returns the state and the counters. It never waits for the target.
func (f *Forwarder) Stats() Stats {
	end, _ := f.probeEnd() // the loop reports what is wrong with the queue
	f.mu.Lock()
	defer f.mu.Unlock()
	st := f.stats
	st.Err = cmp.Or(f.errs[:]...)
	for _, err := range []error{f.liveErr, f.errs[resendRoute]} {
		if errors.Is(err, delivery.Hold) {
			st.Err = err
		}
	}
	st.Err = cmp.Or(f.queueErr, st.Err)
	st.Failures, st.Lowest = f.loop.Failures.Load(), f.position.Lowest()
	st.Stall = f.meter.Verdict(time.Now(), f.position.Lag(end))
	return st
}

// Stall returns the verdict on the messages that are yet to be delivered.
func (f *Forwarder) Stall() delivery.Stall { return f.Stats().Stall }

// probeEnd returns the index at which the queue ends or, with an error, at which it last ended.
func (f *Forwarder) probeEnd() (uint64, error) {
	f.probeMu.Lock()
	defer f.probeMu.Unlock()
	err := f.probe.MoveToEnd()
	if err == nil {
		f.end = f.probe.NextIndex()
	}
	return f.end, err
}

// Age returns the age of the first message at or after index that the queue still has.
func (f *Forwarder) Age(index uint64) time.Duration {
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
