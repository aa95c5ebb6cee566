package store

import (
	"context"
	"runtime"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// A WaitMode says how a Cursor waits at the end of the queue.
type WaitMode int

const (
	SpinThenSleep WaitMode = iota // spin for a moment, then sleep until the appender wakes it
	BusySpin                      // never sleep
	Poll                          // look again after pauses that grow
)

const (
	minSpin, maxSpin = 50 * time.Microsecond, 10 * time.Millisecond

	headStart = 5 * time.Microsecond
	spinLoads = 2048 // about a microsecond
	cacheLine = 64

	firstPause = 50 * time.Microsecond
	// An appender can die after it publishes a message and before it wakes anyone, so each sleep has an end.
	firstSleep, longestSleep = 10 * time.Millisecond, 2 * time.Second
)

// wait is fillSlowly that waits until ctx ends. If inBurst is set, the cursor has just caught up with a busy appender.
func (c *Cursor) wait(ctx context.Context, inBurst bool) (bool, error) {
	mode := c.options.Wait
	if inBurst && mode == SpinThenSleep && c.atEnd() {
		// A reader right behind the appender takes each cache line away from it just before it is written.
		for start := time.Now(); time.Since(start) < headStart; {
		}
	}
	// Many idle tailers with short deadlines would otherwise spend whole cores on spinning.
	spinning := mode == BusySpin || mode == SpinThenSleep && !c.quiet
	var since time.Time
	var pause time.Duration
	for round := 0; ; round++ {
		if ok, err := c.look(spinning); ok || err != nil {
			return ok, err
		} else if err := ctx.Err(); err != nil {
			return false, err
		}
		switch {
		case mode == BusySpin:
			if round%1024 == 1023 {
				runtime.Gosched() // the appender may share this processor
			}
		case spinning && round == 0:
			since = time.Now()
		case spinning:
			spinning = time.Since(since) < c.spinTime(since)
		case c.sleeper.arm():
			// The appender wakes the cursor for anything that this last look misses. The spin
			// gives a frame time to leave the store buffer of an appender that has not seen the request.
			if ok, err := c.look(true); ok || err != nil {
				return ok, err
			}
			pause = min(max(20*pause, firstSleep), longestSleep)
			c.sleeper.sleep(ctx, pause)
			c.awakeSince, c.awakeAt = time.Now(), c.next
		default:
			pause = min(max(pause+pause/2, firstPause), c.options.MaxPause)
			c.sleeper.pause(ctx, pause)
		}
	}
}

// spinTime returns how long a wait that began at the given time spins before it sleeps.
//
// A cursor whose messages have come more often than every minSpin spins through longer pauses too, for up to a quarter
// of the time since it last slept. If it slept whenever the producer was held up for a moment, the kernel would
// often wake it on the producer's core, and both would then lose milliseconds to each other.
func (c *Cursor) spinTime(began time.Time) time.Duration {
	busy := min(began.Sub(c.awakeSince), time.Duration(min(c.next-c.awakeAt, 1<<20))*minSpin)
	return min(max(busy/4, minSpin), maxSpin)
}

// look refills the group if it can, after a short spin if asked.
func (c *Cursor) look(spin bool) (bool, error) {
	if spin && c.spin() && c.fill() {
		return true, nil
	} else if c.atEnd() {
		return false, nil
	}
	return c.fillSlowly()
}

// spin watches the next frame's word for a moment, and reports whether it is set.
func (c *Cursor) spin() (set bool) {
	mem, offset := c.reader.run.Mem, c.reader.At.Offset-c.reader.run.Base
	if offset+layout.FrameHeaderSize > len(mem) || c.closed.Load() {
		return false
	}
	// Most frames reach into the next cache line. Loading that one too makes both arrive together.
	beyond := min(offset+cacheLine, len(mem)&^3-4)
	_ = sys.Guard(func() {
		for i := 0; i < spinLoads && !set; i++ {
			layout.Word(mem, beyond)
			set = layout.Published(layout.Word(mem, offset))
		}
	})
	return set
}
