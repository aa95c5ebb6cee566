package sink

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/queue"
)

// ErrFull is returned by TryEmit when the sink has no room.
var ErrFull = errors.New("sink: full")

var errClosed = fmt.Errorf("sink: %w", queue.ErrClosed)

// Sink takes messages from any number of goroutines into bounded memory, and delivers them in
// batches, in the order it accepted them. Each is either delivered or given up and reported.
// It is safe for concurrent use. After Close its calls return [queue.ErrClosed].
type Sink struct {
	gate gate

	// Guarded by gate.
	open       *bundle // the one being filled, if any; it is also the tail
	head, tail *bundle // all that is not finished, oldest first
	held       int     // bytes that count against the memory limit
	waiters    []*waiter
	batching   batching
	sizeHint   int
	meter      meter
	streamed   int // bytes delivered into the queue without a break, until streamedAt
	streamedAt time.Time
	asleep     bool  // the worker wants to be woken for a new or a full bundle
	flushing   bool  // a Flush has begun since the last failure
	failure    error // of the last attempt
	closing    time.Time

	// Fixed.
	target      Target       // nil into a queue
	queue       *queueWriter // nil into a Target
	memoryLimit int
	overhead    int // bytes held for each message beside its own
	stepped     bool
	writeWaits  bool
	id          queue.ID
	epoch, salt uint64
	report      *reporter

	loop       loop
	record     route
	msgs       []Message     // the loop's view of the head
	turn       chan struct{} // held by whoever runs the loop
	wake       chan struct{}
	nextBundle atomic.Pointer[bundle] // a spare that is quicker to get than one from another core's pool
	spare      sync.Pool              // of *bundle
	cancel     func()
	ended      chan struct{} // closed when the worker has ended
	endErr     error
	closed     chan struct{}
	closeErr   error

	deliveredCount, givenUpCount, fullCount atomic.Uint64

	lost atomic.Pointer[error] // why messages were given up, until a Flush or Close has said so
}

// Open returns a sink that owns the appender of the queue at dir, and creates the queue if need be.
func Open(dir string, opts ...Option) (*Sink, error) {
	c, err := configure(forOpen, opts)
	if err != nil {
		return nil, err
	}
	s := newSink(c, slog.String("queue", dir))
	s.writeWaits = !c.bufferedWrites
	s.queue = newQueueWriter(dir, s.report, c.appender...)
	window, err := s.queue.window()
	if err != nil {
		s.report.close(context.Background())
		return nil, err
	}
	if window > 0 && !c.given["WithBatchBytes"] {
		s.batching.maxBytes = window // a batch is one frame, which should not outgrow a small segment
	}
	if !s.stepped {
		s.startWorker()
	}
	return s, nil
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
	s.target = t
	s.overhead += stampBytes
	if !s.stepped {
		s.startWorker()
	}
	return s, nil
}

func newSink(c *config, attrs ...slog.Attr) *Sink {
	s := &Sink{
		batching: c.batching, meter: c.meter, memoryLimit: c.memoryLimit, overhead: prefixBytes, stepped: c.stepped,
		epoch: uint64(time.Now().UnixMilli()),
		turn:  make(chan struct{}, 1), wake: make(chan struct{}, 1), ended: make(chan struct{}), closed: make(chan struct{}),
	}
	rand.Read(s.id[:])
	s.salt = binary.LittleEndian.Uint64(s.id[:])
	s.report = newReporter(c, s.Stall, attrs...)
	s.loop = loop{source: sinkSource{s}, report: s.report, refusalLimit: c.refusalLimit}
	s.record.schedule = c.schedule
	return s
}

func (s *Sink) startWorker() {
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	go func() {
		defer close(s.ended)
		defer cancel()
		s.turn <- struct{}{}
		defer func() { <-s.turn }()
		_ = s.loop.run(ctx) // only ever ctx's error, which Close knows of
		if s.queue != nil {
			s.endErr = s.queue.close()
		}
	}()
}

// Close refuses further messages, delivers those it holds and, into a queue, syncs and closes the appender.
// It retries until ctx ends; what is left then is given up and goes to the listener. The error says how many
// that were, and also tells of earlier losses that no Flush has returned. Later calls give the same result.
//
// A Target that ignores the end of its context is left behind after 50 ms, and its batch is given up.
func (s *Sink) Close(ctx context.Context) error {
	s.gate.lockFirst()
	first := s.closing.IsZero()
	if first {
		s.closing = time.Now()
		s.seal()
		s.turnAwayWaiters()
	}
	s.gate.unlock()

	if first {
		s.closeErr = s.shutDown(ctx)
		close(s.closed)
	} else if !await(ctx, s.closed, func() {}) {
		return ctx.Err()
	}
	return s.closeErr
}

func (s *Sink) shutDown(ctx context.Context) error {
	if s.stepped {
		s.startWorker()
	}
	s.wakeWorker()
	ended := await(ctx, s.ended, s.cancel)
	s.report.watch.stop()
	defer s.report.close(ctx)

	left, err := s.abandon(context.Cause(ctx))
	switch {
	case ended:
		err = errors.Join(err, s.endErr)
	case left == 0:
		err = fmt.Errorf("sink: still closing: %w", context.Cause(ctx))
	}
	return s.withLoss(err)
}

// abandon gives up all that is left, and returns how much that was. The loop may be stuck
// in an attempt and come back at any time, so the bundles are only read.
func (s *Sink) abandon(cause error) (left uint64, err error) {
	s.gate.lockFirst()
	left = s.pending()
	s.givenUpCount.Add(left)
	head, failure := s.head, s.failure
	waiting := s.takeOutcomes()
	s.head, s.tail = nil, nil
	s.gate.unlock()
	if left == 0 {
		return 0, nil
	}

	reason := errors.New("closed before delivery")
	if cause != nil {
		reason = fmt.Errorf("%w: %w", reason, cause)
	}
	if failure != nil {
		reason = fmt.Errorf("%w; the last attempt: %w", reason, failure)
	}
	for b := head; b != nil; b = b.next {
		s.reportGivenUp(b, b.done, b.count, reason)
	}
	for _, o := range waiting {
		o.finish(reason)
	}
	return left, fmt.Errorf("sink: gave up %s: %w", messages(left), reason)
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

// Stats returns the counters. It takes no lock.
func (s *Sink) Stats() Stats {
	st := Stats{
		Delivered: s.deliveredCount.Load(), GivenUp: s.givenUpCount.Load(), Refused: s.fullCount.Load(),
		Batches: s.loop.batches.Load(), Failures: s.loop.failures.Load(),
	}
	st.Accepted = s.gate.count() // last, so that it is never less than its parts
	return st
}

// Stall returns the verdict on the backlog.
func (s *Sink) Stall() Stall {
	s.gate.lockFirst()
	defer s.gate.unlock()
	return s.meter.verdict(time.Now(), s.pending())
}

// Backlog returns how many messages are pending, and the time since the last completion. Both are 0 when it is empty.
func (s *Sink) Backlog() (pending uint64, since time.Duration) {
	v := s.Stall()
	return v.Pending, v.Since
}

// Bounds returns the bounds of the stall verdict.
func (s *Sink) Bounds() (noProgressFor time.Duration, maxPending uint64) {
	return s.meter.noProgressFor, s.meter.maxPending
}

func (s *Sink) pending() uint64 {
	return s.gate.accepted - s.deliveredCount.Load() - s.givenUpCount.Load()
}
