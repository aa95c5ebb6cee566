// Package store is a queue's directory. It lists the segments, recovers them after a crash, trims them, and keeps the saved positions.
//
// Reading has three layers. A Reader walks frames from one segment into the next, and a crossing decides whether the queue goes on there.
// A messageReader turns those frames into groups of verified messages. A Cursor hands the messages out, moves and waits.
//
// Everything relies on one rule: a segment gets a durable mark only when every earlier one is sealed
// on disk. So each segment's own mark tells damage from a tail that was never synced.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// maxCached bounds the names and headers that a Dir remembers, so that memory does not grow with the queue.
const maxCached = 4096

// Dir is a view of a queue's directory, for one goroutine at a time. It holds nothing open.
type Dir struct {
	Path   string
	Access sys.Access // for new files

	only    string      // the one segment file in view, if Open was given one
	lock    *WriterLock // set if it was taken through this view, or the one that this came from
	listing listing
	headers map[roll.Name]layout.Header // of segments with a mark, for seeks; a stale First or BaseTime leads to the same file
}

// Open returns a view of the queue at path, which may also be a single segment file.
func Open(path string) (*Dir, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the path is empty", core.ErrNoQueue)
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	st, err := sys.Stat(abs)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%w at %q: %w", core.ErrNoQueue, path, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	if !st.Dir {
		return openFile(abs, st)
	}
	d := &Dir{Path: abs}
	if d.Access, err = d.accessOfSegments(); err != nil {
		return nil, err
	}
	return d, nil
}

// accessOfSegments returns the queue's owner, group and mode, which are those of its newest segment.
func (d *Dir) accessOfSegments() (sys.Access, error) {
	for range 3 { // a segment may be deleted just after it was listed
		names, err := d.Segments()
		if err != nil {
			return sys.Access{}, err
		}
		if access, err := sys.AccessOf(d.File(names[len(names)-1])); err == nil {
			return access, nil
		}
		d.forget()
	}
	return sys.Access{Mode: 0o600}, nil // whoever opens that segment reports what is wrong with it
}

// OpenQueue is Open for work that needs the whole directory.
func OpenQueue(path string) (*Dir, error) {
	d, err := Open(path)
	if err == nil && d.only != "" {
		return nil, fmt.Errorf("%w at %q: it is one segment, and this needs the queue's directory", core.ErrNoQueue, path)
	}
	return d, err
}

func openFile(path string, st sys.Status) (*Dir, error) {
	name, named := roll.ParseName(filepath.Base(path))
	d := &Dir{Path: filepath.Dir(path), only: path, listing: listing{names: []roll.Name{name}}}
	if named {
		return d, nil
	}
	if st.Size > 0 { // opening a pipe or a device could hang
		s, err := d.OpenSegment(name)
		if err == nil {
			s.Close()
		}
		if !IsDamage(err) {
			return d, err
		}
	}
	return nil, fmt.Errorf("%w at %q: it is neither a directory nor a segment", core.ErrNoQueue, path)
}

// File returns the path of a segment.
func (d *Dir) File(name roll.Name) string {
	if d.only != "" {
		return d.only
	}
	return filepath.Join(d.Path, name.String())
}

// header returns a segment's header, from memory if it can.
func (d *Dir) header(name roll.Name) (layout.Header, error) {
	if h, ok := d.headers[name]; ok {
		return h, nil
	}
	s, err := d.OpenSegment(name)
	if err != nil {
		return layout.Header{}, err
	}
	defer s.Close()
	if s.Marked() {
		if d.headers == nil || len(d.headers) >= maxCached/8 {
			d.headers = map[roll.Name]layout.Header{}
		}
		d.headers[name] = s.Header
	}
	return s.Header, nil
}

// LastMarked returns the position in names of the last segment with a durable mark, or -1.
func (d *Dir) LastMarked(names []roll.Name) (int, error) {
	for i, name := range slices.Backward(names) {
		s, err := d.OpenSegment(name)
		if unreadable(err) {
			continue
		} else if err != nil {
			return -1, err
		}
		s.Close()
		if s.Marked() {
			return i, nil
		}
	}
	return -1, nil
}

// IsDamage reports whether err is a *core.DamageError.
func IsDamage(err error) bool {
	var damage *core.DamageError
	return errors.As(err, &damage)
}

// unreadable reports whether err says that one segment is gone or has no sound header.
func unreadable(err error) bool { return IsDamage(err) || errors.Is(err, fs.ErrNotExist) }

func exists(path string) bool {
	_, err := sys.Stat(path)
	return err == nil
}
