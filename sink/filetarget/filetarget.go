// Package filetarget appends batches to a file.
package filetarget

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
)

// Target appends each batch to a file and syncs it. The file never keeps part of a
// message: a failed write is undone at once, and one cut short by a crash at the next start.
// For that a Target holds a lock on the file, and keeps a small ".NAME.open" beside it until Close.
//
// The file may be rotated, by renaming or by truncating it. A Target is safe for concurrent use.
type Target struct {
	config
	path string

	mu     sync.Mutex
	file   *file // nil until a Send opens it
	buf    []byte
	closed bool
}

type config struct {
	format format.Format
	mode   fs.FileMode
}

// Option changes a default of [New].
type Option func(*config)

// WithFormat sets the layout of the file. The default is [format.JSONL].
func WithFormat(f format.Format) Option { return func(c *config) { c.format = f } }

// WithFileMode sets the permissions of a new file, before the umask. The default is 0640.
func WithFileMode(mode fs.FileMode) Option { return func(c *config) { c.mode = mode.Perm() } }

// New returns a target for the file at path. The first Send creates the file,
// but not its directory: that may be a disk that has yet to be mounted.
func New(path string, opts ...Option) (*Target, error) {
	t := &Target{config: config{format: format.JSONL, mode: 0o640}}
	for _, opt := range opts {
		opt(&t.config)
	}
	if path == "" {
		return nil, errors.New("the file's path is empty")
	}
	if err := t.format.Validate(); err != nil {
		return nil, err
	}
	var err error
	if t.path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	return t, nil
}

// Send returns nil once b is written and synced. A write in progress cannot be interrupted.
func (t *Target) Send(ctx context.Context, b sink.Batch) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return queue.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if t.file != nil && t.file.rotated() {
		if err := t.release(); err != nil {
			return err
		}
	}
	if t.file == nil {
		var err error
		if t.file, err = open(t.path, t.config); errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			return sink.Hold(err)
		} else if err != nil {
			return err
		}
	}
	t.buf = t.format.Append(t.buf[:0], b)
	return t.file.append(t.buf)
}

func (t *Target) release() error {
	f := t.file
	t.file = nil
	return f.close()
}

// String returns the file's path.
func (t *Target) String() string { return t.path }

// Close waits for a Send in progress, and closes the file.
func (t *Target) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	if t.file == nil {
		return nil
	}
	return t.release()
}
