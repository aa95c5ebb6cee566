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
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/spell"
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

// chunk is the result of one read: data or an error, never both.
type chunk struct {
	data []byte
	err  error
}

func (j *Job) runInput(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	src, err := openSource(path, j.Follow, j.Format.isText())
	if err != nil {
		return err
	}
	defer src.close()

	ctx, stop := context.WithCancel(ctx)
	full, free := make(chan chunk, chunksInFlight), make(chan []byte, chunksInFlight)
	go j.pump(ctx, src, full, free)
	defer func() {
		stop()
		for range full { // the pump must be gone before its source closes
		}
	}()

	in := newInput(j, DisplayName(path))
	silence := time.NewTimer(time.Hour)
	for {
		silence.Stop()
		if src.live() && in.joiner.open() {
			silence.Reset(j.Multiline.Timeout)
		}
		var c chunk
		select {
		case c = <-full:
		case <-silence.C:
			if len(full) == 0 {
				if err := in.flushBlock(); err != nil {
					return err
				}
			}
			continue
		}
		var replaced replacedError
		switch {
		case c.err == nil:
			err = in.feed(c.data)
			free <- c.data[:chunkBytes]
		case errors.As(c.err, &replaced):
			err = in.end()
			in = newInput(j, in.name)
			j.Notef("%s was %s; reading it from the start", in.name, string(replaced))
		case errors.Is(c.err, io.EOF):
			return in.end()
		case errors.Is(c.err, context.Canceled):
			return j.interrupt(ctx, src, in)
		default:
			return errors.Join(c.err, in.flushBlock())
		}
		if err != nil {
			return err
		}
	}
}

// pump reads until the source ends or ctx does, and hands over all that it has read.
// Its last chunk holds the reason.
func (j *Job) pump(ctx context.Context, src source, full chan<- chunk, free <-chan []byte) {
	defer close(full)
	var buf []byte
	for made := 0; ctx.Err() == nil; {
		if buf == nil && len(free) == 0 && made < chunksInFlight {
			buf = make([]byte, chunkBytes)
			made++
		} else if buf == nil {
			select {
			case buf = <-free:
			case <-ctx.Done():
				continue
			}
		}
		n, err := j.readFrom(ctx, src, buf)
		if err == nil {
			full <- chunk{data: buf[:n]}
			buf = nil
			continue
		}
		full <- chunk{err: err}
		if !errors.As(err, new(replacedError)) {
			return
		}
	}
	full <- chunk{err: context.Canceled}
}

func (j *Job) readFrom(ctx context.Context, src source, buf []byte) (int, error) {
	n, err := src.read(ctx, buf)
	j.read.Add(int64(n))
	j.held.Add(int64(n))
	return n, err
}

// interrupt ends an input early. A read stops anywhere, so it first takes the rest
// of the current line if that is there to be had, and nothing beyond it.
func (j *Job) interrupt(ctx context.Context, src source, in *input) error {
	buf := make([]byte, src.spareBytes())
	in.splitter.lastLine = true
	for deadline := time.Now().Add(finishWithin); in.splitter.midLine() && time.Now().Before(deadline); {
		n, err := j.readFrom(ctx, src, buf)
		if err != nil {
			break
		}
		if err := in.feed(buf[:n]); err != nil {
			return err
		}
	}
	unfinished := len(in.splitter.partial)
	if unfinished > 0 && (j.Format == JSON || j.Format == Len32) {
		j.Notef("%s: left out %s of an unfinished %s", in.name, spell.Size(int64(unfinished)), j.Format.unit())
		in.splitter.partial = nil
	}
	if err := in.end(); err != nil {
		return err
	}
	if !src.live() {
		j.Notef("%s: stopped after %s %d", in.name, j.Format.unit(), in.splitter.line)
	}
	return context.Canceled
}

// DisplayName returns what to call an input in a message.
func DisplayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// InputError reports input that cannot become a message.
type InputError struct {
	Name   string
	Format Format
	Line   uint64 // from 1
	Err    error
}

func (e *InputError) Error() string {
	return fmt.Sprintf("%s, %s %d: %v", e.Name, e.Format.unit(), e.Line, e.Err)
}

func (e *InputError) Unwrap() error { return e.Err }
