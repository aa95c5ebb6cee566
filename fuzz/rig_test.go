package fuzz

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chronq/chronq/internal/sys"
)

// disk is what lies under a queue: a simulated disk or a real one.
type disk interface {
	dir() string // the queue's
	call(c sys.Call, do func() error) error
	failed(c sys.Call) // the call was made to fail
	writeBack(rng *rand.Rand)
	halt(powerCut bool)    // nothing that happens from now on may count
	restart(powerCut bool) // all files are closed by now
}

// fault is a failure or a crash that the rig injects at a system call.
type fault struct {
	after    int           // this many calls pass first; a crash counts only those that change something
	only     sys.Op        // if set, the one kind of call that counts
	suffix   string        // only calls whose path ends so count
	err      error         // the call fails with this; without one, the process dies
	repeats  int           // so many more calls fail
	powerCut bool          // the process dies of a power cut
	delay    time.Duration // it dies this much later, in whatever it is doing then
}

var errDead = errors.New("the process is dead")

// rig intercepts the system calls that chronq makes to a disk, and injects faults.
// It simulates the death of the process: from then on all calls fail, and the test ignores their results.
type rig struct {
	disk
	dead     atomic.Bool
	dying    sync.Mutex // held from the death until the disk has halted
	powerCut bool
	delayed  sync.WaitGroup

	mu      sync.Mutex // lets one call run at a time
	fault   *fault
	faulted []sys.Call
	trace   []event
}

// event is a call that changed something, or a note.
type event struct {
	sys.Call
	note string
}

func newRig(t *testing.T, d disk) *rig {
	r := &rig{disk: d}
	restore := sys.Intercept(r.intercept)
	t.Cleanup(func() {
		restore()
		if t.Failed() {
			t.Log(r.lastEvents())
		}
	})
	return r
}

func changes(op sys.Op) bool {
	switch op {
	case sys.OpOpen, sys.OpList, sys.OpStat, sys.OpLock, sys.OpRead, sys.OpMap:
		return false
	}
	return true
}

func (r *rig) intercept(c sys.Call, do func() error) error {
	r.mu.Lock()
	err := r.applyFault(c)
	if err == nil && c.Op == sys.OpLock { // it may wait for another goroutine
		r.mu.Unlock()
		return do()
	}
	defer r.mu.Unlock()
	if err != nil {
		return err
	}
	if changes(c.Op) {
		r.trace = append(r.trace, event{Call: c})
	}
	return r.call(c, do)
}

func (r *rig) applyFault(c sys.Call) error {
	f := r.fault
	switch {
	case r.dead.Load():
		return errDead
	case f == nil || f.only != "" && c.Op != f.only || !strings.HasSuffix(c.Path, f.suffix) || f.err == nil && !changes(c.Op):
		return nil
	case f.after > 0:
		f.after--
		return nil
	}
	r.faulted, r.trace = append(r.faulted, c), append(r.trace, event{c, "FAULT "})
	if f.repeats--; f.repeats < 0 {
		r.fault = nil
	}
	switch {
	case f.err != nil:
		r.failed(c)
		return f.err
	case f.delay > 0:
		r.delayed.Go(func() {
			time.Sleep(f.delay)
			r.die(f.powerCut)
		})
		return nil
	}
	r.die(f.powerCut)
	return errDead
}

func (r *rig) die(powerCut bool) {
	r.dying.Lock()
	defer r.dying.Unlock()
	if !r.dead.Swap(true) {
		r.powerCut = powerCut
		r.halt(powerCut)
	}
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) arm(f fault) { r.locked(func() { r.fault = &f }) }

func (r *rig) disarm() { r.locked(func() { r.fault = nil }) }

func (r *rig) note(s string) { r.locked(func() { r.trace = append(r.trace, event{note: s}) }) }

// crash ends the process that has these things open, unless a fault has, and starts the disk again.
// It reports whether the power was cut.
func (r *rig) crash(powerCut bool, open ...io.Closer) bool {
	r.locked(func() {
		r.fault = nil
		r.delayed.Wait()
		r.die(powerCut)
	})
	for _, c := range open {
		_ = c.Close() // every call that it makes fails
	}
	r.restart(r.powerCut)
	r.note(fmt.Sprint("CRASH, power cut: ", r.powerCut))
	r.dead.Store(false)
	return r.powerCut
}

func (r *rig) lastEvents() string {
	var b strings.Builder
	for _, e := range r.trace[max(len(r.trace)-150, 0):] {
		b.WriteString("\n" + e.note)
		if e.Op != "" {
			fmt.Fprintf(&b, "  %s %s %s %d+%d", e.Op, filepath.Base(e.Path), strings.TrimPrefix(e.NewPath, filepath.Dir(e.Path)), e.Offset, e.Len)
		}
	}
	return b.String()
}
