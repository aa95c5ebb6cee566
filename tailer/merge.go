package tailer

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"
)

// DefaultMergeDelay is the [Merger.Delay] that [Merge] sets.
const DefaultMergeDelay = 100 * time.Millisecond

// Merged is a message from one of a Merger's tailers.
type Merged struct {
	Message
	// Source is the tailer's place among the arguments of Merge, from 0. It is set with an error from that tailer too.
	Source int
}

// Merger reads several queues as one, in the order of their messages' times. Each queue keeps its own order,
// and of two messages with the same time, the one with the lower Source comes first. It is for one goroutine at a time.
//
// An effect never comes before its cause: if a message was appended after its writer had read a message of another queue,
// and their times are exact (see appender.WithExactTime), it comes after that message. This holds with any Delay.
//
// A Merger reads one message ahead in each queue. So do not move its tailers, and commit with [Tailer.CommitThrough] only.
type Merger struct {
	// Delay says how Next and Follow treat a quiet queue, which is one that has been read to its end. Its writer may have
	// read the clock for a message and not yet published it. So while any queue is quiet, a message is held back until it is Delay old.
	// A message that takes longer than that to be published is still returned, but behind newer ones. Zero holds nothing back.
	Delay time.Duration

	ready    []*mergeInput // inputs that have a message, the newest first
	quiet    []*mergeInput // inputs that had none when they were last asked
	returned *mergeInput   // the input of the last message, whose Data must stay valid until the next call

	polls    uint64    // how many times the Merger has begun to ask all quiet inputs
	polledAt time.Time // when it last did so; zero if they must be asked again
}

// mergeInput is a tailer and the message that was read ahead from it.
type mergeInput struct {
	tailer *Tailer
	msg    Merged
	time   time.Time // of msg
	poll   uint64    // the Merger's polls when msg was read
	// A wait leaves its result here.
	found bool
	err   error
}

// Merge returns a Merger that reads each tailer from where it is now. The caller still closes the tailers.
func Merge(tailers ...*Tailer) *Merger {
	m := &Merger{Delay: DefaultMergeDelay}
	for i, t := range tailers {
		m.quiet = append(m.quiet, &mergeInput{tailer: t, msg: Merged{Source: i}})
	}
	return m
}

// Drop stops reading from a source, and forgets the message that was read ahead from it.
// Other queues no longer wait for it. Use it for a queue that is finished or damaged.
func (m *Merger) Drop(source int) {
	dropped := func(in *mergeInput) bool { return in.msg.Source == source }
	m.ready, m.quiet = slices.DeleteFunc(m.ready, dropped), slices.DeleteFunc(m.quiet, dropped)
	if m.returned != nil && dropped(m.returned) {
		m.returned = nil
	}
}

// TryNext returns the oldest message that any queue has now, or false if all are at their ends. It never waits, whatever the Delay.
// It has the errors of [Tailer.TryNext]. Data is valid until the Merger's next call.
func (m *Merger) TryNext() (Merged, bool, error) {
	in, _, err := m.pick(0)
	if in == nil {
		return Merged{}, false, nil
	}
	return in.msg, err == nil, err
}

// Next is TryNext that waits, until ctx ends, for a message and for that message's Delay. It looks at ctx only when it has to wait.
func (m *Merger) Next(ctx context.Context) (Merged, error) {
	for {
		in, held, err := m.pick(m.Delay)
		switch {
		case in != nil:
			return in.msg, err
		case ctx.Err() != nil:
			return Merged{}, ctx.Err()
		case held > 0:
			select {
			case <-ctx.Done():
			case <-time.After(held):
			}
		default:
			m.awaitAny(ctx)
		}
	}
}

// All yields what TryNext returns, until every queue is at its end. It treats errors and Data as [Tailer.All] does.
func (m *Merger) All() iter.Seq2[Merged, error] {
	return func(yield func(Merged, error) bool) {
		for {
			msg, ok, err := m.TryNext()
			if !ok && err == nil || !m.pass(yield, msg, err) {
				return
			}
		}
	}
}

