package delivery

import (
	"time"

	"github.com/chronq/chronq/sink/internal/backoff"
)

// batchesBeforeBacklog is how many batches are given up in a row before the whole backlog is.
const batchesBeforeBacklog = 10

// GiveUp says how much a Sink gives up after a failure.
type GiveUp int

// The amounts to give up.
const (
	GiveUpNothing GiveUp = iota
	GiveUpBatch
	GiveUpBacklog
)

// Schedule decides how long to wait after a failure, and when to give up. It reads no clock.
type Schedule struct {
	Waits     backoff.Waits
	RetryTime time.Duration // how long an outage may last before batches are given up

	failures     int // in a row
	givenUp      int // batches in a row
	failingSince time.Time
}

// DefaultSchedule returns the schedule that applies without options.
func DefaultSchedule() Schedule {
	return Schedule{
		Waits:     backoff.Waits{First: 200 * time.Millisecond, Floor: 500 * time.Millisecond, Ceiling: 30 * time.Second, Jitter: true},
		RetryTime: Forever,
	}
}

// Retry is the schedule's answer to one failure.
type Retry struct {
	FailedAt time.Time
	Wait     time.Duration
	MinWait  time.Duration // Flush and Close may shorten Wait to this
	GiveUp   GiveUp
}

func (s *Schedule) reset() { s.failures, s.givenUp = 0, 0 }

// fail records a failure at now, after which the target asked for a pause of retryAfter.
func (s *Schedule) fail(now time.Time, retryAfter time.Duration) Retry {
	if s.failures == 0 {
		s.failingSince = now
	}
	s.failures++
	r := Retry{FailedAt: now, MinWait: max(s.Waits.First, retryAfter)}
	r.Wait = max(s.Waits.After(s.failures), r.MinWait)
	if s.RetryTime != Forever && r.Wait >= s.RetryTime-now.Sub(s.failingSince) {
		r.GiveUp = GiveUpBatch
		s.givenUp++
		if s.givenUp%batchesBeforeBacklog == 0 {
			r.GiveUp = GiveUpBacklog
		}
	}
	return r
}
