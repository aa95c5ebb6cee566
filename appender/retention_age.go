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

	firstOwn uint64 // the index of this appender's first message
	// sightings holds, oldest first, the last change that was seen while each segment was being written.
	sightings []sighting
	liveSince time.Time // when the segment of the last sighting was first seen
}

// A sighting says that all messages before the index next were there at some moment.
type sighting struct {
	segment, next uint64
	at            time.Time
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

// saw notes the last segment and the indexes that bound it, and returns how long that segment has been seen to be the last.
func (g *ages) saw(segment, first, next uint64) time.Duration {
	seen := sighting{segment, next, time.Now()}
	// Messages that came just before a roll must not count as new for as long as the next segment grows.
	if n := len(g.sightings); n > 0 && g.sightings[n-1].next < first {
		g.sightings = append(g.sightings, sighting{segment - 1, first, seen.at})
	}
	switch n := len(g.sightings); {
	case n == 0:
		g.firstOwn = next
		fallthrough
	case g.sightings[n-1].segment != segment:
		g.sightings, g.liveSince = append(g.sightings, seen), seen.at
	case g.sightings[n-1].next != next:
		g.sightings[n-1] = seen
	}
	return time.Since(g.liveSince)
}

// forget drops the sightings of segments before oldest, but for the last of all.
func (g *ages) forget(oldest uint64) {
	for len(g.sightings) > 1 && g.sightings[0].segment < oldest {
		g.sightings = g.sightings[1:]
	}
}

// of returns the age of the message before the index next, given the age that its time suggests.
func (g *ages) of(next uint64, byTime time.Duration) time.Duration {
	switch {
	case g.injected != nil || len(g.sightings) == 0:
		return byTime
	case next <= g.firstOwn:
		return max(byTime, time.Since(g.opened))
	}
	// Its time is of no use, since the clock may have been wrong just then.
	if i := slices.IndexFunc(g.sightings, func(s sighting) bool { return s.next >= next }); i >= 0 {
		return time.Since(g.sightings[i].at)
	}
	return 0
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
	return a.retention.MaxAge == 0 || a.clock.now().Sub(began).Abs() < a.rollInterval()
}

// rollForAge ends the segment if it has taken messages for long enough, and makes it durable so that it can be deleted in time.
func (a *Appender) rollForAge() {
	if a.retention.MaxAge == 0 {
		return
	}
	number, due := a.watchEnd()
	// A failure that lasts is reported by the next append, and a full disk is tried again.
	if !due || a.Roll() != nil {
		return
	}
	if next, _ := a.watchEnd(); next != number {
		_ = a.Sync()
	}
}

// watchEnd notes where the queue ends. It returns the last segment's number, and whether the age limit wants it ended.
func (a *Appender) watchEnd() (number uint64, due bool) {
	a.lock.Lock()
	number, first, next, began := a.segment.Number, a.segment.First, a.out.At.Index, time.Unix(0, a.segment.BaseTime)
	a.lock.Unlock()
	a.retainer.lock()
	defer a.retainer.unlock()
	return number, a.retainer.ages.saw(number, first, next) >= a.rollInterval() || !a.mayContinue(began)
}
