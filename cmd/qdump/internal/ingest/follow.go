package ingest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// A followed file is polled, which works on every file system and through symbolic links.
	firstPause, longestPause = 2 * time.Millisecond, 50 * time.Millisecond
	// rotationGrace is how long a rotated file must be quiet before its successor is read.
	rotationGrace = 100 * time.Millisecond
	// overlapBytes is how much of what has been read is read again, to see that it is still there.
	overlapBytes = 1024
)

// replacedError says that the file has ended, and that the next read starts a new one.
type replacedError string

func (e replacedError) Error() string { return "the file was " + string(e) }

// follower reads a growing file, and then each file that takes over its name.
type follower struct {
	path       string
	text       bool
	files      []*os.File // the one being read, then its successors
	offset     int64
	overlap    []byte // the bytes just before offset
	inHole     bool
	lastChange time.Time
}

func newFollower(f *os.File, path string, text bool) (source, error) {
	offset, err := f.Seek(0, io.SeekCurrent) // standard input may be partly read
	if err != nil {
		release(f)
		return nil, err
	}
	return &follower{path: path, text: text, files: []*os.File{f}, offset: offset}, nil
}

func (f *follower) read(ctx context.Context, buf []byte) (int, error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		// Looking before every read catches each rotation even while far behind.
		if err := f.findSuccessor(); err != nil {
			return 0, err
		}
		// Taken before the read, so that a delay in between is not mistaken for quiet.
		quiet := time.Since(f.lastChange)
		if n, err := f.readOn(buf); n > 0 || err != nil {
			f.lastChange = time.Now()
			return n, err
		}
		if len(f.files) > 1 && quiet >= rotationGrace {
			release(f.files[0])
			f.files, f.offset, f.overlap, f.inHole = f.files[1:], 0, nil, false
			return 0, replacedError("rotated")
		}
		select {
		case <-ctx.Done():
			return 0, context.Canceled
		case <-time.After(pause):
		}
	}
}

// readOn returns 0 at the present end. The size of a file does not show a truncation
// once it has grown again, so each read checks that the bytes before it are unchanged.
func (f *follower) readOn(buf []byte) (int, error) {
	for {
		n, err := f.files[0].ReadAt(buf, f.offset-int64(len(f.overlap)))
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		fresh, unchanged := bytes.CutPrefix(buf[:n], f.overlap)
		if !unchanged {
			f.offset, f.overlap, f.inHole = 0, nil, f.text
			return 0, replacedError("truncated")
		}
		if len(fresh) == 0 {
			return 0, nil
		}
		f.offset += int64(len(fresh))
		f.overlap = append(f.overlap[:0], buf[max(0, n-overlapBytes):n]...)
		// A writer without O_APPEND goes on at its old offset, and leaves zeros before it.
		if f.inHole {
			fresh = bytes.TrimLeft(fresh, "\x00")
		}
		if f.inHole = len(fresh) == 0; !f.inHole {
			return copy(buf, fresh), nil
		}
	}
}

// findSuccessor opens a new file at the path once it holds something.
// Until then, the writer is taken to be still at the old one.
func (f *follower) findSuccessor() error {
	if f.path == "-" {
		return nil
	}
	info, err := os.Stat(f.path)
	if err == nil && (info.Size() == 0 || slices.ContainsFunc(f.files, isFile(info))) {
		return nil
	}
	var next *os.File
	if err == nil {
		next, err = os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		f.files, f.lastChange = append(f.files, next), time.Now()
	}
	return err
}

func isFile(info fs.FileInfo) func(*os.File) bool {
	return func(f *os.File) bool {
		open, err := f.Stat()
		return err == nil && os.SameFile(info, open)
	}
}

func (f *follower) live() bool      { return true }
func (f *follower) spareBytes() int { return chunkBytes }

func (f *follower) close() {
	for _, file := range f.files {
		release(file)
	}
}
