// Package dump selects, formats and writes a queue's messages, for qdump.
//
// One goroutine reads, writes and commits. It filters and formats too, unless
// there are workers; then it hands them copies, a chunk at a time.
package dump

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/match"
	"github.com/chronq/chronq/internal/sys"
)

// Unbounded is the Next, Last or Limit that leaves nothing out.
const Unbounded = math.MaxUint64

// longestPoll bounds how late a follower sees a message after a quiet spell.
const longestPoll = 20 * time.Millisecond

// Selection says which messages are printed, and in what order.
type Selection struct {
	First        *uint64       // the lowest index; nil for the oldest there is
	Next         uint64        // the index after the highest
	Since, Until *time.Time    // inclusive; nil for no bound
	Filter       *match.Filter // nil keeps all
	Last         uint64        // start at so many kept messages before the end
	Limit        uint64        // stop after so many kept messages
	Reverse      bool
	Follow       bool
	DurableOnly  bool
	Name         string // resume and commit as this tailer; not with First, Since, Last or Reverse
}

// Job prints a selection. Set its fields, then call Run or Frames once.
type Job struct {
	Path string
	Selection
	WaitForQueue bool
	Format       Format
	Out          Output
	Workers      int // 0 for none
	Unordered    bool
	Notef        func(format string, args ...any)

	printed, unwritten, scanned, total atomic.Int64
}

// Printed returns how many messages have been kept and written.
func (j *Job) Printed() uint64 { return uint64(j.printed.Load()) }

// Unwritten returns about how many messages have been read and wait to be written. It may be called during Run.
func (j *Job) Unwritten() uint64 { return uint64(j.unwritten.Load()) }

// Progress returns how many messages have been looked at, and of how many. It may be called during Run.
func (j *Job) Progress() (done, total int64) { return j.scanned.Load(), j.total.Load() }

// errDone ends a run that has reached its bound or its limit.
var errDone = errors.New("done")

// Run prints until the selection or ctx ends. Whatever stops it, it first writes all that it has read.
func (j *Job) Run(ctx context.Context) (err error) {
	// Messages point into a mapping, and the file under it can be cut short.
	if fault := sys.Guard(func() { err = j.run(ctx) }); fault != nil {
		return fmt.Errorf("reading %s: %w", j.Path, fault)
	}
	return err
}

func (j *Job) run(ctx context.Context) (err error) {
	if j.Follow || j.WaitForQueue {
		ctx = j.Out.WhileOpen(ctx)
	}
	t, span, err := j.open(ctx)
	if err != nil {
		return causeOf(ctx, err)
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	j.total.Store(int64(min(span.next-min(span.first, span.next), math.MaxInt64)))

	out := &committer{Output: j.Out}
	if j.Name != "" {
		out.commit = t.CommitThrough
	} else {
		out.widen()
	}
	r := reader{job: j, tailer: t, span: span, pipeline: newPipeline(j, out, span)}
	defer r.pipeline.close()

	readErr := r.read(ctx)
	// The limit may be reached before the place where reading failed.
	if err = r.pipeline.flush(); err == nil {
		err = readErr
	}
	if errors.Is(err, errDone) {
		err = span.damage
	}
	if finishErr := out.finish(ctx); finishErr != nil {
		return finishErr
	}
	return err
}

// causeOf returns why ctx ended if that is what err reports, and else err.
func causeOf(ctx context.Context, err error) error {
	if err != nil && errors.Is(err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return err
}
