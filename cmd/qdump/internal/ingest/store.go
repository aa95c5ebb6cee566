package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/chronq/chronq/sink"
)

const (
	// suspectAfter is how long a wait for room may last before it is worth asking why.
	suspectAfter = 250 * time.Millisecond
	// closeWithin is the time that a failing sink gets to sync what it did store.
	closeWithin = time.Second
)

// Store runs the job into s, and closes s. The end of ctx stops the reading only.
//
// What has been read from a stream exists nowhere else, so the sink holds it for as long
// as the disk fails. With giveUp, for input that can be read again, a failure is an error.
// Either way the queue gets a prefix of the input.
func (j *Job) Store(ctx context.Context, paths []string, s *sink.Sink, giveUp bool) error {
	writing := context.WithoutCancel(ctx)
	var failure error
	j.emit = func(msgs [][]byte) error {
		if !giveUp {
			_, err := s.EmitAll(writing, msgs)
			return err
		}
		for failure == nil {
			brief, cancel := context.WithTimeout(writing, suspectAfter)
			accepted, err := s.EmitAll(brief, msgs)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				return err
			}
			msgs, failure = msgs[accepted:], s.Flush(writing)
		}
		return failure
	}
	readErr := j.run(ctx, paths)
	if giveUp && failure == nil {
		failure = s.Flush(writing)
	}
	if failure == nil {
		return cmp.Or(s.Close(writing), readErr)
	}
	brief, cancel := context.WithTimeout(writing, closeWithin)
	defer cancel()
	_ = s.Close(brief) // it can only say the same again
	return failure
}
