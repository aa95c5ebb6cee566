package ingest

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
)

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
		j.Notef("%s: left out %s of an unfinished %s", in.name, humanize.Size(int64(unfinished)), j.Format.unit())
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
