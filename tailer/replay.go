package tailer

import (
	"context"
	"iter"
	"time"

	"github.com/chronq/chronq/internal/pace"
)

// Replay yields what msgs yields, with the pauses that lay between the messages when they were appended, divided by speed.
// A speed of 1 is the recorded pace, and 2 is twice as fast. msgs is usually [Tailer.All] or [Merger.All].
//
// The first message comes at once, and no later one comes early. A loop that falls behind gets messages without a pause until it has
// caught up. The last millisecond of each pause is spent spinning, so a replay of over a thousand messages a second takes a whole core.
//
// Errors from msgs are passed on at once. When ctx ends, Replay yields ctx's error and stops.
func Replay[M interface{ Time() time.Time }](ctx context.Context, msgs iter.Seq2[M, error], speed float64) iter.Seq2[M, error] {
	return func(yield func(M, error) bool) {
		var none M
		pacer, err := pace.New(speed)
		if err != nil {
			yield(none, err)
			return
		}
		for msg, err := range msgs {
			if err == nil {
				if err := pace.Wait(ctx, pacer.Due(msg.Time())); err != nil {
					yield(none, err)
					return
				}
			}
			if !yield(msg, err) {
				return
			}
		}
	}
}
