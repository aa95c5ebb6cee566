package dump

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// publishDelay is how long after its time a message is still expected to appear.
const publishDelay = tailer.DefaultMergeDelay

// reader feeds messages from one queue to the pipeline.
type reader struct {
	*source
	job      *Job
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
		switch {
		case ok:
			err = r.take(&msg)
		case err != nil:
			err = r.pipeline.skip(err)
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
			err = r.pipeline.skip(err)
		case msg.Index < r.span.first:
			err = errDone
		default:
			if r.job.inTime(&r.span, &msg) {
				err = r.pipeline.add(&msg)
			}
			if err == nil && msg.Index == r.span.first { // stopping here keeps damage before the selection out of it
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
	if r.job.Follow || r.span.unordered {
		if selected, err := r.job.reached(r.source, msg); !selected {
			return err
		}
	}
	if err := r.pipeline.add(msg); err != nil || r.pipeline.pacer != nil {
		return err
	}
	packed, count := r.tailer.RestOfBatch()
	if count == 0 {
		return nil
	}
	rest := batch{heading{Position: queue.Position{Epoch: msg.Epoch, Index: msg.Index + 1}, time: msg.Time()}, packed, count}
	for rest.count > 0 && rest.first.Index < r.span.bound {
		head, ok := rest.cut(int(min(r.span.bound-rest.first.Index, maxBatchCount)), chunkBytes)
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
	if err := r.pipeline.out.commitDelivered(); err != nil {
		return err
	}
	timeout := time.Hour
	if r.job.Until != nil && !r.untilPassed {
		if timeout = time.Until(r.job.Until.Add(publishDelay)); timeout <= 0 {
			return r.passUntil(*r.job.Until)
		}
	}
	if r.pipeline.out.hasUncommitted() {
		timeout = min(timeout, longestPoll)
	}
	brief, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch msg, err := r.tailer.Next(brief); {
	case err == nil:
		return r.take(&msg)
	case errors.Is(err, brief.Err()):
		return context.Cause(ctx)
	default:
		return r.pipeline.skip(err)
	}
}

// reached checks a message against the bounds that have no index, because they lay ahead when following began or because times have gone back.
// It returns errDone for a message past the end.
func (j *Job) reached(s *source, msg *tailer.Message) (selected bool, err error) {
	if s.span.unordered && msg.Index < s.span.next {
		return j.inTime(&s.span, msg), nil
	}
	if j.Until != nil && msg.Time().After(*j.Until) {
		return false, errDone
	}
	return msg.Index >= s.span.first && (j.Since == nil || !msg.Time().Before(*j.Since)), nil
}

// passUntil turns until, which has gone by, into an index. It asks a second tailer, which also sees what has yet to become durable.
func (s *source) passUntil(until time.Time) error {
	t, err := tailer.Open(s.path)
	if err != nil {
		return err
	}
	err = t.MoveToTime(until.Add(time.Nanosecond))
	s.span.bound, s.untilPassed = min(s.span.bound, max(s.span.next, t.NextIndex())), true
	return errors.Join(err, t.Close())
}

// skip reports a gap or a rewind, in its place among the messages. It returns any other error.
func (p *pipeline) skip(err error) error {
	if !passable(err) {
		return err
	}
	if err := p.flush(); err != nil {
		return err
	}
	p.job.Notef("%v", err)
	return nil
}

// passable reports whether a tailer goes on after err.
func passable(err error) bool {
	_, gap := errors.AsType[*queue.GapError](err)
	_, rewind := errors.AsType[*queue.RewindError](err)
	return gap || rewind
}
