package dump

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/chronq/chronq/tailer"
)

// SourceError is an error that came from one of several queues.
type SourceError struct {
	Path string
	Err  error
}

func (e *SourceError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *SourceError) Unwrap() error { return e.Err }

// mergeReader feeds the messages of several queues to the pipeline, in time order.
type mergeReader struct {
	job      *Job
	sources  []*source
	pipeline *pipeline
	merger   *tailer.Merger
	next     []uint64 // for each source, the index after the last message that the merger returned
	ended    []bool
	open     int    // how many sources have not ended
	surplus  uint64 // how many kept messages to leave out at the start
}

func (j *Job) runMerge(ctx context.Context) (err error) {
	r := mergeReader{job: j}
	var whole span
	for i, path := range j.paths() {
		s, openErr := j.open(ctx, i)
		if openErr != nil {
			return causeOf(ctx, &SourceError{path, openErr})
		}
		defer func() { err = errors.Join(err, s.tailer.Close()) }()
		r.sources = append(r.sources, s)
		j.total.Add(s.count())
		whole.next, whole.found = max(whole.next, s.span.next), whole.found+s.span.found
		if s.span.damage != nil {
			whole.damage = &SourceError{path, s.span.damage}
		}
	}
	// Each queue starts at its own last messages, and the last of all are among those.
	r.surplus = whole.found - min(whole.found, j.Last)
	return j.print(ctx, &committer{Output: j.Out}, whole, func(p *pipeline) error {
		r.pipeline = p
		if j.Reverse {
			return r.backward(ctx)
		}
		return r.forward(ctx, j.Follow && whole.damage == nil)
	})
}

// forward returns why it stopped, which is never nil.
func (r *mergeReader) forward(ctx context.Context, follow bool) error {
	var tailers []*tailer.Tailer
	for _, s := range r.sources {
		tailers, r.next = append(tailers, s.tailer), append(r.next, s.tailer.NextIndex())
	}
	r.merger, r.ended, r.open = tailer.Merge(tailers...), make([]bool, len(tailers)), len(tailers)
	for i := range r.sources {
		r.endAtBound(i)
	}
	noWait, cancel := context.WithCancel(context.Background())
	cancel()

	for r.open > 0 && r.pipeline.err == nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var msg tailer.Merged
		var ok bool
		var err error
		if follow {
			msg, ok, err = r.nextWithin(noWait)
		} else {
			msg, ok, err = r.merger.TryNext()
		}
		switch {
		case ok || err != nil:
			err = r.take(&msg, err)
		case follow:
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

// nextWithin is the merger's Next, except that the end of ctx is no error.
func (r *mergeReader) nextWithin(ctx context.Context) (tailer.Merged, bool, error) {
	msg, err := r.merger.Next(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		return msg, false, nil
	}
	return msg, err == nil, err
}

// wait writes what is pending, and then takes the next message. It may return without one.
func (r *mergeReader) wait(ctx context.Context) error {
	if err := r.pipeline.flush(); err != nil {
		return err
	}
	if until := r.job.Until; until != nil && !r.sources[0].untilPassed {
		timeout := time.Until(until.Add(publishDelay))
		if timeout <= 0 {
			return r.passUntil(*until)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if msg, ok, err := r.nextWithin(ctx); ok || err != nil {
		return r.take(&msg, err)
	}
	return nil
}

func (r *mergeReader) passUntil(until time.Time) error {
	for i, s := range r.sources {
		if err := s.passUntil(until); err != nil {
			return &SourceError{s.path, err}
		}
		r.endAtBound(i)
	}
	return nil
}

// take passes on a message from the merger, or deals with the error that came in its place.
func (r *mergeReader) take(msg *tailer.Merged, err error) error {
	s := r.sources[msg.Source]
	defer r.endAtBound(msg.Source)
	if err != nil {
		r.next[msg.Source] = s.tailer.NextIndex()
		return r.pipeline.skip(&SourceError{s.path, err})
	}
	r.next[msg.Source] = msg.Index + 1
	selected, err := r.job.reached(s, &msg.Message)
	switch {
	case err != nil: // the message is past Until
		s.span.bound = msg.Index
	case !selected:
	case r.surplus == 0:
		return r.pipeline.addFrom(msg.Source, &msg.Message)
	case r.pipeline.formatter.keep(msg.Source, msg.Data):
		r.surplus--
	}
	return nil
}

// endAtBound stops reading a source if all of its selection has been read.
func (r *mergeReader) endAtBound(i int) {
	if r.next[i] >= r.sources[i].span.bound && !r.ended[i] {
		r.merger.Drop(i)
		r.ended[i] = true
		r.open--
	}
}

// backwardInput reads one source from its newest message to its oldest.
type backwardInput struct {
	*source
	pull func() (tailer.Message, error, bool)
	msg  tailer.Message
}

// backward prints the messages in exactly the opposite order of forward.
func (r *mergeReader) backward(ctx context.Context) error {
	var inputs []*backwardInput // those that have a message, the oldest first
	advance := func(in *backwardInput) error {
		for {
			msg, err, ok := in.pull()
			switch {
			case !ok || err == nil && msg.Index < in.span.first:
				return nil
			case err != nil:
				if err := r.pipeline.skip(&SourceError{in.path, err}); err != nil {
					return err
				}
				continue
			}
			in.msg = msg // its Data is valid until the next pull
			at, _ := slices.BinarySearchFunc(inputs, in, func(a, b *backwardInput) int {
				return cmp.Or(a.msg.Time().Compare(b.msg.Time()), a.number-b.number)
			})
			inputs = slices.Insert(inputs, at, in)
			return nil
		}
	}
	for _, s := range r.sources {
		if s.count() == 0 {
			continue
		}
		pull, stop := iter.Pull2(s.tailer.Backward())
		defer stop()
		if err := advance(&backwardInput{source: s, pull: pull}); err != nil {
			return err
		}
	}
	for len(inputs) > 0 {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		in := inputs[len(inputs)-1]
		inputs = inputs[:len(inputs)-1]
		var err error
		if r.job.inTime(&in.span, &in.msg) {
			err = r.pipeline.addFrom(in.number, &in.msg)
		}
		if err == nil && in.msg.Index > in.span.first { // stopping there keeps damage before the selection out of it
			err = advance(in)
		}
		if err != nil {
			return err
		}
	}
	return errDone
}
