// Package roll is chronq's policy on files: when a segment ends, what it is
// called and when it may be deleted. It does no I/O and reads no clock.
package roll

import (
	"fmt"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// The usual cycles, in UTC. Weeks start on Monday.
var (
	Hourly = Every(time.Hour)
	Daily  = Every(day)
	Weekly = Every(week)
)

// A Cycle cuts time into periods by the wall clock of a zone. No segment holds messages of two periods.
type Cycle struct {
	length time.Duration
	offset time.Duration
	zone   *time.Location
}

// Every returns a cycle of the given length, in UTC: whole seconds, from a second to a week.
// Periods are counted from midnight on Monday, 5 January 1970, so a length that divides a day starts at every midnight.
func Every(length time.Duration) Cycle { return Cycle{length: length, zone: time.UTC} }

// In returns the cycle by the wall clock of zone. A daily period then lasts
// 23 or 25 hours when daylight saving starts or ends.
func (c Cycle) In(zone *time.Location) Cycle {
	c.zone = zone
	return c
}

// Offset returns the cycle with each period starting d later:
// Daily.In(newYork).Offset(17*time.Hour) rolls at 17:00 there.
func (c Cycle) Offset(d time.Duration) Cycle {
	c.offset = d
	return c
}

// Validate says why the cycle cannot be used, if it cannot.
func (c Cycle) Validate() error {
	switch {
	case c.length < time.Second || c.length > week || c.length%time.Second != 0:
		return fmt.Errorf("cycle of %v: it must be whole seconds, from a second to a week", c.length)
	case c.offset.Abs() >= c.length || c.offset%time.Second != 0:
		return fmt.Errorf("cycle offset of %v: it must be whole seconds, and shorter than the cycle of %v", c.offset, c.length)
	case c.zone == nil:
		return fmt.Errorf("cycle of %v has a nil zone", c.length)
	}
	return nil
}

// Period returns the period that holds t, so that start <= t < end, in the cycle's zone. The cycle must be valid.
//
// When the clock jumps over the start of a period, the period starts at the jump. When the clock goes back,
// periods of up to an hour repeat with it, and a longer one goes on until its end comes for the first time.
func (c Cycle) Period(t time.Time) (start, end time.Time) {
	t = t.In(c.zone)
	for start = c.floor(t); !c.startsAt(start); {
		start = c.floor(start.Add(-time.Second))
	}
	for end = c.above(t); !c.startsAt(end); {
		end = c.above(end)
	}
	return start, end
}

// floor returns the last instant up to t at which the wall clock showed a period's start or the zone's offset changed.
func (c Cycle) floor(t time.Time) time.Time {
	_, into := c.locate(t)
	at := time.Unix(t.Unix()-into, 0).In(c.zone)
	if change, _ := t.ZoneBounds(); !change.IsZero() && change.After(at) {
		return change
	}
	return at
}

// above returns the first such instant after t.
func (c Cycle) above(t time.Time) time.Time {
	_, into := c.locate(t)
	at := time.Unix(t.Unix()-into, 0).Add(c.length).In(c.zone)
	if _, change := t.ZoneBounds(); change.After(t) && change.Before(at) {
		return change
	}
	return at
}

// startsAt reports whether a period starts at t.
func (c Cycle) startsAt(t time.Time) bool {
	period, into := c.locate(t)
	before, _ := c.locate(t.Add(-time.Second))
	if c.length <= time.Hour {
		return period != before || into == 0
	}
	// A clock that was just set back may have shown this period already.
	if change, _ := t.ZoneBounds(); !change.IsZero() {
		shown, _ := c.locate(change.Add(-time.Second))
		before = max(before, shown)
	}
	return period > before
}

// locate returns the number of the period that t's wall clock shows, and the seconds into it.
func (c Cycle) locate(t time.Time) (period, into int64) {
	const firstMonday = 4 * 24 * 60 * 60
	_, east := t.Zone()
	length := int64(c.length / time.Second)
	wall := t.Unix() + int64(east) - int64(c.offset/time.Second) - firstMonday
	into = (wall%length + length) % length
	return (wall - into) / length, into
}