// Follow yields what Next returns. When ctx ends it yields ctx's error and stops, even with messages left.
func (m *Merger) Follow(ctx context.Context) iter.Seq2[Merged, error] {
	return func(yield func(Merged, error) bool) {
		for ctx.Err() == nil {
			if msg, err := m.Next(ctx); !m.pass(yield, msg, err) {
				return
			}
		}
		yield(Merged{}, ctx.Err())
	}
}

// pass gives a message or an error to the body of a loop, and reports whether the loop goes on.
func (m *Merger) pass(yield func(Merged, error) bool, msg Merged, err error) bool {
	if err != nil {
		return yield(msg, err) && goesOnAfter(err)
	}
	if t := m.returned.tailer; !t.zeroCopy {
		kept := t.cursor.Keep()
		err := t.cursor.Err
		return yield(Merged{*fromStore(kept), msg.Source}, err) && err == nil
	}
	return yield(msg, nil)
}

// pick returns the input whose message comes next, or an input and its error.
// If it returns no input, held is how long the oldest message is still held back, or zero if there is no message.
func (m *Merger) pick(delay time.Duration) (in *mergeInput, held time.Duration, err error) {
	if in = m.returned; in != nil {
		m.returned = nil
		if ok, err := m.read(in); !ok {
			m.quiet = append(m.quiet, in)
			if err != nil {
				return in, 0, err
			}
		}
	}
	for polled := false; ; polled = true {
		if len(m.ready) > 0 {
			in = m.ready[len(m.ready)-1]
			// A cause was published before its effect got its time. So no cause of this message can be hidden in a
			// quiet queue that was asked after the message's time, or after the message was read.
			due := len(m.quiet) == 0 || in.time.Add(delay).Before(m.polledAt)
			if !due && polled && in.poll < m.polls {
				if delay > 0 && !in.time.After(m.polledAt) { // a time in the future is not waited for
					return nil, delay - m.polledAt.Sub(in.time) + 1, nil
				}
				due = true
			}
			if due {
				m.ready, m.returned = m.ready[:len(m.ready)-1], in
				return in, 0, nil
			}
		} else if polled {
			return nil, 0, nil
		}
		if in, err := m.pollQuiet(); err != nil {
			return in, 0, err
		}
	}
}

// pollQuiet asks every quiet input for a message. It stops at the first that has an error.
func (m *Merger) pollQuiet() (failed *mergeInput, err error) {
	began := time.Now().Round(0) // the wall clock, which is what messages have
	m.polls++
	m.quiet = slices.DeleteFunc(m.quiet, func(in *mergeInput) (ok bool) {
		if err == nil {
			failed = in
			ok, err = m.read(in)
		}
		return ok
	})
	if err != nil {
		return failed, err
	}
	m.polledAt = began
	return nil, nil
}

// read reads the next message of an input. If there is one, it puts the input in its place among the ready ones.
func (m *Merger) read(in *mergeInput) (ok bool, err error) {
	if in.found || in.err != nil {
		ok, err = in.found, in.err
		in.found, in.err = false, nil
	} else {
		in.msg.Message, ok, err = in.tailer.TryNext()
	}
	if !ok {
		if err != nil {
			m.polledAt = time.Time{} // after a gap, the input may have older messages than the others
		}
		return false, err
	}
	in.time, in.poll = in.msg.Time(), m.polls
	at, _ := slices.BinarySearchFunc(m.ready, in, func(other, in *mergeInput) int {
		return cmp.Or(in.time.Compare(other.time), in.msg.Source-other.msg.Source)
	})
	m.ready = slices.Insert(m.ready, at, in)
	return true, nil
}

// awaitAny waits until a quiet input has a message or an error, or ctx ends. Each tailer waits in its own way, on a goroutine of its own.
func (m *Merger) awaitAny(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var waiting sync.WaitGroup
	for _, in := range m.quiet {
		waiting.Go(func() {
			defer cancel()
			msg, err := in.tailer.Next(ctx)
			if ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
				in.msg.Message, in.found, in.err = msg, err == nil, err
			}
		})
	}
	<-ctx.Done()
	waiting.Wait()
}
