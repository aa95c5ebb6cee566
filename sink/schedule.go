package sink

import (
	"math/rand/v2"
	"time"
)

const (
	forever = time.Duration(1<<63 - 1)

	// batchesBeforeBacklog is the number of batches given up in a row at which the backlog goes too.
	batchesBeforeBacklog = 10
)

// giveUp says how much is given up after a failure.
type giveUp int

const (
	giveUpNothing giveUp = iota
	giveUpBatch
	giveUpBacklog
)

// schedule decides how long to wait after a failure, and when to give up. It reads no clock.
type schedule struct {
	first, floor, ceiling time.Duration
	retryTime             time.Duration
	jitter                bool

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
	r := retry{failedAt: now, least: max(s.first, retryAfter)}
	r.wait = max(s.backoff(), r.least)
	if s.retryTime != forever && r.wait >= s.retryTime-now.Sub(s.failingSince) {
		r.giveUp = giveUpBatch
		if s.givenUp++; s.givenUp%batchesBeforeBacklog == 0 {
			r.giveUp = giveUpBacklog
		}
	}
	return r
}

func (s *schedule) backoff() time.Duration {
	wait := s.first
	if doublings := s.failures - 1; doublings > 0 {
		wait = s.ceiling
		if s.floor <= s.ceiling>>doublings {
			wait = s.floor << doublings
		}
	}
	if s.jitter {
		// Up to a fifth either way, without passing the ceiling.
		below, above := wait/5, min(wait/5, s.ceiling-wait)
		wait += rand.N(below+above+1) - below
	}
	return wait
}
