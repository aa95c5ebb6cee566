package dump

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// stampDelay is how long after its time a message may appear.
const stampDelay = 100 * time.Millisecond

// reader feeds messages from the tailer to the pipeline.
type reader struct {
	job         *Job
	tailer      *tailer.Tailer
	span        span
	pipeline    *pipeline
	stopped     atomic.Bool // cheaper than asking the context at each message
	untilPassed bool
}

// read returns why it stopped, which is never nil.
func (r *reader) read(ctx context.Context) error {
	context.AfterFunc(ctx, func() { r.stopped.Store(true) })
	if r.job.Reverse {
		return r.backward(ctx)
	}
	for r.tailer.NextIndex() < r.span.bound && r.pipeline.err == nil {
		if r.stopped.Load() {
			return context.Cause(ctx)
		}
		msg, ok, err := r.tailer.TryNext()
		switch {
		case ok:
			err = r.take(&msg)
		case err != nil:
			err = r.skip(err)
		case r.job.Follow && r.span.damage == nil:
			err = r.wait(ctx)
		default:
			err = errDone
		}
		if err != nil {
			return err
		}
	}
	return errDone
}

func (r *reader) backward(ctx context.Context) error {
	if r.span.first >= r.span.next {
		return errDone
	}
	for msg, err := range r.tailer.Backward() {
		switch {
		case r.stopped.Load():
			err = context.Cause(ctx)
		case err != nil:
			err = r.skip(err)
		case msg.Index < r.span.first:
			err = errDone
		default:
			// Stopping here keeps damage before the selection out of it.
			if err = r.pipeline.add(&msg); err == nil && msg.Index == r.span.first {
				err = errDone
			}
		}
		if err != nil {
			return err
		}
	}
	return errDone
}

// take passes on msg and, in bulk, the rest of its batch.
func (r *reader) take(msg *tailer.Message) error {
	// These bounds had no index yet if they lay ahead of a follower.
	switch {
	case msg.UnixMilli > r.span.untilMillis:
		return errDone
	case msg.Index < r.span.first || msg.UnixMilli < r.span.sinceMillis:
		return nil
	}
	if err := r.pipeline.add(msg); err != nil {
		return err
	}
	packed, count := r.tailer.RestOfBatch()
	if count == 0 {
		return nil
	}
	rest := batch{core.Position{Epoch: msg.Epoch, Index: msg.Index + 1}, msg.UnixMilli, packed, count}
	for rest.count > 0 && rest.first.Index < r.span.bound {
		head, ok := rest.cut(int(min(r.span.bound-rest.first.Index, mostAtOnce)), chunkBytes)
		if !ok {
			return malformed(r.job.Path, rest.first.Index)
		}
		if err := r.pipeline.addBatch(&head); err != nil {
			return err
		}
	}
	return nil
}

// malformed is for a frame with a sound checksum that no appender could have written.
func malformed(path string, near uint64) error {
	return fmt.Errorf("a batch in %s, near index %d, does not hold the messages it should", path, near)
}

// wait writes what is pending, and then takes the next message. It may return without one.
func (r *reader) wait(ctx context.Context) error {
	if err := r.pipeline.flush(); err != nil {
		return err
	}
	if err := r.pipeline.out.settle(); err != nil {
		return err
	}
	patience := time.Hour
	if r.job.Until != nil && !r.untilPassed {
		if patience = time.Until(r.job.Until.Add(stampDelay)); patience <= 0 {
			return r.passUntil()
		}
	}
	if r.pipeline.out.owesCommit() {
		patience = min(patience, longestPoll)
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch msg, err := r.tailer.Next(brief); {
	case err == nil:
		return r.take(&msg)
	case errors.Is(err, brief.Err()):
		return context.Cause(ctx)
	default:
		return r.skip(err)
	}
}

// passUntil turns Until into an index. It asks a second tailer, which also sees what has yet to become durable.
func (r *reader) passUntil() error {
	t, err := tailer.Open(r.job.Path)
	if err != nil {
		return err
	}
	err = t.MoveToTime(r.job.Until.Add(time.Millisecond))
	r.span.bound, r.untilPassed = min(r.span.bound, t.NextIndex()), true
	return errors.Join(err, t.Close())
}

// skip reports a gap or a rewind, in its place among the messages. It returns any other error.
func (r *reader) skip(err error) error {
	if !passable(err) {
		return err
	}
	if err := r.pipeline.flush(); err != nil {
		return err
	}
	r.job.Notef("%v", err)
	return nil
}

// passable reports whether a tailer goes on after err.
func passable(err error) bool {
	_, gap := errors.AsType[*queue.GapError](err)
	_, rewind := errors.AsType[*queue.RewindError](err)
	return gap || rewind
}
