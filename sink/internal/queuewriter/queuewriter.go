// Package queuewriter appends batches to a queue as its only appender. It serves a Sink, and a Forwarder's dead letters.
//
// A failed sync ends an appender, so a [Writer] opens another when it next needs one, and reports what was lost in between.
package queuewriter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// Writer is safe for concurrent use, with one Append at a time. Its calls cannot be cancelled.
type Writer struct {
	dir     string
	options []appender.Option
	end     atomic.Uint64 // the index after the last message that the current or last appender took
	initMu  sync.Mutex

	mu      sync.Mutex
	current *appender.Appender // nil before the first use and after a failed sync
	id      queue.ID           // of the queue that was opened last
	failure error              // why the last appender ended
	lost    error              // says what a new appender did not find, until Sync or Close has returned it
}

// New returns a writer that opens the queue when it is first used.
func New(dir string, options ...appender.Option) *Writer { return &Writer{dir: dir, options: options} }

// Open returns the appender, and opens one if there is none.
func (w *Writer) Open() (*appender.Appender, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		a, err := appender.Open(w.dir, w.options...)
		if err != nil {
			return nil, err
		}
		if kept, end := a.NextIndex(), w.end.Swap(0); end > 0 && a.ID() != w.id {
			w.lost = fmt.Errorf("sink: the earlier messages are not in the queue that is now at %q: %w", w.dir, w.failure)
		} else if kept < end {
			w.lost = fmt.Errorf("sink: %s lost: %w", delivery.Messages(end-kept), w.failure)
		}
		w.current, w.id = a, a.ID()
	}
	return w.current, nil
}

// use calls f with the appender, and drops the appender if the error says that it has failed.
func (w *Writer) use(f func(*appender.Appender) error) error {
	a, err := w.Open()
	if err != nil {
		return err
	}
	if err = f(a); errors.Is(err, queue.ErrFailed) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.current == a {
			w.current, w.failure = nil, err
			_ = a.Close() // it can only repeat err
		}
	}
	return err
}

// Append writes all of p or none of it.
func (w *Writer) Append(_ context.Context, p *delivery.Pending) error {
	published := false
	err := w.use(func(a *appender.Appender) error {
		first, count, err := a.AppendPacked(p.Data, p.Changes...)
		published = count > 0
		if published {
			w.end.Store(first + uint64(count))
		}
		return err
	})
	if published {
		return nil // even if a sync that came with the append failed, since a retry would repeat the messages
	}
	return err
}

// InitCheckpoint sets a checkpoint unless it exists, and returns the value that it then has.
func (w *Writer) InitCheckpoint(_ context.Context, name string, value []byte) (current []byte, err error) {
	w.initMu.Lock()
	defer w.initMu.Unlock()
	err = w.use(func(a *appender.Appender) error {
		current, err = InitCheckpoint(a, name, value)
		return err
	})
	return current, err
}

// InitCheckpoint does the work of [Writer.InitCheckpoint]. The caller allows one call at a time.
func InitCheckpoint(a *appender.Appender, name string, value []byte) ([]byte, error) {
	if current, ok := a.Checkpoint(name); ok {
		return current, nil
	}
	_, err := a.AppendWithCheckpoint(nil, name, value)
	return value, err
}

// Sync makes all that was appended durable.
func (w *Writer) Sync(context.Context) error {
	return errors.Join(w.use((*appender.Appender).Sync), w.takeLost())
}

func (w *Writer) takeLost() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	err, w.lost = w.lost, nil
	return err
}

// Close syncs and closes the queue, if it was ever opened. No other call may be under way.
func (w *Writer) Close(context.Context) error {
	if w.current == nil && w.failure == nil {
		return nil
	}
	a, err := w.Open() // after a failed sync, it is recovery that makes the tail durable
	if err != nil {
		return err
	}
	return errors.Join(a.Close(), w.takeLost())
}
