// Package shared lets several processes write to one queue, which still has one appender.
//
// Each process has a [Writer]. The one that gets the lock on writers.lock is the holder: it opens the appender and
// listens on the Unix socket writers.sock, both in the queue's directory. The others connect and send it their batches.
// When the holder exits or dies, the connections end, and each writer again tries to connect or to get the lock.
//
// A writer numbers its batches, and sends the next only when the last is acknowledged. The holder appends each batch
// together with a checkpoint that holds its number. So when a batch is sent again, because the holder died before it
// could answer, the next holder knows whether the queue has it.
//
// A writer also keeps an empty file of its own locked for as long as it lives. When the holder finds such a file
// unlocked, that writer will never send again, so the holder removes the file and the checkpoint.
package shared

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

const (
	// lockPatience is how long an appender that does not share may have the queue before that is an error.
	// A holder that was just killed looks like one for a moment, since its locks are released one by one.
	lockPatience = 2 * time.Second
	// The pause between two looks for a holder grows up to maxPause, or is errorPause after an error.
	maxPause, errorPause = 20 * time.Millisecond, 200 * time.Millisecond
)

var (
	errTryAgain = errors.New("another writer is opening or closing the queue")
	errLinkLost = errors.New("the holder is gone")
)

// link is a writer's way to the appender: a connection, or the holder itself if that is in this Writer.
type link interface {
	// call returns errLinkLost if the link ended before the answer came.
	call(ctx context.Context, r *request) (reply, error)
	// lifetime ends when the link is of no more use.
	lifetime() context.Context
	close() error
}

// Writer is safe for concurrent use, with one Append and one Sync at a time.
type Writer struct {
	dir      string
	options  []appender.Option
	id       writerID
	lifeFile *sys.File // locked while this writer lives

	acked        atomic.Uint64 // the number of the last batch that a holder acknowledged
	reportedLoss uint64        // the last batch that Sync has reported as lost

	mu      sync.Mutex
	link    link          // nil while there is no holder
	linkErr error         // why there is none, unless it is only a matter of time
	changed chan struct{} // closed and replaced when those two change

	stop     func()
	stopped  chan struct{}
	closeErr error
}

// Open joins the writers of the queue at dir, which it creates if need be.
// If a holder is slow to open or close the queue, Open returns without a link, and the first calls wait for one.
func Open(dir string, options ...appender.Option) (*Writer, error) {
	if dir == "" {
		return nil, errors.New("the queue's path is empty")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &Writer{dir: dir, options: options, changed: make(chan struct{}), stop: stop, stopped: make(chan struct{})}
	rand.Read(w.id[:])
	go w.stayLinked(ctx)

	limit, cancel := context.WithTimeout(ctx, 2*lockPatience)
	defer cancel()
	if _, err := w.awaitLink(limit); err != nil && !errors.Is(err, limit.Err()) {
		return nil, errors.Join(err, w.leave())
	}
	return w, nil
}

// stayLinked finds a new link whenever there is none, until ctx ends. It does so even while the writer
// is idle, since it takes an appender to sync what a dead holder left, and to apply retention.
func (w *Writer) stayLinked(ctx context.Context) {
	defer close(w.stopped)
	defer w.removeLifeFile()
	for l := w.findLink(ctx); l != nil; l = w.findLink(ctx) {
		w.setLink(l, nil)
		select {
		case <-l.lifetime().Done():
			_ = l.close() // if the appender failed, the next Sync finds out what that cost
		case <-ctx.Done():
			w.removeLifeFile() // first, so that the holder knows that this writer is gone for good
			w.closeErr = l.close()
		}
	}
}

// findLink tries to connect or to become the holder until it succeeds. It returns nil when ctx ends.
func (w *Writer) findLink(ctx context.Context) link {
	var lockedSince time.Time
	for pause := time.Millisecond / 2; ctx.Err() == nil; pause = min(2*pause, maxPause) {
		l, err := w.tryLink()
		if err == nil {
			return l
		}
		locked := errors.Is(err, queue.ErrLocked)
		if locked && lockedSince.IsZero() {
			lockedSince = time.Now()
		}
		if errors.Is(err, errTryAgain) || locked && time.Since(lockedSince) < lockPatience {
			err = nil
		} else {
			pause = errorPause
		}
		w.setLink(nil, err)
		delivery.Sleep(ctx, nil, pause)
	}
	return nil
}

func (w *Writer) setLink(l link, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.link, w.linkErr = l, err
	close(w.changed)
	w.changed = make(chan struct{})
}

// awaitLink returns a link that works, or the error that stands in the way of one.
func (w *Writer) awaitLink(ctx context.Context) (link, error) {
	for {
		w.mu.Lock()
		l, err, changed := w.link, w.linkErr, w.changed
		w.mu.Unlock()
		if err != nil || l != nil && l.lifetime().Err() == nil {
			return l, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// call sends r to one holder after another until one answers. Every kind of request is safe to repeat.
func (w *Writer) call(ctx context.Context, r request) (reply, error) {
	r.Writer, r.Acked = w.id, w.acked.Load()
	for {
		l, err := w.awaitLink(ctx)
		if err != nil {
			return reply{}, err
		}
		if answer, err := l.call(ctx, &r); !errors.Is(err, errLinkLost) {
			return answer, err
		}
	}
}

// Append writes all of p or none of it. After an error it may be either, and a call with the same p does not repeat it.
func (w *Writer) Append(ctx context.Context, p *delivery.Pending) error {
	_, err := w.call(ctx, request{requestHeader{Kind: kindAppend, Batch: p.Number}, p.Changes, p.Data})
	if err == nil {
		w.acked.Store(p.Number)
	}
	return err
}

// Sync makes all that was appended durable.
func (w *Writer) Sync(ctx context.Context) error {
	answer, err := w.call(ctx, request{requestHeader: requestHeader{Kind: kindSync}})
	if err == nil && answer.Lost > w.reportedLoss {
		w.reportedLoss = answer.Lost
		return fmt.Errorf("sink: messages were lost after a failed sync, or with a queue that was moved: %w", queue.ErrFailed)
	}
	return err
}

// InitCheckpoint sets a checkpoint unless it exists, and returns the value that it then has.
func (w *Writer) InitCheckpoint(ctx context.Context, name string, value []byte) ([]byte, error) {
	answer, err := w.call(ctx, request{requestHeader{Kind: kindInit}, []appender.Checkpoint{{Name: name, Value: value}}, nil})
	return answer.value, err
}

// Close syncs what this writer appended, and leaves. If it is the holder, another writer takes over.
func (w *Writer) Close(ctx context.Context) (err error) {
	if w.acked.Load() > 0 {
		err = w.Sync(ctx)
	}
	return errors.Join(err, w.leave())
}

func (w *Writer) leave() error {
	w.stop()
	<-w.stopped
	return w.closeErr
}
