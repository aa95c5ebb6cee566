package tailer

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

const (
	spinTime   = 50 * time.Microsecond
	headStart  = 5 * time.Microsecond
	spinLoads  = 2048 // about a microsecond
	cacheLine  = 64
	firstPause = 50 * time.Microsecond
	// An appender can die between a message and its bell, so sleeps have an end.
	firstSleep, longestSleep = 10 * time.Millisecond, 3 * time.Second
)

// waiter is what a tailer needs to sleep.
type waiter struct {
	done  chan struct{} // closed by Close
	timer *time.Timer

	bellMu     sync.Mutex // lets other goroutines ring; changing bells takes both locks
	bells      *store.Bells
	bellsTried time.Time
	watched    <-chan struct{} // the Done of the context that rings when it ends
	unwatch    func() bool
}

// wait is trySlowly that waits. Streaming says that the tailer has just caught up with a burst.
func (t *Tailer) wait(ctx context.Context, streaming bool) (bool, error) {
	if streaming && t.waitMode == spinThenSleep && t.idle() {
		// On the appender's heels, it would take each cache line away just before it is written.
		for start := time.Now(); time.Since(start) < headStart; {
		}
	}
	var since time.Time
	var pause time.Duration // zero while it spins
	for round := 0; ; round++ {
		if pause == 0 && t.waitMode != poll && t.spin() && t.take() {
			return true, nil
		}
		if !t.idle() {
			if ok, err := t.trySlowly(); ok || err != nil {
				return ok, err
			}
		}
		err := ctx.Err()
		if err != nil {
			return false, err
		}
		if round == 0 {
			since = time.Now()
		}
		switch {
		case t.waitMode == busySpin:
			if round%1024 == 1023 {
				runtime.Gosched() // the appender may share this processor
				err = t.check()
			}
		case pause > 0 || t.waitMode == poll || time.Since(since) > spinTime:
			pause, err = t.sleep(ctx, pause)
		}
		if err != nil {
			return false, err
		}
	}
}

// spin watches the next frame's word for a moment, and reports whether it is set.
func (t *Tailer) spin() (set bool) {
	mem, offset := t.run.Mem, t.reader.At.Offset
	if offset+layout.FrameHeaderSize > len(mem) || t.closed.Load() {
		return false
	}
	// Most frames reach into the next cache line. Watching that too has both come over at once.
	beyond := min(offset+cacheLine, len(mem)&^3-4)
	_ = sys.Guard(func() {
		for i := 0; i < spinLoads && !set; i++ {
			layout.Word(mem, beyond)
			set = layout.Word(mem, offset) != 0
		}
	})
	return set
}

// sleep waits for the bell or for a pause, longer than the last one, which it returns.
func (t *Tailer) sleep(ctx context.Context, last time.Duration) (time.Duration, error) {
	if err := t.enter(); err != nil {
		return 0, err
	}
	defer t.mu.Unlock()
	if t.openBells() {
		pause := min(max(20*last, firstSleep), longestSleep)
		if !t.sleepOnBell(ctx, pause) {
			return pause, nil
		}
		if t.bells.Stale() {
			t.closeBells()
		}
		return pause, t.reader.Check()
	}
	pause := min(max(last+last/2, firstPause), t.maxPause)
	if t.timer == nil {
		t.timer = time.NewTimer(pause)
	}
	t.timer.Reset(pause)
	select {
	case <-t.timer.C:
	case <-ctx.Done():
	case <-t.done:
	}
	if pause < t.maxPause {
		return pause, nil
	}
	return pause, t.reader.Check()
}

// sleepOnBell reports whether it slept in vain.
func (t *Tailer) sleepOnBell(ctx context.Context, timeout time.Duration) bool {
	if done := ctx.Done(); done != t.watched {
		t.stopWatching()
		t.watched, t.unwatch = done, context.AfterFunc(ctx, t.interrupt)
	}
	bell := t.bell()
	ticket, err := bell.Arm()
	if err != nil {
		return true
	}
	// Whatever happens after this last look rings the bell. The spin gives
	// a frame time to leave the store buffer of an appender that has not heard.
	t.spin()
	t.run.Mem = nil // for Peek may leave the segment
	if ok, err := t.reader.Peek(new(layout.Frame)); ok || err != nil || t.run.Next < t.reader.At.Index || ctx.Err() != nil || t.closed.Load() {
		return false
	}
	return bell.Sleep(ticket, timeout)
}

func (t *Tailer) check() error {
	if err := t.enter(); err != nil {
		return err
	}
	defer t.mu.Unlock()
	return t.reader.Check()
}

func (t *Tailer) bell() store.Bell {
	if t.durableOnly {
		return t.bells.Durable
	}
	return t.bells.Visible
}

// openBells reports whether the tailer can sleep on a bell.
func (t *Tailer) openBells() bool {
	if t.bells == nil && t.waitMode == spinThenSleep && sys.HasFutex && time.Since(t.bellsTried) > longestSleep {
		t.bellMu.Lock()
		defer t.bellMu.Unlock()
		t.bells, _ = t.dir.OpenBells(false) // without them it polls
		t.bellsTried = time.Now()
	}
	return t.bells != nil
}

func (t *Tailer) closeBells() {
	t.stopWatching()
	t.bellMu.Lock()
	defer t.bellMu.Unlock()
	if t.bells != nil {
		t.bells.Close()
		t.bells = nil
	}
}

func (t *Tailer) stopWatching() {
	if t.unwatch != nil {
		t.unwatch()
	}
	t.watched, t.unwatch = nil, nil
}

// interrupt ends a sleep on the bell, from any goroutine. Other tailers wake too, and go back to sleep.
func (t *Tailer) interrupt() {
	t.bellMu.Lock()
	defer t.bellMu.Unlock()
	if t.bells != nil {
		t.bell().Ring()
	}
}
