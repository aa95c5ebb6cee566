// Package tailer reads a queue, from any process.
//
// Every tailer sees the same messages in the same order, each whole and verified by its checksum. A tailer maps
// the queue's files and reads them in place, so it needs no server, and without a name only read permission.
// A named tailer can commit its place, and resumes there when it is opened again.
//
// Read with the iterators [Tailer.All], [Tailer.Follow] and [Tailer.Backward], whose messages stay valid, or with
// [Tailer.Next] and [Tailer.TryNext], which copy nothing. Errors are named in package queue.
package tailer

import (
	"bytes"
	"sync"
	"time"
	"unsafe"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/queue"
)

// Message is one message of a queue.
type Message struct {
	Index uint64
	// Data is the message. From an iterator it is a copy, unless the tailer has ZeroCopy. From Next and TryNext it
	// points into the read-only mapping of the file, and is valid until the tailer's next call or Close: keep a Clone.
	Data []byte
	// Epoch is the run of the appender that wrote it.
	Epoch uint64
	// UnixMilli is the millisecond of its Time, and Nanos are the nanoseconds past that.
	UnixMilli int64
	Nanos     int64

	_ int64 // Go copies 56 bytes with overlapping moves, which stall and double the time of a read
}

// fromStore returns the store's message as a Message. The two have the same fields, but Go converts no structs with blank ones.
func fromStore(m *store.Message) *Message { return (*Message)(unsafe.Pointer(m)) }

// Time returns when the message was appended, to the nanosecond. In a burst it may be up to 20 µs early; see appender.WithExactTime.
// Times never decrease with the index, unless the clock was set back by more than a second or the writer gave times of its own.
func (m Message) Time() time.Time { return time.Unix(m.UnixMilli/1e3, m.UnixMilli%1e3*1e6+m.Nanos) }

// Position returns the name to keep for the message, for [Tailer.MoveAfter] and [Tailer.CommitThrough].
func (m Message) Position() queue.Position { return queue.Position{Epoch: m.Epoch, Index: m.Index} }

// Clone returns the message with its own copy of Data, which stays valid for ever.
func (m Message) Clone() Message {
	m.Data = bytes.Clone(m.Data)
	return m
}

// Tailer is a reader's place in a queue. It is for one goroutine at a time, except for CommitThrough and Close.
type Tailer struct {
	cursor   store.Cursor
	zeroCopy bool

	commitMu sync.Mutex      // keeps commits apart from each other, and from Close
	bookmark *store.Bookmark // nil without a name
}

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

func open(path string, o options) (*Tailer, error) {
	openDir := store.Open
	if o.named {
		openDir = store.OpenQueue
	}
	dir, err := openDir(path)
	if err != nil {
		return nil, public(err)
	}
	t := &Tailer{zeroCopy: o.zeroCopy}
	t.cursor.Init(dir, o.cursor)
	if o.named {
		err = t.resume(dir, o.name)
	} else {
		err = t.cursor.MoveToStart()
	}
	if err != nil {
		_ = t.Close()
		return nil, public(err)
	}
	return t, nil
}

// public returns the store's error as the type that package queue declares for it, if there is one.
func public(err error) error {
	switch e := err.(type) { //nolint:errorlint // errors.As converts one that is wrapped
	case *core.DamageError:
		return (*queue.DamageError)(e)
	case *core.GapError:
		return (*queue.GapError)(e)
	case *core.RewindError:
		return (*queue.RewindError)(e)
	}
	return err
}

// NextIndex returns the index of the message that comes next.
func (t *Tailer) NextIndex() uint64 { return t.cursor.NextIndex() }

// Source says where a message comes from.
type Source struct {
	Queue queue.ID
	// Salt is random for each segment. With the index, it names a message among all queues and their copies.
	Salt uint64
}

// Source describes the message that TryNext or Next returned last. Like its Data, it holds until the next call.
func (t *Tailer) Source() Source {
	id, salt := t.cursor.Source()
	return Source{id, salt}
}

// Close unmaps the queue and lets go of the name. It does not commit. Any goroutine may call it, and a
// waiting Next then returns queue.ErrClosed. Data that points into the file is gone at once, so to
// stop a goroutine that may be using it, cancel its context and let it close the tailer.
func (t *Tailer) Close() error {
	if !t.cursor.Close() || t.bookmark == nil {
		return nil
	}
	t.commitMu.Lock()
	defer t.commitMu.Unlock()
	return t.bookmark.Close()
}
