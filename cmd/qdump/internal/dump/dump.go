// Package dump selects, formats and writes a queue's messages, for qdump.
//
// A Job first turns its selection into a range of indexes (span.go). A reader then feeds the messages of that range to a
// pipeline, from one queue (read.go) or from several in time order (merge.go). The pipeline collects them into chunks of
// about 256 KiB, has each chunk filtered and formatted (formatter.go, format.go), writes it, and commits what was written (commit.go).
//
// One goroutine does all of that, unless there are workers. Then they filter and format copies of the messages.
package dump

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/cmd/qdump/internal/fields"
	"github.com/chronq/chronq/cmd/qdump/internal/match"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/pace"
	"github.com/chronq/chronq/tailer"
	"github.com/chronq/chronq/typed"
)

// Unbounded is the Next, Last or Limit that leaves nothing out.
const Unbounded = math.MaxUint64

// longestPoll bounds how late a follower sees a message after a time without any.
const longestPoll = 20 * time.Millisecond

// Selection says which messages are printed, and in what order.
type Selection struct {
	First        *uint64       // the lowest index; nil for the oldest there is
	Next         uint64        // the index after the highest
	Since, Until *time.Time    // inclusive; nil for no bound
	Filter       *match.Filter // nil keeps all
	Types        []string      // if any, keep only typed messages with one of these names or tags
	Last         uint64        // start at so many kept messages before the end
	Limit        uint64        // stop after so many kept messages
	Reverse      bool
	Follow       bool
	DurableOnly  bool
	Name         string // resume and commit as this tailer; not with First, Since, Last or Reverse
}

// Job prints a selection. Set its fields, then call Run or Frames once.
type Job struct {
	Path     string
	Others   []string // more queues, to be merged with Path by time; not with First, Next or Name
	NoSource bool     // do not show which of the queues a message comes from
	Selection
	Pace         float64 // print at this multiple of the recorded pace; 0 for as fast as possible
	WaitForQueue bool
	Wire         bool // decode messages that are Chronicle's BinaryWire to JSON
	Format       Format
	Out          Output
	Workers      int // 0 for none
	Unordered    bool
	Notef        func(format string, args ...any)

	catalogs                           []*fields.Catalog // one for each queue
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
	// Each block of a compressed segment is decoded into new memory. With a tiny heap the collector would run every few
	// blocks, and make a search a third slower. These bytes are never touched, and only make it wait longer.
	defer runtime.KeepAlive(make([]byte, 12<<20))
	for _, path := range j.paths() {
		j.catalogs = append(j.catalogs, fields.NewCatalog(path))
	}
	if err := j.checkTypes(); err != nil {
		return err
	}
	// Messages point into a mapping, and the file under it can be cut short.
	if fault := tailer.Guard(func() { err = j.run(ctx) }); fault != nil {
		return fmt.Errorf("reading %s: %w", strings.Join(j.paths(), " or "), fault)
	}
	for _, c := range j.catalogs {
		if catalogErr := c.Err(); catalogErr != nil && err == nil {
			return fmt.Errorf("typed messages were treated as plain bytes: %w", catalogErr)
		}
	}
	return err
}

// checkTypes refuses a type that none of the queues has, which is most likely a typing error. A follower may be waiting for it, so it only gets a note.
func (j *Job) checkTypes() error {
	if len(j.Types) == 0 {
		return nil
	}
	var known []typed.Description
	for _, path := range j.paths() {
		types, err := typed.Descriptions(path)
		if err != nil {
			return nil // reading reports what is wrong, or waits for the queue
		}
		known = append(known, types...)
	}
	for _, name := range j.Types {
		if slices.ContainsFunc(known, func(d typed.Description) bool { return fields.IsNamed(&d, name) }) {
			continue
		}
		held := "no types are described"
		if len(known) > 0 {
			var names []string
			for _, d := range known {
				names = append(names, fmt.Sprintf("%s (tag %d)", screen.Escape(d.Name), d.Tag))
			}
			held = "the types are " + strings.Join(names, ", ")
		}
		if !j.Follow {
			return fmt.Errorf("there is no type %q: %s", name, held)
		}
		j.Notef("there is no type %q yet: %s", name, held)
	}
	return nil
}

func (j *Job) run(ctx context.Context) (err error) {
	if j.Follow || j.WaitForQueue || j.Pace != 0 {
		ctx = j.Out.WhileOpen(ctx)
	}
	if len(j.Others) > 0 {
		return j.runMerge(ctx)
	}
	if chronicle.IsQueue(j.Path) {
		return j.runChronicle(ctx)
	}
	s, err := j.open(ctx, 0)
	if err != nil {
		return causeOf(ctx, err)
	}
	defer func() { err = errors.Join(err, s.tailer.Close()) }()
	j.total.Store(s.count())

	out := &committer{Output: j.Out}
	if j.Name != "" {
		out.commit = s.tailer.CommitThrough
	}
	return j.print(ctx, out, s.span, func(p *pipeline) error {
		r := reader{job: j, source: s, pipeline: p}
		return r.read(ctx)
	})
}

func (j *Job) paths() []string { return append([]string{j.Path}, j.Others...) }

// print has feed add messages to a new pipeline, and then writes and commits what is left in it. It is all that a source of messages needs.
// feed returns errDone at the end of the messages, or the first error of the pipeline or of its own. Only next and damage of sp are used.
func (j *Job) print(ctx context.Context, out *committer, sp span, feed func(*pipeline) error) (err error) {
	if out.commit == nil {
		out.widen()
	}
	p := newPipeline(j, out, sp)
	defer p.close()
	if j.Pace != 0 {
		if p.pacer, err = pace.New(j.Pace); err != nil {
			return err
		}
		p.pausing = ctx
	}

	readErr := feed(p)
	// The limit may be reached before the place where reading failed.
	if err = p.flush(); err == nil {
		err = readErr
	}
	if errors.Is(err, errDone) {
		err = sp.damage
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
