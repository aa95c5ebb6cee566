// Package appender writes to a queue. A queue has one appender at a time.
//
// When an append returns, its message is visible to tailers and survives the death of any process.
// When Sync or Close returns, all before it survives a power cut too. Errors are named in package queue.
package appender

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
)

// Appender is a queue's writer. It is safe for concurrent use, and tuned for one goroutine.
// An error from an append means that nothing was published; [WithSyncEveryAppend] has the one exception.
type Appender struct {
	// All that the fast path touches comes first. The lock guards the fields down to failure.
	lock   lock
	tidy   bool         // the append under way is published, and needs nothing more
	slow   bool         // it went through prepare
	limit  atomic.Int64 // a frame that starts at or past this offset goes through prepare
	room   int          // and so does one that ends past this
	pen    layout.Pen   // where the next frame goes, with its time
	frames uint64       // how many were published
	bell   store.Bell

	segment   *store.Writer
	cycleEnd  int64 // Unix time at which the segment's period ends
	clock     clock
	pace      pace
	started   layout.Place // where the slow append under way began
	window    int          // how many bytes of body its caller may have written
	entryDue  int
	unsynced  bool   // something was written since the last ticket
	ticket    uint64 // the syncer's, for all written before that
	closed    bool
	failure   atomic.Pointer[error]
	closeOnce sync.Once

	options
	id        core.ID
	epoch     uint64
	recovery  Recovery
	dir       *store.Dir
	dirLock   *store.WriterLock
	bells     *store.Bells
	syncer    syncer
	syncTimer *time.Timer
	core      atomic.Int32 // where appends last ran
	retainer  retainer
	spare     atomic.Pointer[store.Writer]
	bursts    chan struct{}
	touches   chan touch
	stop      chan struct{}
	workers   sync.WaitGroup
}

// Recovery is {Unclean bool; CutBytes int64; CutFiles []string}: whether the appender before did not close,
// how many bytes lay behind its last whole frame, and where those were put aside if there was room.
type Recovery = store.Recovery

// Open creates the queue if need be, takes the writer's lock, recovers from a crash and starts a new epoch.
// If another appender has the lock, it returns queue.ErrLocked at once.
func Open(dir string, opts ...Option) (*Appender, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	a := &Appender{
		lock:    lock{line: make(chan struct{}, 1)},
		options: o,
		clock:   clock{injected: o.now, origin: time.Now()},
		bursts:  make(chan struct{}, 1),
		touches: make(chan touch, 1),
		stop:    make(chan struct{}),
	}
	if a.dir, a.dirLock, err = store.Claim(dir, store.ClaimOptions{Mode: o.mode, AnyFileSystem: o.anyFileSystem}); err != nil {
		return nil, err
	}
	a.setUpRetention()
	if err := a.startWithRoom(a.startEpoch); err != nil {
		a.dirLock.Close()
		return nil, err
	}
	if r := a.recovery; r.CutBytes > 0 {
		a.log().Warn("chronq cut a torn tail", "queue", a.dir.Path, "next_index", a.pen.At.Index, "bytes", r.CutBytes, "kept_in", r.CutFiles)
	}
	a.syncer.idle.L = &a.syncer.mu
	a.syncTimer = time.NewTimer(time.Hour)
	a.syncTimer.Stop()
	a.workers.Go(a.syncInBackground)
	a.workers.Go(a.expireTime)
	a.workers.Go(a.workAhead)
	if o.retention.Enabled() {
		a.workers.Go(a.retain)
	}
	return a, nil
}

// OpenWait is Open for a standby: while another appender has the lock, it waits to take over until ctx ends.
func OpenWait(ctx context.Context, dir string, opts ...Option) (*Appender, error) {
	// It asks again and again because a waiting flock cannot be cancelled.
	return core.RetryWhile(ctx, core.ErrLocked, func() (*Appender, error) { return Open(dir, opts...) })
}

func (a *Appender) startEpoch() error {
	end, err := a.dir.Recover()
	if err != nil {
		return err
	}
	if a.bells, err = a.dir.OpenBells(true); err != nil {
		return err
	}
	// Epochs follow the clock so that a queue restored from a backup does not use one again.
	now := a.clock.millis(0)
	if ahead := time.Duration(end.Millis-now) * time.Millisecond; ahead > time.Minute {
		a.log().Warn("chronq's times never go back, so they and its cycles stand still until the clock catches up", "queue", a.dir.Path, "ahead", ahead)
	}
	now = max(now, end.Millis)
	a.id, a.epoch, a.recovery, a.bell = end.Queue, max(end.Epoch+1, uint64(now)), end.Recovery, a.bells.Visible
	h := layout.Header{Queue: a.id, Number: end.Name.Number + 1, Epoch: a.epoch, EpochFirst: end.Next, First: end.Next, BaseMillis: now}
	w, cycleEnd, err := a.begin(h, a.segmentSize, true)
	if err != nil {
		a.bells.Close()
		return err
	}
	a.use(w, cycleEnd)
	a.bells.Visible.Ring()
	a.bells.Durable.Ring()
	return nil
}

// NextIndex returns the index that the next message will get.
func (a *Appender) NextIndex() uint64 {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.pen.At.Index
}

// Epoch returns the epoch of this appender's messages. Later epochs are greater, by any amount.
func (a *Appender) Epoch() uint64 { return a.epoch }

// ID returns the queue's id.
func (a *Appender) ID() queue.ID { return a.id }

// Recovered says what Open found at the end of the queue.
func (a *Appender) Recovered() Recovery { return a.recovery }

// Close syncs, ends the segment and lets go of the lock. It waits for an append that is under way.
// Later calls of Close do nothing, and those of other methods return queue.ErrClosed.
func (a *Appender) Close() (err error) {
	a.closeOnce.Do(func() { err = a.close() })
	return err
}

func (a *Appender) close() error {
	if a.retention.Enabled() { // a long trim must not put off the sync
		_ = a.Sync() // a failure is kept, and reported below
	}
	a.lock.Lock()
	err := a.usable()
	a.closed = true
	a.limit.Store(0)
	a.lock.Unlock()
	close(a.stop)
	a.workers.Wait()
	if spare := a.spare.Swap(nil); spare != nil {
		spare.Discard()
	}

	var tail store.Tail
	if err == nil {
		tail, err = a.segment.End(a.pen.At, layout.Link{})
	}
	if err == nil {
		ticket, _ := a.syncer.ask(tail)
		err = a.flush(ticket)
	}
	if err != nil {
		err = a.fail(err)
		a.syncer.abandon(err)
		if tail.Writer == nil {
			a.segment.Close()
		}
	} else {
		a.trimAtClose()
	}
	a.bells.Visible.Ring()
	a.bells.Close()
	a.dirLock.Close()
	return err
}

// usable says why the appender takes nothing more, if it does not. The caller holds the lock.
func (a *Appender) usable() error {
	if a.closed {
		return fmt.Errorf("the appender is %w", core.ErrClosed)
	}
	if err := a.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail ends the appender, and returns the first reason why.
func (a *Appender) fail(cause error) error {
	err := fmt.Errorf("%w, so close it and open the queue again: %w", core.ErrFailed, cause)
	a.failure.CompareAndSwap(nil, &err)
	a.limit.Store(0)
	return *a.failure.Load()
}

// stepAside takes a background worker off the core that appends run on. The scheduler
// often wakes it there with others idle, and the kernel's work can last milliseconds.
func (a *Appender) stepAside() { sys.Leave(int(a.core.Load())) }

// nudge signals without waiting.
func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
