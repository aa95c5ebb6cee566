package dump

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/tailer"
)

// chronicleReader feeds the messages of a Chronicle queue to the pipeline.
type chronicleReader struct {
	*chronicle.Reader
	job         *Job
	first, next uint64      // the indexes to print
	lastCall    time.Time   // for a follower with Until, when no more selected messages can come
	stopped     atomic.Bool // cheaper than asking the context at each message
}

// runChronicle is run for the directory of a Chronicle queue.
func (j *Job) runChronicle(ctx context.Context) error {
	reader, err := chronicle.Open(j.Path)
	if err != nil {
		return err
	}
	defer reader.Close()
	r := &chronicleReader{Reader: reader, job: j, next: j.Next}
	context.AfterFunc(ctx, func() { r.stopped.Store(true) })
	sp, err := r.locate(ctx)
	if err != nil {
		return err
	}
	return j.print(ctx, &committer{Output: j.Out}, sp, func(p *pipeline) error {
		if j.Reverse {
			return r.backward(ctx, func(msg *tailer.Message) error { return p.add(msg) })
		}
		return r.forward(ctx, p)
	})
}

// locate turns the selection into indexes. A message may be from any time in its cycle, so times select whole cycles.
func (r *chronicleReader) locate(ctx context.Context) (span, error) {
	j := r.job
	if j.First != nil {
		r.first = *j.First
	}
	if j.Since != nil {
		r.first = max(r.first, r.IndexAt(*j.Since))
	}
	if j.Until != nil {
		r.lastCall = j.Until.Add(r.RollCycle().Length)
		r.next = min(r.next, r.IndexAt(r.lastCall))
	}
	// Damage that hides the end must not hide the messages before it, when reading forward.
	end, bound := uint64(Unbounded), r.next
	if err := r.MoveToEnd(); err == nil {
		end = r.NextIndex()
	} else if j.Reverse || j.Last != Unbounded || !isDamage(err) {
		return span{}, err
	}
	if j.First != nil && *j.First > end && !j.Follow {
		return span{}, fmt.Errorf("index %d is past the end: the next index is %d", *j.First, end)
	}
	r.next = min(r.next, end)
	sp := span{next: r.next}
	if j.Last != Unbounded && !j.Reverse {
		if sp.damage = r.findLast(ctx); sp.damage != nil && !isDamage(sp.damage) {
			return sp, sp.damage
		}
	}
	if j.Follow {
		r.next = bound
	}
	return sp, nil
}

// findLast raises first to leave job.Last kept messages.
func (r *chronicleReader) findLast(ctx context.Context) error {
	f, wanted, reached := r.job.newFormatter(), r.job.Last, r.next
	err := r.backward(ctx, func(msg *tailer.Message) error {
		if wanted == 0 {
			return errDone
		}
		if reached = msg.Index; f.keep(0, msg.Data) {
			wanted--
		}
		return nil
	})
	r.first = max(r.first, reached)
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

// backward and forward return why they stopped, which is never nil.
func (r *chronicleReader) backward(ctx context.Context, take func(*tailer.Message) error) error {
	r.MoveTo(r.next)
	var taken tailer.Message
	for msg, err := range r.Backward() {
		switch {
		case r.stopped.Load():
			return context.Cause(ctx)
		case err != nil:
			return err
		case msg.Index < r.first:
			return errDone
		}
		taken = tailer.Message{Index: msg.Index, Data: msg.Data, UnixMilli: r.TimeOf(msg.Index).UnixMilli()}
		if err := take(&taken); err != nil {
			return err
		}
	}
	return errDone
}

func (r *chronicleReader) forward(ctx context.Context, p *pipeline) error {
	for r.MoveTo(r.first); r.NextIndex() < r.next; {
		if r.stopped.Load() {
			return context.Cause(ctx)
		}
		msg, ok, err := r.TryNext()
		if !ok && err == nil {
			msg, err = r.wait(ctx, p)
		}
		if err == nil && msg.Index < r.next {
			err = p.add(&tailer.Message{Index: msg.Index, Data: msg.Data, UnixMilli: r.TimeOf(msg.Index).UnixMilli()})
		}
		if err != nil {
			return err
		}
	}
	return errDone
}

// wait writes what is pending, and then returns the next message, if the job follows the queue.
func (r *chronicleReader) wait(ctx context.Context, p *pipeline) (chronicle.Message, error) {
	if !r.job.Follow {
		return chronicle.Message{}, errDone
	}
	if err := p.flush(); err != nil {
		return chronicle.Message{}, err
	}
	if r.job.Until != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, r.lastCall, errDone)
		defer cancel()
	}
	msg, err := r.Next(ctx)
	return msg, causeOf(ctx, err)
}
