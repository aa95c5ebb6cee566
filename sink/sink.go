package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/spin"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
	"github.com/chronq/chronq/sink/internal/queuewriter"
	"github.com/chronq/chronq/sink/internal/shared"
)

// ErrFull is returned by TryEmit when the sink has no room.
var ErrFull = errors.New("sink: full")

var errClosed = fmt.Errorf("sink: %w", queue.ErrClosed)

// Sink takes messages from any number of goroutines into bounded memory, and delivers them in
// batches, in the order it accepted them. Each is either delivered or given up and reported.
// It is safe for concurrent use. After Close its calls return [queue.ErrClosed].
type Sink struct {
	mu spin.BriefMutex
	_  [112]byte // a waiter polls mu, and must not take the cache lines of the fields below from the holder

	// mu guards these fields.
	open       *pendingBatch // the batch being filled, if any; it is also the tail
	head, tail *pendingBatch // the list of unfinished batches, oldest first
	held       int           // bytes that count against the memory limit
	stats      Stats
	batching   delivery.Batching
	batchCount uint64
	sizeHint   int // the size of the last full batch
	meter      delivery.Meter
	blocked    bool      // a producer waits for room
	asleep     bool      // the worker wants to be woken for a new or a full batch
	flushing   bool      // a Flush has begun since the last failure
	failure    error     // of the last attempt
	closing    time.Time // when Close began

	// The constructor sets these.
	output      output
	stepper     *stepper // nil if the sink has a worker
	memoryLimit int
	stamped     bool // each message keeps the time at which it was accepted
	writeWaits  bool // Write waits until its message is delivered
	identity    identity
	report      *delivery.Reporter

	loop      delivery.Loop
	route     delivery.Route
	taken     *pendingBatch                // the batch that the loop works on
	wake      chan struct{}                // wakes the worker
	roomLine  chan struct{}                // held by the producer that is first in line for room
	roomFreed chan struct{}                // wakes that producer
	spare     atomic.Pointer[pendingBatch] // quicker to get than a batch in another core's pool
	spares    sync.Pool                    // of *pendingBatch
	lost      atomic.Pointer[error]        // why messages were given up, until a Flush or Close has said so

	stopWorker  func()
	workerEnded chan struct{}
	outputErr   error // from closing the output, which is the worker's last act
	closed      chan struct{}
	closeErr    error
}

// Open returns a sink that owns the appender of the queue at dir, or with [WithShared] shares it. It creates the queue if need be.
func Open(dir string, opts ...Option) (*Sink, error) {
	c, err := configure(forOpen, opts)
	if err != nil {
		return nil, err
	}
	s := newSink(c, slog.String("queue", dir))
	s.writeWaits = !c.bufferedWrites
	w, err := s.openQueue(dir, c)
	if err != nil {
		s.report.Close(context.Background())
		return nil, err
	}
	return s.start(c, newQueueOutput(w, s.batching.MaxBytes)), nil
}

func (s *Sink) openQueue(dir string, c *config) (queueWriter, error) {
	options := append([]appender.Option{appender.WithLogger(s.report.Logger())}, c.appender...)
	if !c.mappedWrites {
		options = append(options, appender.WithWriteCalls())
	}
	if c.shared {
		return shared.Open(dir, options...)
	}
	w := queuewriter.New(dir, options...)
	a, err := w.Open()
	if err == nil && !c.given["WithBatchBytes"] {
		s.batching.MaxBytes = a.BatchWindow() // a batch is one frame, which should not outgrow a small segment
	}
	return w, err
}

// New returns a sink that delivers to t. Closing the sink does not close t.
func New(t Target, opts ...Option) (*Sink, error) {
	if t == nil {
		return nil, errNoTarget
	}
	c, err := configure(forNew, opts)
	if err != nil {
		return nil, err
	}
	s := newSink(c)
	s.stamped = true
	return s.start(c, &targetOutput{target: t, identity: s.identity}), nil
}

func newSink(c *config, attrs ...slog.Attr) *Sink {
	s := &Sink{
		mu: spin.BriefMutex{Mutex: spin.NewMutex()}, batching: c.Batching, meter: c.Meter, memoryLimit: c.memoryLimit, identity: newIdentity(),
		wake: make(chan struct{}, 1), roomLine: make(chan struct{}, 1), roomFreed: make(chan struct{}, 1),
		workerEnded: make(chan struct{}), closed: make(chan struct{}),
	}
	s.report = delivery.NewReporter(&c.Config, s.verdict, attrs...)
	s.loop = delivery.Loop{Source: source{s}, Report: s.report, RefusalLimit: c.RefusalLimit}
	s.route.Schedule = c.Schedule
	return s
}

