package dump

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// span is a selection turned into indexes.
type span struct {
	first, next uint64 // as the queue was at the start
	bound       uint64 // the index at which reading forward stops
	damage      error  // met while looking for the start; reported after what follows it

	sinceMillis, untilMillis int64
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

// locate finds the span, and moves t to where reading starts.
func (j *Job) locate(ctx context.Context, t *tailer.Tailer) (span, error) {
	oldest := t.NextIndex()
	// Damage that hides the end must not hide the messages before it, when reading forward.
	end := uint64(Unbounded)
	if err := t.MoveToEnd(); err == nil {
		end = t.NextIndex()
	} else if j.Reverse || j.Last != Unbounded || !isDamage(err) {
		return span{}, err
	}
	sp := span{first: oldest, next: min(end, j.Next), bound: j.Next}
	if j.First != nil {
		if sp.first = *j.First; sp.first > end && !j.Follow {
			return sp, j.outOfRange(oldest, end)
		}
	}
	if err := sp.narrow(t, j.Since, j.Until); err != nil {
		return sp, err
	}
	// Without a bound, a fast appender would keep a slow reader going for ever.
	if !j.Follow {
		sp.bound = sp.next
	}

	switch {
	case IsSegment(j.Path): // what lies before it is not in view, which is not to say deleted
		sp.first = max(sp.first, oldest)
	case oldest > 0 && (j.Next <= oldest || j.First != nil && *j.First < oldest && (j.Reverse || sp.first >= oldest)):
		// Reading from before the oldest message reports the gap itself, but these never get there.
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

// narrow leaves out what lies before since or after until, which may be nil.
func (sp *span) narrow(t *tailer.Tailer, since, until *time.Time) error {
	sp.sinceMillis, sp.untilMillis = math.MinInt64, math.MaxInt64
	if since != nil {
		if err := t.MoveToTime(*since); err != nil {
			return err
		}
		sp.first, sp.sinceMillis = max(sp.first, t.NextIndex()), since.UnixMilli()
	}
	if until != nil {
		if err := t.MoveToTime(until.Add(time.Millisecond)); err != nil {
			return err
		}
		sp.next, sp.untilMillis = min(sp.next, t.NextIndex()), until.UnixMilli()
	}
	return nil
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
		case err != nil && passable(err):
			continue
		case err != nil && isDamage(err):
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

func (j *Job) outOfRange(oldest, end uint64) error {
	held := "the queue holds " + humanize.Indexes(oldest, end)
	if oldest == end {
		held = fmt.Sprintf("the queue is empty, and its next index is %d", end)
	}
	if j.DurableOnly {
		held += ", counting only what is durable"
	}
	return fmt.Errorf("index %d is %w: %s", *j.First, queue.ErrOutOfRange, held)
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*queue.DamageError](err)
	return ok
}

// IsSegment reports whether path is a file, which for a path that opens as a queue means one segment of it.
func IsSegment(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
