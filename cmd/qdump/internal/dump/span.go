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
	// unordered says that the queue's times have gone back, so Since and Until have not narrowed the span, and each message must be checked.
	unordered bool
	found     uint64 // with Last, how many kept messages lie between first and next
}

// source is one of a job's queues.
type source struct {
	number      int // its place among the job's paths
	path        string
	tailer      *tailer.Tailer
	span        span
	untilPassed bool // span.bound accounts for the job's Until
}

// count returns how many messages there were to look at when the job began.
func (s *source) count() int64 {
	return int64(min(s.span.next-min(s.span.first, s.span.next), math.MaxInt64))
}

// open returns one of the job's queues, with its tailer at the place where reading starts.
func (j *Job) open(ctx context.Context, number int) (s *source, err error) {
	s = &source{number: number, path: j.paths()[number]}
	opts := []tailer.Option{tailer.Poll(longestPoll), tailer.ZeroCopy()}
	if j.DurableOnly {
		opts = append(opts, tailer.DurableOnly())
	}
	if j.WaitForQueue {
		opts = append(opts, tailer.WaitForQueue(ctx))
	}
	if s.tailer, err = tailer.Open(s.path, opts...); err != nil {
		return nil, err
	}
	if s.span, err = j.locate(ctx, s); err != nil {
		return nil, errors.Join(err, s.tailer.Close())
	}
	if j.Name == "" {
		return s, nil
	}
	// The named tailer is a second one, since a move would make it forget its place.
	if err := s.tailer.Close(); err != nil {
		return nil, err
	}
	if s.tailer, err = tailer.Open(s.path, append(opts, tailer.Named(j.Name))...); err != nil {
		return nil, err
	}
	s.span.first = s.tailer.NextIndex()
	return s, nil
}

// locate finds the span, and moves the tailer to where reading starts.
func (j *Job) locate(ctx context.Context, s *source) (span, error) {
	t := s.tailer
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
	case IsSegment(s.path): // what lies before it is not in view, which is not to say deleted
		sp.first = max(sp.first, oldest)
	case oldest > 0 && (j.Next <= oldest || j.First != nil && *j.First < oldest && (j.Reverse || sp.first >= oldest)):
		// Reading from before the oldest message reports the gap itself, but these never get there.
		j.Notef("indexes before %d were deleted", oldest)
	}

	switch {
	case j.Reverse:
		return sp, t.MoveTo(sp.next)
	case j.Last != Unbounded && sp.first < sp.next:
		if err := j.findLast(ctx, s, &sp); err != nil {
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
	if since == nil && until == nil {
		return nil
	}
	if inOrder, err := t.TimesInOrder(); err != nil || !inOrder {
		sp.unordered = true
		return err
	}
	if since != nil {
		if err := t.MoveToTime(*since); err != nil {
			return err
		}
		sp.first = max(sp.first, t.NextIndex())
	}
	if until != nil {
		if err := t.MoveToTime(until.Add(time.Nanosecond)); err != nil {
			return err
		}
		sp.next = min(sp.next, t.NextIndex())
	}
	return nil
}

// inTime reports whether a message of the span lies between Since and Until.
func (j *Job) inTime(sp *span, msg *tailer.Message) bool {
	return !sp.unordered || (j.Since == nil || !msg.Time().Before(*j.Since)) && (j.Until == nil || !msg.Time().After(*j.Until))
}

// findLast raises sp.first to leave j.Last kept messages.
func (j *Job) findLast(ctx context.Context, s *source, sp *span) error {
	t, filter := s.tailer, j.newFormatter()
	if j.Last == 0 {
		sp.first = sp.next
		return nil
	}
	if err := t.MoveTo(sp.next); err != nil {
		return err
	}
	reached := sp.next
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
		if j.inTime(sp, &msg) && filter.keep(s.number, msg.Data) {
			sp.found++
		}
		if sp.found == j.Last || reached == sp.first {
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
