package sink

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"unsafe"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
)

// queueWriter appends parcels to a queue. A failed sync finishes an appender, so it opens another when it needs one.
type queueWriter struct {
	dir     string
	options []appender.Option
	copier  copier

	mu      sync.Mutex
	current *appender.Appender // nil before the first use and after a failed sync
	next    uint64             // where the last one that failed had got to
	lost    error              // what its successor did not find, until a sync has said so

	group syncGroup
}

func newQueueWriter(dir string, r *reporter, options ...appender.Option) *queueWriter {
	w := &queueWriter{dir: dir, options: append([]appender.Option{appender.WithLogger(slog.New(relay{reporter: r}))}, options...)}
	w.group.sync = w.sync
	return w
}

// copier is the BatchAppender. A parcel already has the layout of a batch.
type copier struct{ p *parcel }

func (c *copier) WriteMessages(addr unsafe.Pointer, maxBytes, _ int) uint64 {
	return appender.Pack(c.p.count, copy(unsafe.Slice((*byte)(addr), maxBytes), c.p.data))
}

func (w *queueWriter) open() (*appender.Appender, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		a, err := appender.Open(w.dir, w.options...)
		if err != nil {
			return nil, err
		}
		if next := a.NextIndex(); next < w.next {
			w.lost = fmt.Errorf("sink: %s lost after a failed sync: %w", messages(w.next-next), queue.ErrFailed)
		}
		w.current = a
	}
	return w.current, nil
}

// check returns err, which came from a, and drops a if err says that it is finished.
func (w *queueWriter) check(a *appender.Appender, err error) error {
	if errors.Is(err, queue.ErrFailed) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.current == a {
			w.current, w.next = nil, a.NextIndex()
			_ = a.Close() // it can only repeat err
		}
	}
	return err
}

// window opens the queue, and returns the bytes that its appender offers a batch, or 0 if it has none to offer now.
func (w *queueWriter) window() (bytes int, err error) {
	a, err := w.open()
	if err != nil {
		return 0, err
	}
	_, _, _ = a.AppendBatch(0, appender.BatchAppenderFunc(func(_ unsafe.Pointer, maxBytes, _ int) uint64 {
		bytes = maxBytes
		return 0
	}))
	return bytes, nil
}

// append writes all of p or none of it.
func (w *queueWriter) append(p *parcel) error {
	a, err := w.open()
	if err != nil {
		return err
	}
	before := a.NextIndex()
	if p.count == 1 { // an idle sink's message is visible sooner in a frame of its own
		_, err = a.Append(p.data[prefixBytes:])
	} else {
		w.copier.p = p
		_, _, err = a.AppendBatch(len(p.data), &w.copier)
		w.copier.p = nil
	}
	if w.check(a, err) != nil && a.NextIndex() > before {
		return nil // even if a sync of its own failed: it is published, and a retry would repeat it
	}
	return err
}

func (w *queueWriter) sync() error {
	a, err := w.open()
	if err != nil {
		return err
	}
	return errors.Join(w.check(a, a.Sync()), w.takeLost())
}

func (w *queueWriter) takeLost() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	err, w.lost = w.lost, nil
	return err
}

// close syncs and closes the queue, if it was ever opened.
func (w *queueWriter) close() error {
	<-w.group.syncs.idle()
	if w.current == nil && w.next == 0 {
		return nil
	}
	a, err := w.open() // after a failed sync, recovery is what makes the tail durable
	if err != nil {
		return err
	}
	return errors.Join(a.Close(), w.takeLost())
}
