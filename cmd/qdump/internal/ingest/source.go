package ingest

import (
	"cmp"
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/sys"
)

// source is one input.
type source interface {
	// read returns some bytes or an error, never both. Once ctx has ended, it still
	// returns bytes that are at hand, and context.Canceled in place of waiting for more.
	read(ctx context.Context, buf []byte) (int, error)
	// live reports whether a pause in the input is the writer's, rather than the disk's.
	live() bool
	// spareBytes returns how much to read at a time when the end of it may be dropped.
	spareBytes() int
	close()
}

func openSource(path string, follow, text bool) (source, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		if f, err = openFile(path, follow); err != nil {
			return nil, err
		}
	}
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, errors.Join(err, f.Close())
	case !info.Mode().IsRegular():
		return newStream(f)
	case follow:
		return newFollower(f, path, text)
	}
	return plainFile{f}, nil
}

func openFile(path string, follow bool) (*os.File, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer, and no signal could end that.
	if info, err := os.Stat(path); follow && err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		// As a writer itself, it sees no end when another leaves.
		if f, err := os.OpenFile(path, os.O_RDWR|syscall.O_NONBLOCK, 0); err == nil {
			return f, nil
		}
	}
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// release leaves standard input open: it may be named twice, and its descriptor must not be used again.
func release(f *os.File) {
	if f != os.Stdin {
		f.Close()
	}
}

type plainFile struct{ file *os.File }

func (p plainFile) read(_ context.Context, buf []byte) (int, error) { return p.file.Read(buf) }
func (p plainFile) live() bool                                      { return false }
func (p plainFile) spareBytes() int                                 { return chunkBytes }
func (p plainFile) close()                                          { release(p.file) }

// stream is a pipe, socket or terminal. What is read from it is gone, so it waits in
// poll, which can be interrupted, and never in a read that would have to be left behind.
type stream struct {
	file        *os.File
	woken, wake *os.File
}

// stopGrace is how long a stream may be silent, after a stop, before the rest of a line is given up.
const stopGrace = 50 * time.Millisecond

func newStream(f *os.File) (source, error) {
	woken, wake, err := os.Pipe()
	if err != nil {
		release(f)
		return nil, err
	}
	return &stream{file: f, woken: woken, wake: wake}, nil
}

func (s *stream) read(ctx context.Context, buf []byte) (int, error) {
	interrupt, timeout := s.woken, sys.Forever
	if ctx.Err() != nil {
		interrupt, timeout = nil, stopGrace
	} else {
		defer context.AfterFunc(ctx, func() { s.wake.Close() })()
	}
	if ready, err := sys.AwaitInput(s.file, interrupt, timeout); !ready {
		return 0, cmp.Or(err, context.Canceled)
	}
	return s.file.Read(buf)
}

func (s *stream) live() bool      { return true }
func (s *stream) spareBytes() int { return 1 }

func (s *stream) close() {
	release(s.file)
	s.wake.Close()
	s.woken.Close()
}
