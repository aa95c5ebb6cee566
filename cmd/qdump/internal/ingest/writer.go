package ingest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

const (
	// retryEvery is the pause between attempts on a full disk.
	retryEvery = 100 * time.Millisecond
	// stopWithin is how long a full disk is waited for after a signal.
	stopWithin = time.Second
)

// ErrBusy is what an AppendFunc returns when the batch has to wait for some other reason than a full disk.
var ErrBusy = errors.New("the process that appends to the queue takes no messages")

// AppendFunc appends one batch and its checkpoints, all or nothing. A zero time stands for now.
type AppendFunc func(at time.Time, packed []byte, changes []appender.Checkpoint) error

// Writer gathers messages into batches, and appends those in order. Set its fields, then call Start.
// It is safe for concurrent use.
type Writer struct {
	Append   AppendFunc
	MaxCount int           // of messages in a batch
	MaxBytes int           // of a batch; a larger message goes alone
	Timeout  time.Duration // how long a batch may wait for more messages
	GiveUp   bool          // a full disk is an error, since the input can be read again
	Notef    func(format string, args ...any)

	mu       sync.Mutex
	messages buffer  // those of the closed batches, then those of the open one
	closed   []batch // not yet appended
	open     batch
	timer    *time.Timer   // runs while the open batch waits for its timeout
	room     chan struct{} // not nil while appends fail; closed when they work again
	err      error         // ends the writing
	stop     context.CancelCauseFunc

	stored, waiting atomic.Uint64
	holdup          atomic.Pointer[holdup]
	started         time.Time
	appendBegan     atomic.Int64 // nanoseconds after started, or 0 between appends
}

// batch is the messages of one append. They lie in Writer.messages from start to end.
type batch struct {
	start, end, count int
	at                time.Time
	changes           []appender.Checkpoint
}

func (b *batch) isEmpty() bool { return b.count == 0 && len(b.changes) == 0 }

type holdup struct {
	since time.Time
	cause error
}

// Status is the state of a Writer at one moment.
type Status struct {
	Stored, Waiting uint64        // messages
	Cause           error         // why appends fail; nil while they work
	Waited          time.Duration // for how long they have failed, or the present one has taken
}

// Status never waits for an append.
func (w *Writer) Status() Status {
	s := Status{Stored: w.stored.Load(), Waiting: w.waiting.Load()}
	if h := w.holdup.Load(); h != nil {
		s.Cause, s.Waited = h.cause, time.Since(h.since)
	} else if began := w.appendBegan.Load(); began != 0 {
		s.Waited = time.Since(w.started) - time.Duration(began)
	}
	return s
}

// Start returns the context for the readers, which also ends when the writer has failed for good.
func (w *Writer) Start(ctx context.Context) context.Context {
	w.started = time.Now()
	ctx, w.stop = context.WithCancelCause(ctx)
	return ctx
}

// Fail ends the writing, for a failure that was noticed outside an append.
func (w *Writer) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fail(err)
}

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
		w.stop(err)
		w.resume()
	}
}

// Blocked returns nil while appends work. Otherwise it returns a channel that is closed
// when the wait is over. Until then readers must take no more input.
func (w *Writer) Blocked() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.room
}

// Change publishes changes of checkpoints together, after all the messages so far.
func (w *Writer) Change(changes ...appender.Checkpoint) error {
	return w.update(func() error {
		w.set(changes)
		return nil
	})
}

// update runs fill, which may call fits, add, set and closeBatch, and then appends what is due.
func (w *Writer) update(fill func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	err := fill()
	if w.Timeout == 0 {
		w.closeBatch()
	} else if w.timer == nil && !w.open.isEmpty() {
		w.timer = time.AfterFunc(w.Timeout, w.flush)
	}
	w.appendClosed(false)
	if w.err != nil {
		return w.err
	}
	return err
}

