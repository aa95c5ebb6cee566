package delivery

import (
	"sync"
	"sync/atomic"
	"time"
)

// Watch asks for the stall verdict at intervals while there is a backlog, and passes on each change.
// It runs on a timer and not in the delivery loop, which may be stuck in the target.
type Watch struct {
	interval time.Duration
	verdict  func() Stall
	changed  func(Stall)
	timer    *time.Timer
	armed    atomic.Bool

	mu      sync.Mutex
	last    Reason
	stopped bool
}

func (w *Watch) init(interval time.Duration, verdict func() Stall, changed func(Stall)) {
	w.interval, w.verdict, w.changed = max(interval, time.Millisecond), verdict, changed
	w.timer = time.AfterFunc(time.Hour, w.check)
	w.timer.Stop()
}

// Arm makes sure that a check is coming. It takes no lock, so that it may be called under the one that verdict takes.
func (w *Watch) Arm() {
	if !w.armed.Load() && w.armed.CompareAndSwap(false, true) {
		w.timer.Reset(w.interval)
	}
}

func (w *Watch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	w.armed.Store(false) // before the verdict, so that a backlog which begins after it arms again
	s := w.verdict()
	if s.Reason != w.last {
		w.last = s.Reason
		w.changed(s)
	}
	if s.Pending > 0 {
		w.Arm()
	}
}

// Stop ends the checks. It makes a last one, so that a recovery just before it is not missed.
func (w *Watch) Stop() {
	w.check()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
}
