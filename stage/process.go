package stage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chronq/chronq/queue"
)

const (
	// A stage that is behind publishes a batch when it has this many bytes, or has worked on it for this long.
	batchBytes = 64 << 10
	batchTime  = 100 * time.Microsecond
	// clockEvery is the most inputs between two looks at the clock.
	clockEvery = 64
)

// replay calls the handler for the earlier inputs that the options ask for, and leaves the tailer at the stage's place.
func (s *stage) replay(ctx context.Context) error {
	if err := s.out.handled.seek(s.in); err != nil || s.replayFrom == nil {
		return err
	}
	end := s.in.NextIndex() // before the stage's place, if a power cut took input away
	first := s.firstNeeded(end)
	if first > end {
		return fmt.Errorf("its replay is to begin at index %d, but the answers in its output end before index %d: start it from an older snapshot", first, end)
	}
	if err := s.in.MoveTo(first); err != nil {
		return err
	}
	for s.in.NextIndex() < end {
		if err := ctx.Err(); err != nil {
			return err
		}
		msg, err := s.in.Next(ctx)
		if err != nil {
			err = s.passGap(err)
		} else if err = s.handle(msg, func([]byte) {}); err != nil {
			err = fmt.Errorf("replaying input %d: %w", msg.Index, err)
		}
		if err != nil {
			return err
		}
	}
	if end < s.out.handled.next {
		return s.out.handled.seek(s.in) // so that the next read reports the rewind
	}
	return nil
}

// process answers inputs until it fails, ctx ends or, with StopAtEnd, the input does.
func (s *stage) process(ctx context.Context) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		caughtUp, err := s.fillBatch()
		if err == nil {
			err = s.out.publish()
		}
		if err == nil && caughtUp {
			if s.stopAtEnd {
				return nil
			}
			err = s.answerNext(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// fillBatch answers the inputs that are there already, until the batch is full.
func (s *stage) fillBatch() (caughtUp bool, err error) {
	var began time.Time
	count := 0
	for msg, err := range s.in.All() {
		if err != nil {
			return false, s.passLoss(err)
		}
		if count++; count == 1 {
			began = time.Now()
		}
		s.out.begin()
		if err := s.accept(queue.Position{Epoch: msg.Epoch, Index: msg.Index}, s.handle(msg, s.emit)); err != nil {
			return false, err
		}
		// The clock is read after 1, 2, 4, ... inputs, so that a slow handler is noticed at once and a fast one pays little.
		if len(s.out.batch) >= batchBytes || (count&(count-1) == 0 || count%clockEvery == 0) && time.Since(began) > batchTime {
			return false, nil
		}
	}
	return true, nil
}

// answerNext waits for an input, and publishes its outputs without looking for more.
func (s *stage) answerNext(ctx context.Context) error {
	msg, err := s.in.Next(ctx)
	if err != nil {
		return s.passLoss(err)
	}
	s.out.begin()
	if err := s.accept(queue.Position{Epoch: msg.Epoch, Index: msg.Index}, s.handle(msg, s.emit)); err != nil {
		return err
	}
	return s.out.publish()
}

// accept accepts the outputs of an input, unless its handler has failed. Its callers
// call the handler themselves, since one more copy of the Message would cost a tenth of the rate.
func (s *stage) accept(input queue.Position, err error) error {
	if err == nil {
		err = s.out.end(place{input.Epoch, input.Index + 1})
	}
	if err != nil {
		return fmt.Errorf("input %d: %w", input.Index, err)
	}
	return nil
}

// passLoss gives a rewind or a gap to the caller's function for it. It returns nil if the stage is to go on.
func (s *stage) passLoss(err error) error {
	rewind, ok := errors.AsType[*queue.RewindError](err)
	if !ok {
		return s.passGap(err)
	}
	answered := s.out.handled
	if s.onRewind == nil {
		return &rewindError{rewind, answered.next}
	}
	s.out.begin()
	if err := s.onRewind(rewind.From, answered.next, s.emit); err != nil {
		return err
	}
	if err := s.out.end(place{next: rewind.From}); err != nil {
		return err
	}
	return s.out.finish()
}

func (s *stage) passGap(err error) error {
	gap, ok := errors.AsType[*queue.GapError](err)
	switch {
	case !ok:
		return err
	case s.onGap == nil:
		return fmt.Errorf("input that it needs is gone (stage.OnGap lets it go on): %w", err)
	}
	return s.onGap(gap)
}

// rewindError is a *queue.RewindError with a text that fits a stage, which does not go on.
type rewindError struct {
	*queue.RewindError
	next uint64
}

func (e *rewindError) Error() string {
	return fmt.Sprintf("it has answered inputs %d to %d, which the input has since lost, as in a power cut (stage.OnRewind lets it go on)", e.From, e.next-1)
}

func (e *rewindError) Unwrap() error { return e.RewindError }
