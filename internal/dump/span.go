package dump

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// span is a selection turned into indexes.
type span struct {
	first, next uint64 // as the queue was at the start
	bound       uint64 // the index at which reading forward stops
	checkEach   bool   // some bound lies in the future, so it has no index yet
	damage      error  // met while looking for the start; reported after what follows it
}

// open returns a tailer at the place where reading starts.
func (j *Job) open(ctx context.Context) (*tailer.Tailer, span, error) {
	opts := []tailer.Option{tailer.Poll(longestPoll)}
	if j.DurableOnly {
		opts = append(opts, tailer.DurableOnly())
	}
	if j.WaitForQueue {
		opts = append(opts, tailer.WaitForQueue(ctx))
	}
	t, err := tailer.Open(j.Path, opts...)
	if err != nil {
		return nil, span{}, err
	}
	sp, err := j.locate(ctx, t)
	if err != nil {
		return nil, sp, errors.Join(err, t.Close())
	}
	if j.Name == "" {
		return t, sp, nil
	}
	// The named tailer is a second one, since a move would make it forget its place.
	if err := t.Close(); err != nil {
		return nil, sp, err
	}
	if t, err = tailer.Open(j.Path, append(opts, tailer.Named(j.Name))...); err == nil {
		sp.first = t.NextIndex()
	}
	return t, sp, err
}

func (j *Job) locate(ctx context.Context, t *tailer.Tailer) (span, error) {
	j.Since = j.Since.Truncate(time.Millisecond) // as fine as a message's time
	oldest := t.NextIndex()
	sp := span{first: oldest, bound: j.Next}

	// Damage that hides the end must not hide the messages before it, when reading forward.
	end := uint64(Unbounded)
	if err := t.MoveToEnd(); err == nil {
		end = t.NextIndex()
	} else if j.Reverse || j.Last != Unbounded || !errors.As(err, new(*queue.DamageError)) {
		return sp, err
	}
	sp.next = min(end, j.Next)
	if j.First != nil {
		if sp.first = *j.First; sp.first > end && !j.Follow {
			held := holdings(oldest, end)
			if j.DurableOnly {
				held += ", counting only what is durable"
			}
			return sp, fmt.Errorf("index %d is %w: %s", sp.first, queue.ErrOutOfRange, held)
		}
		// What lies before a single segment is not in view, which is not to say deleted.
		if info, err := os.Stat(j.Path); err == nil && !info.IsDir() {
			sp.first = max(sp.first, oldest)
		}
	}
	if !j.Since.IsZero() {
		if err := t.MoveToTime(j.Since); err != nil {
			return sp, err
		}
		sp.first = max(sp.first, t.NextIndex())
	}
	if !j.Until.IsZero() {
		if err := t.MoveToTime(j.Until.Add(time.Millisecond)); err != nil {
			return sp, err
		}
		sp.next = min(sp.next, t.NextIndex())
	}
	sp.checkEach = j.Follow && (sp.first > end || !j.Since.IsZero() || !j.Until.IsZero())
	// Without a bound, a fast appender would keep a slow reader going for ever.
	if !j.Follow {
		sp.bound = sp.next
	}

	// Reading from before the oldest message reports the gap itself, but these never get there.
	if info, err := os.Stat(j.Path); err == nil && info.IsDir() && oldest > 0 &&
		(j.Next <= oldest || j.First != nil && *j.First < oldest && (j.Reverse || sp.first >= oldest)) {
		j.Notef("indexes before %d were deleted", oldest)
	}

	switch {
	case j.Reverse:
		return sp, t.MoveTo(sp.next)
	case j.Last != Unbounded && sp.first < sp.next:
		if err := j.findLast(ctx, t, &sp); err != nil {
			return sp, err
		}
	}
	if j.First == nil && sp.first == oldest {
		return sp, t.MoveToStart() // no gap to report, even if a trim has just run
	}
	return sp, t.MoveTo(min(sp.first, end))
}

// findLast raises sp.first to leave j.Last kept messages.
func (j *Job) findLast(ctx context.Context, t *tailer.Tailer, sp *span) error {
	if j.Last == 0 {
		sp.first = sp.next
		return nil
	}
	if err := t.MoveTo(sp.next); err != nil {
		return err
	}
	wanted, reached := j.Last, sp.next
	for msg, err := range t.Backward() {
		switch {
		case passable(err):
			continue
		case errors.As(err, new(*queue.DamageError)):
			sp.first, sp.damage = reached, err
			return nil
		case err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case msg.Index < sp.first:
			return nil
		}
		reached = msg.Index
		if j.Filter == nil || j.Filter.Keep(msg.Data) {
			wanted--
		}
		if wanted == 0 || reached == sp.first {
			sp.first = reached
			return nil
		}
	}
	return nil
}

func holdings(first, next uint64) string {
	if first == next {
		return fmt.Sprintf("the queue is empty, and its next index is %d", next)
	}
	return fmt.Sprintf("the queue holds indexes %d to %d", first, next-1)
}
