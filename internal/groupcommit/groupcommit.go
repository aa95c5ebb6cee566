// Package groupcommit lets callers that wait for the disk at the same time share one flush.
//
// A caller first hands its data to whatever the flush function writes, then calls [Group.Next] for a flush
// that has not begun, and waits for that. The first caller to find no flush under way runs it for all.
package groupcommit

import (
	"runtime"
	"sync"
	"time"
)

// maxDelay is the longest that a flush waits for more callers.
const maxDelay = time.Millisecond

// MaxYields bounds a loop that waits for missing callers, for a test whose clock stands still.
const MaxYields = 10_000

// Group runs a flush function, one call at a time. It is safe for concurrent use.
type Group struct {
	flush func() error

	mu      sync.Mutex
	changed sync.Cond // signals that a flush has ended
	next    *Round    // has not begun; nil until somebody asks for it
	busy    bool      // a caller is flushing, or is about to

	// The callers that a flush releases tend to be back at once. If the next flush began without them, the callers
	// would split into two groups that each wait for two flushes. So it waits until that many are there, or until that time.
	expected      int
	expectedUntil time.Time
}

// Round is one call of the flush function.
type Round struct {
	group   *Group
	callers int
	done    bool
	err     error
}

// New returns a group that calls flush.
func New(flush func() error) *Group {
	g := &Group{flush: flush}
	g.changed.L = &g.mu
	return g
}

// Next returns the round that begins next, and so covers all that was written before this call.
// The round does not run until somebody waits for it.
func (g *Group) Next() *Round {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.next == nil {
		g.next = &Round{group: g}
	}
	return g.next
}

// Missing returns how many more callers the next flush would wait for, if it were asked for now.
func (g *Group) Missing() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.missing()
}

func (g *Group) missing() int {
	n := g.expected
	if g.next != nil {
		n -= g.next.callers
	}
	if n <= 0 || !time.Now().Before(g.expectedUntil) {
		return 0
	}
	return n
}

// Wait returns the result of the round's flush, and runs it if nobody else does. A nil Round has nothing to flush.
func (r *Round) Wait() error { return r.WaitFor(1) }

// WaitFor is Wait for a goroutine that waits on behalf of several callers.
func (r *Round) WaitFor(callers int) error {
	if r == nil {
		return nil
	}
	g := r.group
	g.mu.Lock()
	defer g.mu.Unlock()
	r.callers += callers
	for g.busy && !r.done {
		g.changed.Wait()
	}
	if !r.done {
		g.run(r)
	}
	return r.err
}

// run flushes for r, which is the next round. It is called with mu held, and releases it during the flush.
func (g *Group) run(r *Round) {
	g.busy = true
	for try := 0; try < MaxYields && g.missing() > 0; try++ {
		g.mu.Unlock()
		runtime.Gosched()
		g.mu.Lock()
	}
	g.next = nil
	g.mu.Unlock()
	start := time.Now()
	err := g.flush()
	end := time.Now()
	g.mu.Lock()

	g.expected, g.expectedUntil = r.callers, end.Add(min(end.Sub(start), maxDelay))
	if g.next != nil {
		g.expected += g.next.callers
	}
	r.done, r.err, g.busy = true, err, false
	g.changed.Broadcast()
}
