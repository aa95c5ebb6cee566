// Package appender writes to a queue. A queue has one appender at a time.
//
// When an append returns, its message is visible to tailers and survives the death of any process.
// When Sync or Close returns, all before it survives a power cut too. Errors are named in package queue.
//
// # How it works
//
// An append takes a lock, copies the message into the mapped file while it computes the checksum, and stores the
// frame's length last, which shows it to tailers. That is the fast path, and it makes no system call. About every
// 64 KiB an append also takes the slow path, which notes an index entry, starts the next segment when this one is
// full, and tells the background goroutines how far the file is written.
//
// One background goroutine gets disk space and memory pages ready ahead of the appends, and gives back the
// pages behind them. Another syncs. Retention and compression, if they are set, each have one more.
// Without those two, an idle appender wakes none of them.
package appender

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/groupcommit"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/spin"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/queue"
)

// Appender is a queue's writer. It is safe for concurrent use, and tuned for one goroutine.
// An error from an append means that nothing was published; [WithSyncEveryAppend] has the one exception.
type Appender struct {
	// The fast path uses only these, which lie together in memory. The lock guards all but the atomic parts.
	lock       spin.Mutex
	onlyUnlock bool // the append under way is published, and nothing is left to do but unlock
	slow       bool // the append under way took the slow path
	fast       fastPath
	out        layout.FrameWriter // where the next frame goes, with its index and time
	clock      clock
	wakeWord   store.WakeWord

	// The lock guards these too.
	segment         *segment.Writer
	cycleEnd        int64        // when the segment's period ends
	slowFrame       layout.Place // where the slow append under way began
	window          int          // how many bytes of body the caller may have written without publishing them
	checkpoints     *store.Checkpoints
	checkpointsFrom layout.Place       // where the checkpoints were last restated; see layout.Mark
	changes         []byte             // a buffer for encoding changes to checkpoints
	stage           []byte             // a buffer for building a small batch or, with WithWriteCalls, any frame
	unsynced        bool               // something was written since the last request for a sync
	lastSync        *groupcommit.Round // the newest flush that was asked for
	closed          bool

	// Open sets these.
	options
	id       queue.ID
	epoch    uint64
	recovery Recovery
	dir      *store.Dir
	dirLock  *store.WriterLock
	wakeFile *store.WakeFile

	// These are shared with the background goroutines.
	failure   atomic.Pointer[error]
	progress  progress
	flusher   *groupcommit.Group
	syncTimer *time.Timer
	syncSoon  chan struct{}
	supply    pageSupply
	cache     pageCache
	spare     spare
	retainer  retainer
	stop      chan struct{}
	workers   sync.WaitGroup
	closeOnce sync.Once
}

// Recovery says what Open found at the end of the queue.
type Recovery struct {
	// Unclean is true when the appender before did not close.
	Unclean bool
	// CutBytes counts the bytes behind the last whole frame: an append that never returned, what a power cut tore,
	// or what a writer in place wrote beyond the length that it reported.
	CutBytes int64
	// CutFiles are where those bytes were put aside, if there was room.
	CutFiles []string
}

// Open creates the queue if need be, takes the writer's lock, recovers from a crash and starts a new epoch.
// If another appender has the lock, it returns queue.ErrLocked at once.
func Open(dir string, opts ...Option) (*Appender, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	a := &Appender{
		lock:     spin.NewMutex(),
		options:  o,
		clock:    newClock(&o),
		syncSoon: make(chan struct{}, 1),
		stop:     make(chan struct{}),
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
		a.log().Warn("chronq cut a torn tail", "queue", a.dir.Path, "next_index", a.out.At.Index, "bytes", r.CutBytes, "kept_in", r.CutFiles)
	}
	a.flusher = groupcommit.New(a.flush)
	a.syncTimer = time.NewTimer(time.Hour)
	a.syncTimer.Stop()
	a.setUpPages()
	a.workers.Go(a.syncInBackground)
	a.workers.Go(a.supplyPages)
	if o.retention.Enabled() {
		a.workers.Go(a.retain)
	}
	if o.compress {
		a.workers.Go(a.compressInBackground)
	}
	return a, nil
}

