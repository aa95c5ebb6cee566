package sink

import (
	"time"

	"github.com/chronq/chronq/sink/internal/backoff"
)

// batchesBeforeBacklog is the number of batches given up in a row at which the backlog goes too.
const batchesBeforeBacklog = 10

// giveUp says how much is given up after a failure.
type giveUp int

const (
	giveUpNothing giveUp = iota
	giveUpBatch
	giveUpBacklog
)

// schedule decides how long to wait after a failure, and when to give up. It reads no clock.
type schedule struct {
	waits     backoff.Waits
	retryTime time.Duration

	failures     int // in a row
	givenUp      int // batches in a row
	failingSince time.Time
}

// retry is the schedule's answer to one failure.
type retry struct {
	failedAt time.Time
	wait     time.Duration
	least    time.Duration // how far a caller in a hurry may shorten wait
	giveUp   giveUp
}

func (s *schedule) reset() { s.failures, s.givenUp = 0, 0 }

// fail records a failure at now, after which the target asked for a pause of retryAfter.
func (s *schedule) fail(now time.Time, retryAfter time.Duration) retry {
	if s.failures == 0 {
		s.failingSince = now
	}
	s.failures++
	r := retry{failedAt: now, least: max(s.waits.First, retryAfter)}
	r.wait = max(s.waits.After(s.failures), r.least)
	if s.retryTime != forever && r.wait >= s.retryTime-now.Sub(s.failingSince) {
		r.giveUp = giveUpBatch
		if s.givenUp++; s.givenUp%batchesBeforeBacklog == 0 {
			r.giveUp = giveUpBacklog
		}
	}
	return r
}
