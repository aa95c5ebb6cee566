// Package pace spaces out recorded events as they were spaced when they happened, or faster or slower.
//
// The first event is due at once. Every later one is due at a fixed offset from it, so that a late event does not make the rest late.
package pace

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"time"
)

// spinTime is the last part of a wait, which Wait spends reading the clock. A Go timer often fires a millisecond late.
const spinTime = 1200 * time.Microsecond

// Pacer is the schedule of one replay.
type Pacer struct {
	speed       float64
	first, last time.Time // recorded times
	started     time.Time // when first was due; zero before the first event
	offset      time.Duration
}

// New returns a Pacer that runs speed times as fast as the recording.
func New(speed float64) (*Pacer, error) {
	if !(speed > 0) {
		return nil, fmt.Errorf("a speed of %v: it must be above zero", speed)
	}
	return &Pacer{speed: speed}, nil
}

// Due returns when the next event is due, given its recorded time.
// An event that was recorded earlier than the one before it is due together with that one, and the schedule goes on from there.
func (p *Pacer) Due(recorded time.Time) time.Time {
	switch {
	case p.started.IsZero():
		p.first, p.started = recorded, time.Now()
	case recorded.Before(p.last):
		p.first, p.started = recorded, p.started.Add(p.offset)
	}
	p.last = recorded
	p.offset = time.Duration(min(float64(recorded.Sub(p.first))/p.speed, math.MaxInt64/2))
	return p.started.Add(p.offset)
}

// Wait returns at due, or with ctx's error if ctx ends first.
func Wait(ctx context.Context, due time.Time) error {
	if sleep := time.Until(due) - spinTime; sleep > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(sleep):
		}
	}
	for ctx.Err() == nil && time.Until(due) > 0 {
		runtime.Gosched()
	}
	return ctx.Err()
}