// OpenWait is Open for a standby: while another appender has the lock, it waits to take over until ctx ends.
func OpenWait(ctx context.Context, dir string, opts ...Option) (*Appender, error) {
	// It asks again and again because a waiting flock cannot be cancelled.
	return core.RetryWhile(ctx, queue.ErrLocked, func() (*Appender, error) { return Open(dir, opts...) })
}

// startEpoch recovers the queue and starts the first segment. On a full disk it may be called again.
func (a *Appender) startEpoch() error {
	end, err := a.dir.Recover()
	a.recovery.add(end.Recovery)
	if err != nil {
		return err
	}
	if a.wakeFile, err = a.dir.OpenWakeFile(true); err != nil {
		return err
	}
	tail, err := a.dir.StartEpoch(end, store.EpochOptions{Now: a.clock.read(), Cycle: a.cycle, SegmentSize: a.segmentSize, MayContinue: a.mayContinue})
	if err != nil {
		a.wakeFile.Close()
		return err
	}
	a.id, a.epoch, a.checkpoints, a.wakeWord = queue.ID(tail.Queue), tail.Epoch, end.Checkpoints, a.wakeFile.Visible
	a.use(tail)
	a.progress.start(tail)
	a.wakeFile.Visible.Wake()
	a.wakeFile.Durable.Wake()
	return nil
}

// add includes what one try at recovery found. A second try finds the queue clean, or the same bytes again.
func (r *Recovery) add(found store.Recovery) {
	r.Unclean = r.Unclean || found.Unclean
	r.CutBytes = max(r.CutBytes, found.CutBytes)
	r.CutFiles = append(r.CutFiles, found.CutFiles...)
}

// NextIndex returns the index that the next message will get.
func (a *Appender) NextIndex() uint64 {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.out.At.Index
}

// Epoch returns the epoch of this appender's messages. Later epochs are greater, by any amount.
func (a *Appender) Epoch() uint64 { return a.epoch }

// ID returns the queue's id.
func (a *Appender) ID() queue.ID { return a.id }

// Recovered says what Open found at the end of the queue.
func (a *Appender) Recovered() Recovery { return a.recovery }

// Err returns the queue.ErrFailed that has ended the appender, or nil. A background sync may find a failure while nothing is
// appended. If the cause is that the queue or its segment was moved or deleted, the error is also [io/fs.ErrNotExist].
func (a *Appender) Err() error {
	if err := a.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close syncs, ends the segment and releases the lock. It waits for an append that is under way.
// Later calls of Close do nothing, and those of other methods return queue.ErrClosed.
func (a *Appender) Close() (err error) {
	a.closeOnce.Do(func() { err = a.close() })
	return err
}

func (a *Appender) close() error {
	if a.retention.Enabled() || a.compress { // a long trim or compression must not put off the sync
		_ = a.Sync() // a failure is kept, and reported below
	}
	a.lock.Lock()
	a.closed = true
	a.fast.disable()
	a.lock.Unlock()
	close(a.stop)
	a.workers.Wait()

	err := errors.Join(a.Err(), a.discardSpare())
	if err == nil {
		err = a.seal()
	}
	if err == nil {
		a.trimAtClose()
	} else {
		err = a.fail(err)
		_ = a.flusher.Next().Wait() // after a failure this only closes the segments that have ended
		a.segment.Close()
	}
	a.wakeFile.Visible.Wake()
	a.wakeFile.Close()
	a.dirLock.Close()
	return err
}

// seal ends the epoch, durably.
func (a *Appender) seal() error {
	a.lock.Lock()
	_ = a.restateIfDue(0) // it only lets a trim on a full disk free more of this segment
	tail, err := a.segment.End(a.mark(), layout.Link{})
	a.lock.Unlock()
	if err != nil {
		return err
	}
	a.progress.request(tail)
	return a.flusher.Next().Wait()
}

// usable says why the appender takes nothing more, if it does not. The caller holds the lock.
func (a *Appender) usable() error {
	if a.closed {
		return fmt.Errorf("the appender is %w", queue.ErrClosed)
	}
	return a.Err()
}

// fail ends the appender, and returns the first reason why. Any goroutine may call it.
func (a *Appender) fail(cause error) error {
	err := fmt.Errorf("%w, so close it and open the queue again: %w", queue.ErrFailed, cause)
	a.failure.CompareAndSwap(nil, &err)
	a.fast.disable()
	return a.Err()
}

// nudge signals without waiting.
func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
