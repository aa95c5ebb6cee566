package appender

import (
	"time"

	"github.com/chronq/chronq/internal/layout"
)

// Reading the clock takes longer than the rest of an append. So appends that follow each other closely share one
// reading, and a cheaper counter tells whether they do. These limits are in its ticks, of which there is at least one in a nanosecond.
const (
	burstGap   = 900    // an append that comes sooner than this after the one before is in a burst
	readingAge = 20_000 // a burst uses one reading for no longer than this
)

// clock gives appends their times. The appender's lock guards it.
type clock struct {
	gap        uint64           // burstGap, or 0 if every append reads the clock
	lastAppend uint64           // in ticks
	lastRead   uint64           // in ticks
	injected   func() time.Time // from WithClock, or nil
	wall       wallClock
}

func newClock(o *options) clock {
	c := clock{injected: o.now, wall: wallClock{origin: time.Now()}}
	if o.now == nil && !o.exactTime {
		c.gap = burstGap
	}
	return c
}

// inBurst reports whether this append may have the time of the one before. Each append calls it once.
// If it returns false, the caller must call read.
func (c *clock) inBurst() bool {
	if c.gap == 0 {
		return false
	}
	now, last := ticks(), c.lastAppend
	c.lastAppend = now
	return now-last < c.gap && now-c.lastRead < readingAge
}

// read returns the time in Unix nanoseconds.
func (c *clock) read() int64 {
	c.lastRead = c.lastAppend
	if c.injected != nil {
		return layout.Nanos(c.injected())
	}
	return c.wall.read()
}

// forget makes the next append read the clock.
func (c *clock) forget() { c.lastAppend = 0 }

// now returns the time for work in the background. Unlike the other methods, it needs no lock.
func (c *clock) now() time.Time {
	if c.injected != nil {
		return c.injected()
	}
	return time.Now()
}
