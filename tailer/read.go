package tailer

import (
	"context"
	"errors"
	"iter"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/queue"
)

// TryNext returns the next message, or false at the end of the queue. It never waits.
//
// A *queue.GapError or *queue.RewindError comes once, and the next call goes on.
// A *queue.DamageError comes again until the tailer is moved past it.
// A queue that was deleted, renamed or replaced is queue.ErrNoQueue, within a few seconds of its last message.
func (t *Tailer) TryNext() (Message, bool, error) {
	// TryNext and Next must stay small enough to inline, and a test checks that. Otherwise a read takes twice as long.
	msg := fromStore(t.cursor.Next(nil, store.Refill)) //nolint:staticcheck // Refill needs no context
	return *msg, t.cursor.Found, t.cursor.Err
}

// Next returns the next message, and waits for one until ctx ends. It has the errors of TryNext.
// It looks at ctx only when it has to wait.
func (t *Tailer) Next(ctx context.Context) (Message, error) {
	msg := fromStore(t.cursor.Next(ctx, store.RefillOrWait))
	return *msg, t.cursor.Err
}

// RestOfBatch moves past the messages that follow the one just returned in its batch, and returns them all at once, for a
// reader that scans or copies in bulk. Each lies behind its 4-byte little-endian length, and has that message's time and
// epoch. The bytes are verified, and valid for as long as its Data.
func (t *Tailer) RestOfBatch() (packed []byte, count int) { return t.cursor.RestOfBatch() }

// All yields the messages up to the end of the queue, with the errors of TryNext.
// It goes on after a *queue.GapError or *queue.RewindError, and stops after any other error.
func (t *Tailer) All() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for c := &t.cursor; ; {
			msg := c.Next(nil, store.Refill) //nolint:staticcheck // Refill needs no context
			if c.Found && !t.zeroCopy {
				msg = c.Keep()
			}
			if err := c.Err; !c.Found && err == nil || !yield(*fromStore(msg), err) || err != nil && !goesOnAfter(err) {
				return
			}
		}
	}
}

// Follow is All that waits for more. When ctx ends it yields ctx's error and stops, even with messages left.
func (t *Tailer) Follow(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for c := &t.cursor; ctx.Err() == nil; {
			msg := c.Next(ctx, store.RefillOrWait)
			if c.Found && !t.zeroCopy {
				msg = c.Keep()
			}
			if err := c.Err; !yield(*fromStore(msg), err) || err != nil && !goesOnAfter(err) {
				return
			}
		}
		yield(Message{}, ctx.Err())
	}
}

// Backward yields the messages before the tailer's place, newest first, down to the oldest. It does not move the tailer.
// It goes on after a *queue.GapError, and stops after any other error.
func (t *Tailer) Backward() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		t.cursor.Backward(!t.zeroCopy, func(msg *store.Message, err error) bool { return yield(*fromStore(msg), public(err)) })
	}
}

func goesOnAfter(err error) bool {
	return errors.As(err, new(*queue.GapError)) || errors.As(err, new(*queue.RewindError))
}

// Guard runs f, which reads Data that points into a file. If somebody has cut that file
// short, or its disk has failed, such a read kills the process. Under Guard it is an error instead.
func Guard(f func()) error { return store.GuardData(f) }
