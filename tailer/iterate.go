package tailer

import (
	"context"
	"errors"
	"iter"

	"github.com/chronq/chronq/internal/core"
)

// All yields what TryNext returns, up to the end of the queue.
// It goes on after a *queue.GapError or *queue.RewindError, and stops after any other error.
func (t *Tailer) All() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			msg, ok, err := t.read(nil)
			if ok {
				t.keep(msg)
			}
			if !ok && err == nil || !yield(*msg, err) || !ok && !passing(err) {
				return
			}
		}
	}
}

// Follow is All that waits for more. When ctx ends it yields ctx's error and stops, even with messages left.
func (t *Tailer) Follow(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			if err := ctx.Err(); err != nil {
				yield(Message{}, err)
				return
			}
			msg, ok, err := t.read(&ctx)
			if ok {
				t.keep(msg)
			}
			if !yield(*msg, err) || err != nil && !passing(err) {
				return
			}
		}
	}
}

// passing reports whether a tailer goes on after err.
func passing(err error) bool {
	_, gap := errors.AsType[*core.GapError](err)
	_, rewind := errors.AsType[*core.RewindError](err)
	return gap || rewind
}
