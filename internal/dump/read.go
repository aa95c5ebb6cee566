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

// reader feeds messages from the tailer to the pipeline.
type reader struct {
	job      *Job
	tailer   *tailer.Tailer
	span     span
	pipeline *pipeline
	stopped  atomic.Bool // cheaper than asking the context at each message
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
		if !ok && err == nil {
			if !r.job.Follow || r.span.damage != nil {
				break
			}
			msg, err = r.wait(ctx)
		}
		if err == nil {
			err = r.take(&msg)
		} else {
			err = r.skip(err)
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
			if err = r.pipeline.add(msg.Position(), msg.Time(), msg.Data); err == nil && msg.Index == r.span.first {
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
	pos, t := msg.Position(), msg.Time()
	if pos.Index >= r.span.bound {
		return errDone
	}
	if j := r.job; r.span.checkEach {
		if !j.Until.IsZero() && t.After(j.Until) {
			return errDone
		}
		if pos.Index < r.span.first || t.Before(j.Since) {
			return nil
		}
	}
	if err := r.pipeline.add(pos, t, msg.Data); err != nil {
		return err
	}
	packed, count := r.tailer.RestOfBatch()
	if count == 0 {
		return nil
	}
	rest := batch{core.Position{Epoch: pos.Epoch, Index: pos.Index + 1}, t, packed, count}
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

// wait writes what is pending, and then waits for the next message.
func (r *reader) wait(ctx context.Context) (tailer.Message, error) {
	if err := r.pipeline.flush(); err != nil {
		return tailer.Message{}, err
	}
	if until := r.job.Until; !until.IsZero() {
		// A message stamped just before the bound may appear a little after it.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, until.Add(100*time.Millisecond), errDone)
		defer cancel()
	}
	for out := r.pipeline.out; out.owesCommit() && ctx.Err() == nil; {
		brief, cancel := context.WithTimeout(ctx, longestPoll)
		msg, err := r.tailer.Next(brief)
		cancel()
		if err == nil || !errors.Is(err, brief.Err()) {
			return msg, err
		}
		if err := out.settle(); err != nil {
			return msg, err
		}
	}
	msg, err := r.tailer.Next(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		err = context.Cause(ctx)
	}
	return msg, err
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
	return errors.As(err, new(*queue.GapError)) || errors.As(err, new(*queue.RewindError))
}
