// Package tailer reads a queue, from any process.
//
// Every tailer sees the same messages in the same order, each whole and verified by its checksum.
// A tailer without a name needs only read permission. Errors are named in package queue.
package tailer

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
)

// Message is one message of a queue.
type Message struct {
	Index uint64
	// Data points into the read-only mapping of the file. It is valid until the tailer's next call or Close.
	Data []byte
	// Epoch is the run of the appender that wrote it, and UnixMilli is its Time.
	Epoch     uint64
	UnixMilli int64
}

// Time returns when the message was appended, to a few milliseconds. It never decreases with the index.
func (m Message) Time() time.Time { return time.UnixMilli(m.UnixMilli) }

// Position returns the name to keep for the message, for [Tailer.MoveAfter] and [Tailer.CommitThrough].
func (m Message) Position() core.Position { return core.Position{Epoch: m.Epoch, Index: m.Index} }

// Tailer is a reader's place in a queue. It is for one goroutine at a time, but for Close.
type Tailer struct {
	// The fast paths use these without the lock, so Close touches only their atomic fields.
	hand   hand
	closed atomic.Bool
	reader store.Reader // behind the messages in hand, and the batch that they come from
	run    layout.Run   // its Mem is nil while the slow path has something to say

	mu       sync.Mutex // keeps Close and the slow paths apart
	batchAt  int        // the offset of the batch in hand
	dir      *store.Dir
	bookmark *store.Bookmark // nil without a name
	notice   error           // what the next read has to say before any message
	back     store.Reader    // keeps the last message of Backward valid
	chunk    []byte          // room for the copies that iterators yield
	waiter
	options
}

var errClosed = fmt.Errorf("the tailer is %w", core.ErrClosed)

// Open returns a tailer at the oldest message of the queue in dir or, if it has a name, after that name's last commit.
// dir may also be one segment file. A missing queue is queue.ErrNoQueue, and nothing is created.
func Open(dir string, opts ...Option) (*Tailer, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	if o.queueWait == nil {
		return open(dir, o)
	}
	return core.RetryWhile(o.queueWait, core.ErrNoQueue, func() (*Tailer, error) { return open(dir, o) })
}

func open(dir string, o options) (t *Tailer, err error) {
	t = &Tailer{options: o, waiter: waiter{done: make(chan struct{})}}
	t.hand.timer = time.AfterFunc(time.Hour, t.hand.expire)
	t.hand.timer.Stop()
	if o.named {
		err = t.openNamed(dir)
	} else if t.dir, err = store.Open(dir); err == nil {
		err = t.MoveToStart()
	}
	if err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

// enter takes the lock, unless the tailer is closed.
func (t *Tailer) enter() error {
	t.mu.Lock()
	if t.closed.Load() {
		t.mu.Unlock()
		return errClosed
	}
	return nil
}

// NextIndex returns the index of the message that comes next.
func (t *Tailer) NextIndex() uint64 { return t.run.Next - t.hand.left() }

// Source says where a message comes from.
type Source struct {
	Queue core.ID
	// Salt is random for each segment. With the index, it names a message among all queues and their copies.
	Salt uint64
}

// Source describes the message that TryNext or Next returned last. Like its Data, it holds until the next call.
func (t *Tailer) Source() Source { return Source{t.reader.Seg.Queue, t.reader.Seg.Salt} }

// Close unmaps the queue and lets go of the name. It does not commit. Any goroutine may call it, and a
// waiting Next then returns queue.ErrClosed. The Data of the last message is gone at once, so to
// stop a goroutine that may be using it, cancel its context and let it close the tailer.
func (t *Tailer) Close() error {
	if t.closed.Swap(true) {
		return nil
	}
	t.hand.timer.Stop()
	t.hand.expire()
	close(t.done)
	t.interrupt()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeBells()
	t.dropBack()
	t.reader.Close()
	if t.bookmark != nil {
		return t.bookmark.Close()
	}
	return nil
}
