// Package ingest turns files and streams into messages, for qdump append.
//
//	source -> decoder -> splitter -> joiner -> sink
//
// For each input, one goroutine blocks on the source and another runs the rest.
// The joiner's timer runs only while a block is open, and the sink's only while a batch is.
package ingest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
)

const (
	chunkBytes     = 256 << 10
	chunksInFlight = 3
	// finishWithin bounds the wait for the end of a half-read line after a stop.
	finishWithin = time.Second
)

// Job reads inputs and passes their messages on. Set its fields, then call Store once.
type Job struct {
	Format    Format
	Follow    bool
	Multiline *Multiline // nil leaves lines apart
	Notef     func(format string, args ...any)

	// emit takes messages that are valid until it returns. When following
	// several files it is called concurrently, as is Notef.
	emit       func(msgs [][]byte) error
	limit      int // of a message; 0 stands for core.MaxMessageSize
	read, held atomic.Int64
}

// BytesRead returns how much input has been read. It may be called during Store.
func (j *Job) BytesRead() int64 { return j.read.Load() }

// BytesHeld returns how much has been read and not yet emitted. It may be called during Store.
func (j *Job) BytesHeld() int64 { return j.held.Load() }

// run reads the files one after another or, when following, side by side. The path
// "-" is standard input. When ctx ends, it emits all that it has read and returns
// ctx's error. After bad input it has emitted all that came before.
func (j *Job) run(ctx context.Context, paths []string) error {
	if j.limit == 0 {
		j.limit = core.MaxMessageSize
	}
	if !j.Follow {
		for _, path := range paths {
			if err := j.runInput(ctx, path); err != nil {
				return err
			}
		}
		return nil
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	errs := make([]error, len(paths))
	var inputs sync.WaitGroup
	for i, path := range paths {
		inputs.Go(func() {
			if err := j.runInput(ctx, path); err != nil && !errors.Is(err, context.Canceled) {
				errs[i] = err
				fail(err)
			}
		})
	}
	inputs.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return ctx.Err()
}

// DisplayName returns what to call an input in a message.
func DisplayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}
