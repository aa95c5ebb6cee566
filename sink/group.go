package sink

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// syncGroup lets callers of Flush share syncs, on a goroutine that is neither theirs nor the worker.
//
// Callers that a sync releases tend to be back at once. If the next sync left without them, they would split
// into two groups that each wait for two syncs. So it waits for them, for at most the time the last one took.
type syncGroup struct {
	sync  func() error
	syncs serial

	mu      sync.Mutex
	waiting []*outcome

	flushing atomic.Int64 // callers since the last sync began
	ready    atomic.Int64 // callers in waiting, whose messages are in the queue
	expected atomic.Pointer[expectation]
}

type expectation struct {
	callers int64
	until   time.Time
}

// gather waits while the count have is short of the callers that are expected.
func (g *syncGroup) gather(have *atomic.Int64) {
	e := g.expected.Load()
	// The tries bound it too, for a clock that stands still in a test.
	for tries := 0; e != nil && have.Load() < e.callers && time.Until(e.until) > 0 && tries < 10_000; tries++ {
		runtime.Gosched()
	}
}

// add finishes o with the result of a sync that starts after this call. It does not wait.
func (g *syncGroup) add(o *outcome) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ready.Add(o.callers)
	if g.waiting = append(g.waiting, o); len(g.waiting) == 1 {
		g.syncs.do(g.run)
	}
}

func (g *syncGroup) run() {
	g.gather(&g.ready)
	g.mu.Lock()
	waiting, callers := g.waiting, g.ready.Swap(0)
	g.waiting = nil
	g.flushing.Store(0)
	g.mu.Unlock()

	start := time.Now()
	err := g.sync()
	end := time.Now()
	g.expected.Store(&expectation{callers + g.flushing.Load(), end.Add(min(end.Sub(start), time.Millisecond))})
	for _, o := range waiting {
		o.finish(err)
	}
}
