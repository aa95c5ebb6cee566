package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/stream"
)

const (
	// After a stop, the rest of a half-read line may take finishWithin in all, and a stream may be silent for stopGrace.
	finishWithin, stopGrace = time.Second, 50 * time.Millisecond
)

// errSilent says that a stream has had nothing to read for a while.
var errSilent = errors.New("no input")

// Read stores the messages of one file or stream, up to its end. The path "-" is standard input.
// With keepOpen, a FIFO does not end when its writers leave.
// When ctx ends, Read stores all that it has read and returns ctx's error.
func (j *Job) Read(ctx context.Context, path string, keepOpen bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	in, err := j.openInput(ctx, path, keepOpen)
	if err != nil {
		return err
	}
	defer in.close()
	p := j.NewParser(DisplayName(path), Place{})
	p.SkipZeros = in.stopped == nil
	defer p.Close()

	var content io.Reader = in
	_, compressed := CutCompression(path)
	if compressed {
		decompressed, err := Decompress(path, in)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		defer decompressed.Close()
		content = decompressed
	}
	held := int64(0)
	defer func() { j.held.Add(-held) }()
	for buf := make([]byte, ChunkBytes); j.awaitRoom(ctx); {
		if in.timeout = stream.Forever; p.InBlock() && !compressed {
			in.timeout = j.Multiline.Timeout
		}
		n, readErr := content.Read(buf)
		switch err = p.Feed(buf[:n]); {
		case err != nil || readErr == nil || ctx.Err() != nil && !errors.Is(readErr, io.EOF):
		case errors.Is(readErr, errSilent):
			err = p.EndBlock()
		case errors.Is(readErr, io.EOF):
			return p.End()
		case compressed:
			return cmp.Or(p.EndBlock(), fmt.Errorf("%s is cut or damaged: %w", path, readErr))
		default:
			return cmp.Or(p.EndBlock(), readErr)
		}
		if err != nil {
			return err
		}
		j.held.Add(p.offset - p.place.Offset - held)
		held = p.offset - p.place.Offset
	}
	return cmp.Or(j.interrupt(in, content, p), ctx.Err())
}

// awaitRoom waits while the disk is full, and reports whether to read on.
func (j *Job) awaitRoom(ctx context.Context) bool {
	if room := j.Writer.Blocked(); room != nil {
		select {
		case <-room:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// interrupt ends an input early. A read stops anywhere, so it first takes the rest
// of the current line if that is there to be had, and from a stream nothing beyond it.
func (j *Job) interrupt(in *input, content io.Reader, p *Parser) error {
	buf := make([]byte, ChunkBytes)
	if in.stopped != nil {
		buf = buf[:1]
	}
	in.finishing, p.lastLine = true, true
	for deadline := time.Now().Add(finishWithin); p.MidLine() && time.Now().Before(deadline); {
		n, readErr := content.Read(buf)
		if err := p.Feed(buf[:n]); err != nil {
			return err
		}
		if readErr != nil {
			break
		}
	}
	end := p.End
	if p.MidLine() && (j.Format == JSON || j.Format == Len32) {
		j.Notef("%s: left out %s of an unfinished %s", p.Name, humanize.Size(p.offset-p.lineStart), j.Format.unit())
		end = p.EndBlock
	}
	if err := end(); err != nil {
		return err
	}
	if in.stopped == nil {
		j.Notef("%s: stopped after %s %d", p.Name, j.Format.unit(), p.lines)
	}
	return nil
}

// input is an open file or stream. What is read from a stream is gone, so it waits in poll,
// which can be interrupted, and never in a read that would have to be left behind.
type input struct {
	job       *Job
	file      *os.File
	stopped   *os.File // becomes readable when the context ends; nil for a regular file
	timeout   time.Duration
	finishing bool
	cleanUp   func()
}

func (j *Job) openInput(ctx context.Context, path string, keepOpen bool) (*input, error) {
	in := &input{job: j, file: os.Stdin, timeout: stream.Forever, cleanUp: func() {}}
	if path != "-" {
		var err error
		if in.file, err = openFile(path, keepOpen); err != nil {
			return nil, err
		}
	}
	info, err := in.file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		var stop *os.File
		if in.stopped, stop, err = os.Pipe(); err == nil {
			cancel := context.AfterFunc(ctx, func() { stop.Close() })
			in.cleanUp = func() { _, _, _ = cancel(), stop.Close(), in.stopped.Close() }
		}
	}
	if err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func openFile(path string, keepOpen bool) (*os.File, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer, and no signal could end that.
	if info, err := os.Stat(path); keepOpen && err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		// As a writer itself, qdump sees no end when another writer leaves.
		if f, err := os.OpenFile(path, os.O_RDWR|syscall.O_NONBLOCK, 0); err == nil {
			return f, nil
		}
	}
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Read returns errSilent if a stream has nothing within the timeout, or when the context ends.
func (in *input) Read(buf []byte) (int, error) {
	if in.stopped != nil {
		interrupt, timeout := in.stopped, in.timeout
		if in.finishing {
			interrupt, timeout = nil, stopGrace
		}
		if ready, err := stream.AwaitInput(in.file, interrupt, timeout); !ready {
			return 0, cmp.Or(err, errSilent)
		}
	}
	n, err := in.file.Read(buf)
	in.job.read.Add(int64(n))
	return n, err
}

// close leaves standard input open: it may be named twice, and its descriptor must not be used again.
func (in *input) close() {
	if in.cleanUp(); in.file != os.Stdin {
		in.file.Close()
	}
}
