package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

// output is the queue that qdump append writes to.
type output interface {
	// append is an ingest.AppendFunc.
	append(at time.Time, msgs []byte, changes []appender.Checkpoint) error
	batchBytes() int
	checkpoints(context.Context) ([]queue.Checkpoint, error)
	// err returns a failure that has ended the writing, also while nothing is appended.
	err() error
	// pending returns how many appended messages are not in the queue yet, and for how long none has got there.
	pending() (uint64, time.Duration)
	// close makes everything durable. If that needs a wait for room or for another process, it gives up when ctx ends.
	close(ctx context.Context) error
	// kept says what became of the messages that were appended before a failure.
	kept(appended uint64) string
}

func storedBefore(count uint64) string {
	if count == 0 {
		return "Nothing was stored."
	}
	return fmt.Sprintf("Stored the %s before it.", humanize.Plural(count, "message"))
}

// ownOutput has the queue's appender to itself.
type ownOutput struct {
	dir      string
	appender *appender.Appender
	first    uint64 // the index of this run's first message
}

func openOwnOutput(dir string, options []appender.Option) (output, error) {
	a, err := appender.Open(dir, options...)
	if errors.Is(err, queue.ErrLocked) {
		return nil, advised(err, "A queue has one appender at a time: stop that one, or give --shared to all of them.\n%s", noLockFile)
	} else if err != nil {
		return nil, err
	}
	return &ownOutput{dir, a, a.NextIndex()}, nil
}

func (o *ownOutput) append(at time.Time, msgs []byte, changes []appender.Checkpoint) (err error) {
	if at.IsZero() {
		_, _, err = o.appender.AppendPacked(msgs, changes...)
	} else {
		_, _, err = o.appender.AppendPackedAt(at, msgs, changes...)
	}
	return err
}

func (o *ownOutput) batchBytes() int { return o.appender.BatchWindow() }
func (o *ownOutput) checkpoints(context.Context) ([]queue.Checkpoint, error) {
	return o.appender.Checkpoints(), nil
}
func (o *ownOutput) err() error                       { return o.appender.Err() }
func (o *ownOutput) pending() (uint64, time.Duration) { return 0, 0 }
func (o *ownOutput) close(context.Context) error      { return o.appender.Close() }

// kept looks at the queue, since the failure may be that somebody has taken its files away.
func (o *ownOutput) kept(appended uint64) string {
	var there uint64
	if s, err := queue.Info(o.dir); err == nil && s.ID == o.appender.ID() {
		there = max(s.Next, o.first) - max(s.First, o.first)
	}
	if there >= appended {
		return storedBefore(appended)
	}
	return fmt.Sprintf("Appended %s before it, of which the queue still has %s.", humanize.Plural(appended, "message"), humanize.Count(there))
}

// sharedOutput writes through a sink, which shares the queue with other processes.
type sharedOutput struct {
	dir    string
	sink   *sink.Sink
	giveUp bool // a full disk is an error, since the input can be read again
	msgs   [][]byte
}

// sharedPatience is how long a shared sink may be without room before qdump asks why.
const sharedPatience = 2 * time.Second

func openSharedOutput(dir string, options []appender.Option, giveUp bool) (output, error) {
	s, err := sink.Open(dir, sink.WithShared(), sink.WithAppender(options...), sink.WithLogger(newLogger()))
	if errors.Is(err, queue.ErrLocked) {
		return nil, advised(err, "Its appender does not share it: stop that one, or give it --shared too.\n%s", noLockFile)
	} else if err != nil {
		return nil, err
	}
	return &sharedOutput{dir: dir, sink: s, giveUp: giveUp}, nil
}

func (o *sharedOutput) append(_ time.Time, msgs []byte, changes []appender.Checkpoint) error {
	o.msgs = slices.AppendSeq(o.msgs[:0], packed.All(msgs))
	ctx, cancel := context.WithTimeout(context.Background(), sharedPatience)
	defer cancel()
	err := o.sink.EmitWithCheckpoints(ctx, o.msgs, changes...)
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ctx, cancel = context.WithTimeout(context.Background(), sharedPatience/4)
	defer cancel()
	if err := o.sink.Flush(ctx); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return ingest.ErrBusy
}

// checkpoints first sends a change that changes nothing, and waits until it is durable. The process that has the
// appender may be behind, and then still holds batches of a killed run whose checkpoints the queue does not show yet.
func (o *sharedOutput) checkpoints(ctx context.Context) ([]queue.Checkpoint, error) {
	err := o.sink.EmitWithCheckpoints(ctx, nil, appender.Checkpoint{Name: "follow-none", Remove: true})
	if err = cmp.Or(err, o.sink.Flush(ctx)); err != nil && !ingest.IsDiskFull(err) {
		return nil, err
	}
	return queue.Checkpoints(o.dir)
}

func (o *sharedOutput) batchBytes() int    { return 64 << 10 }
func (o *sharedOutput) err() error         { return nil }
func (o *sharedOutput) kept(uint64) string { return storedBefore(o.sink.Stats().Delivered) }

func (o *sharedOutput) pending() (uint64, time.Duration) { return o.sink.Backlog() }

func (o *sharedOutput) close(ctx context.Context) error {
	closing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(sharedPatience, cancel) })()
	var err error
	if o.giveUp {
		if err = o.sink.Flush(closing); err != nil {
			time.AfterFunc(sharedPatience, cancel)
		}
	}
	if closeErr := o.sink.Close(closing); closeErr != nil && ingest.IsDiskFull(err) {
		return err
	} else if closeErr != nil {
		return errors.New(closeErr.Error()) // not wrapped: as a cancellation, it would pass for a clean stop
	}
	return nil
}