// fits reports whether the open batch can take a message of this size and time.
func (w *Writer) fits(size int, at time.Time) bool {
	return w.open.count == 0 || len(w.messages.b)-w.open.start+packed.PrefixSize+size <= w.MaxBytes && at.Equal(w.open.at)
}

// add puts a message in the open batch, and reports whether that is full.
func (w *Writer) add(msg []byte, at time.Time) (full bool, err error) {
	if err := w.messages.reserve(packed.PrefixSize + len(msg)); err != nil {
		return false, err
	}
	w.messages.b = packed.Append(w.messages.b, msg)
	w.open.count++
	w.open.at = at
	return w.open.count == w.MaxCount || len(msg) >= w.MaxBytes, nil
}

// set makes changes part of the open batch, in place of any earlier ones of the same names.
func (w *Writer) set(changes []appender.Checkpoint) {
	for _, c := range changes {
		w.open.changes = append(slices.DeleteFunc(w.open.changes, func(old appender.Checkpoint) bool { return old.Name == c.Name }), c)
	}
}

func (w *Writer) closeBatch() {
	if w.open.isEmpty() {
		return
	}
	w.open.end = len(w.messages.b)
	w.closed = append(w.closed, w.open)
	w.open = batch{start: w.open.end}
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *Writer) flush() {
	_ = w.update(func() error { // the error stays in w.err
		w.closeBatch()
		return nil
	})
}

// appendClosed appends the closed batches. After a failure, only a retry does.
func (w *Writer) appendClosed(isRetry bool) {
	done := 0
	for ; done < len(w.closed) && w.err == nil && (isRetry || w.room == nil); done++ {
		b := w.closed[done]
		w.appendBegan.Store(int64(time.Since(w.started)))
		err := w.Append(b.at, w.messages.b[b.start:b.end], b.changes)
		if w.appendBegan.Store(0); err != nil {
			w.holdOrFail(err)
			break
		}
		w.stored.Add(uint64(b.count))
	}
	w.closed = slices.Delete(w.closed, 0, done)
	if done > 0 && len(w.closed) == 0 {
		w.messages.dropFirst(w.open.start)
		w.open.start = 0
		if h := w.holdup.Load(); h != nil {
			w.Notef("appending again after %s", humanize.Age(time.Since(h.since)))
			w.resume()
		}
	}
	waiting := w.open.count
	for _, b := range w.closed {
		waiting += b.count
	}
	w.waiting.Store(uint64(waiting))
}

// IsDiskFull reports whether err comes from a lack of space, by the disk's limit or by the user's.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// CanPass reports whether an append that failed with err may work if it is tried again later.
func CanPass(err error) bool {
	return !errors.Is(err, queue.ErrFailed) && (IsDiskFull(err) || errors.Is(err, ErrBusy) ||
		errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM))
}

func (w *Writer) holdOrFail(err error) {
	if !CanPass(err) || w.GiveUp && !errors.Is(err, ErrBusy) {
		w.fail(err)
		return
	}
	if w.room == nil {
		w.room = make(chan struct{})
		w.holdup.Store(&holdup{time.Now(), err})
		w.Notef("%v\nReading waits, and goes on by itself once appending works again.", err)
	}
	time.AfterFunc(retryEvery, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.appendClosed(true)
	})
}

func (w *Writer) resume() {
	if w.room != nil {
		close(w.room)
		w.room = nil
		w.holdup.Store(nil)
	}
}

// Close appends all that is left. It waits for a full disk until shortly after ctx ends,
// and then returns that failure. Append is not called once Close has returned.
func (w *Writer) Close(ctx context.Context) error {
	w.flush()
	if room := w.Blocked(); room != nil {
		select {
		case <-room:
		case <-ctx.Done():
		}
		select {
		case <-room:
		case <-time.After(stopWithin):
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if h := w.holdup.Load(); h != nil {
		w.fail(h.cause)
	}
	err := w.err
	w.fail(queue.ErrClosed)
	return err
}
