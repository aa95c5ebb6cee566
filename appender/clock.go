package appender

import "time"

const (
	// Appends closer together than burstGap save up credit, and with burstCredit they are a burst.
	burstGap    = 400 * time.Nanosecond
	burstCredit = 50 * time.Microsecond
	creditMax   = 8 * burstCredit
	// tick is how long a burst may go on with one reading of the clock.
	tick = 2 * time.Millisecond

	// lastMillis is late in the year 9999, the last that a file name can hold.
	lastMillis = 253_400_000_000_000
)

// clock tells the time of an append, and whether appends come too fast to ask it each time.
type clock struct {
	injected func() time.Time
	origin   time.Time
	unix     int64         // the wall clock, in milliseconds
	due      time.Duration // when that changes, since origin
	read     time.Duration // the last reading
	frames   uint64        // how many had been published by then
	credit   time.Duration
}

// millis returns the Unix time, given the number of frames published so far.
func (c *clock) millis(frames uint64) int64 {
	if c.injected != nil {
		return min(c.injected().UnixMilli(), lastMillis)
	}
	since := time.Since(c.origin) // half the cost of time.Now
	c.credit = min(max(c.credit+time.Duration(frames-c.frames)*burstGap-(since-c.read), 0), creditMax)
	c.read, c.frames = since, frames
	if since >= c.due {
		now := time.Now()
		c.unix, c.due = now.UnixMilli(), since+time.Millisecond-time.Duration(now.Nanosecond())%time.Millisecond
	}
	return c.unix
}

func (c *clock) bursting() bool { return c.credit >= burstCredit }

// expireTime sends the next append back to the clock at each tick of a burst. Between bursts it sleeps.
func (a *Appender) expireTime() {
	for {
		select {
		case <-a.stop:
			return
		case <-a.bursts:
		}
		for bursting := true; bursting; {
			time.Sleep(tick)
			bursting = a.limit.Swap(0) != 0
			a.bells.Visible.Ring()
		}
	}
}