func (s *Sink) start(c *config, o output) *Sink {
	s.output = o
	if c.stepped {
		s.stepper = &stepper{s, make(chan struct{}, 1)}
	} else {
		s.startWorker(s.work)
	}
	return s
}

func (s *Sink) startWorker(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	s.stopWorker = cancel
	go func() {
		defer close(s.workerEnded)
		defer cancel()
		work(ctx)
	}()
}

// work delivers until the sink is closed and empty, or ctx ends.
func (s *Sink) work(ctx context.Context) {
	_ = s.loop.Run(ctx) // its only error is that of ctx, which Close knows
	s.outputErr = s.output.close(ctx)
}

// Close refuses further messages, delivers those it holds and, into a queue, syncs and closes the appender.
// It retries until ctx ends; what is left then is given up and goes to the listener. The error says how many
// that were, and also tells of earlier losses that no Flush has returned. Later calls give the same result.
//
// A Target that ignores the end of its context is left behind after 50 ms, and its batch is given up.
func (s *Sink) Close(ctx context.Context) error {
	s.mu.LockFirst()
	first := s.closing.IsZero()
	if first {
		s.closing = time.Now()
		s.seal()
		delivery.Signal(s.roomFreed)
	}
	s.mu.Unlock()

	if first {
		s.closeErr = s.shutDown(ctx)
		close(s.closed)
	} else if !delivery.Await(ctx, s.closed, func() {}) {
		return ctx.Err()
	}
	return s.closeErr
}

func (s *Sink) shutDown(ctx context.Context) error {
	if s.stepper != nil {
		s.startWorker(s.stepper.work)
	}
	delivery.Signal(s.wake)
	ended := delivery.Await(ctx, s.workerEnded, s.stopWorker)
	s.report.Watch.Stop()
	defer s.report.Close(ctx)

	err := s.abandon(context.Cause(ctx))
	switch {
	case ended:
		err = errors.Join(err, s.outputErr)
	case err == nil:
		err = fmt.Errorf("sink: still closing: %w", context.Cause(ctx))
	}
	return s.withLoss(err)
}

// abandon gives up all messages that are left, and returns an error if there were any. The
// worker may be stuck in an attempt and come back at any time, so the batches are only read.
func (s *Sink) abandon(cause error) error {
	s.mu.LockFirst()
	left, head, failure, waiting := s.pending(), s.head, s.failure, s.takeResults()
	s.stats.GivenUp += left
	s.head, s.tail = nil, nil
	s.mu.Unlock()
	if head == nil {
		return nil
	}

	reason := errors.New("closed before delivery")
	if cause != nil {
		reason = fmt.Errorf("%w: %w", reason, cause)
	}
	if failure != nil {
		reason = fmt.Errorf("%w; the last attempt: %w", reason, failure)
	}
	for b := head; b != nil; b = b.next {
		s.reportGivenUp(b, b.Done, b.Count, reason)
	}
	for _, r := range waiting {
		r.finish(reason)
	}
	return fmt.Errorf("sink: gave up %s: %w", delivery.Messages(left), reason)
}

// Stats holds a Sink's counters. Accepted is Delivered plus GivenUp plus what is pending.
type Stats struct {
	Accepted  uint64 // messages taken in
	Delivered uint64 // messages that the target acknowledged
	GivenUp   uint64 // messages that went to the listener instead
	Refused   uint64 // messages that TryEmit turned away for want of room
	Batches   uint64 // attempts that succeeded
	Failures  uint64 // attempts that failed
}

// Stats returns the counters. It never waits for the target or the disk.
func (s *Sink) Stats() Stats {
	s.mu.LockFirst()
	st := s.stats
	s.mu.Unlock()
	st.Batches, st.Failures = s.loop.Successes.Load(), s.loop.Failures.Load()
	return st
}

// Stall returns the verdict on the backlog.
func (s *Sink) Stall() Stall { return publicStall(s.verdict()) }

func (s *Sink) verdict() delivery.Stall {
	s.mu.LockFirst()
	defer s.mu.Unlock()
	return s.meter.Verdict(time.Now(), s.pending())
}

// Backlog returns how many messages are pending, and the time since the last completion. Both are 0 when it is empty.
func (s *Sink) Backlog() (pending uint64, since time.Duration) {
	v := s.verdict()
	return v.Pending, v.Since
}

// Bounds returns the bounds of the stall verdict.
func (s *Sink) Bounds() (noProgressFor time.Duration, maxPending uint64) {
	return s.meter.NoProgressFor, s.meter.MaxPending
}

func (s *Sink) pending() uint64 { return s.stats.Accepted - s.stats.Delivered - s.stats.GivenUp }
