package appender

import (
	"slices"
	"time"
)

// systemClock is the clock that an administrator or NTP can set. Tests replace it, since they may not set the real one.
var systemClock = func() time.Time { return time.Now().Round(0) }

// ages tells how old segments are, in a way that no jump of the system's clock can make too old.
// A clock from WithClock is trusted, so with one the messages' times alone count.
type ages struct {
	injected   func() time.Time
	opened     time.Time // for the monotonic clock
	openedWall time.Time // what the system's clock showed then

	// sightings says when each segment was first seen to be the one being written, oldest first.
	// By then, all segments before it had got their last message.
	sightings []sighting
	firstOwn  uint64 // the number of the first segment that this appender wrote to, or 0
}

type sighting struct {
	number uint64
	at     time.Time
}

func (g *ages) start(injected func() time.Time) {
	g.injected, g.opened, g.openedWall = injected, time.Now(), systemClock()
}

// now returns the time, but no later than it would be if nobody had set the clock since Open.
func (g *ages) now() time.Time {
	if g.injected != nil {
		return g.injected()
	}
	wall, steady := systemClock(), g.openedWall.Add(time.Since(g.opened))
	if wall.After(steady) {
		return steady
	}
	return wall
}

// saw notes which segment is being written, and returns how long ago it was first seen so.
func (g *ages) saw(number uint64) time.Duration {
	if g.firstOwn == 0 {
		g.firstOwn = number
	}
	if n := len(g.sightings); n == 0 || g.sightings[n-1].number < number {
		g.sightings = append(g.sightings, sighting{number, time.Now()})
	}
	return time.Since(g.sightings[len(g.sightings)-1].at)
}

// forget drops the sightings that say nothing about the segments from oldest on.
func (g *ages) forget(oldest uint64) {
	g.sightings = slices.DeleteFunc(g.sightings, func(s sighting) bool { return s.number < oldest })
}

// of returns the age of a segment, given the age that its times suggest.
func (g *ages) of(number uint64, byTimes time.Duration) time.Duration {
	if g.injected != nil || g.firstOwn == 0 {
		return byTimes
	}
	var finishedFor time.Duration
	if i := slices.IndexFunc(g.sightings, func(s sighting) bool { return s.number > number }); i >= 0 {
		finishedFor = time.Since(g.sightings[i].at)
	}
	if number >= g.firstOwn { // the clock may have been wrong when it was written
		return finishedFor
	}
	return max(byTimes, finishedFor)
}

// rollInterval is how long one segment may take messages under an age limit.
// The goroutine retain may be late by a pause both to end it and to delete it, so those come off.
func (a *Appender) rollInterval() time.Duration {
	return max(a.retention.AgeSlack()-2*(a.longestPause()-time.Second), time.Second/2)
}

// longestPause is how long the goroutine retain may sleep.
func (a *Appender) longestPause() time.Duration {
	if a.retention.MaxAge == 0 {
		return time.Minute
	}
	return min(max(a.retention.AgeSlack()/8, time.Second), time.Minute)
}

// mayContinue reports whether Open may add messages to a segment that began at the given time.
// Under an age limit they would keep its older messages too long.
func (a *Appender) mayContinue(began time.Time) bool {
	return a.retention.MaxAge == 0 || a.retainer.ages.now().Sub(began).Abs() < a.rollInterval()
}

// rollForAge ends the segment if it has taken messages for long enough, and makes it durable so that it can be deleted in time.
func (a *Appender) rollForAge() {
	if a.retention.MaxAge == 0 {
		return
	}
	number, began := a.liveSegment()
	if a.sawSegment(number) < a.rollInterval() && a.mayContinue(began) {
		return
	}
	// A failure that lasts is reported by the next append, and a full disk is tried again.
	if a.Roll() != nil {
		return
	}
	if next, _ := a.liveSegment(); next != number {
		a.sawSegment(next)
		_ = a.Sync()
	}
}

func (a *Appender) liveSegment() (number uint64, began time.Time) {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.segment.Number, time.UnixMilli(a.segment.BaseMillis)
}

func (a *Appender) sawSegment(number uint64) time.Duration {
	a.retainer.trimming.Lock()
	defer a.retainer.trimming.Unlock()
	return a.retainer.ages.saw(number)
}

// Roll ends the segment now, unless it holds no message.
func (a *Appender) Roll() error {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.rollLocked()
}
