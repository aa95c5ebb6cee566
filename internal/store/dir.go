// Package store is a queue's directory: its segments, their recovery, and the saved positions.
//
// One rule carries the rest: a segment gets a durable mark only when every earlier one is sealed
// on disk. So each segment's own mark tells damage from a tail that was never synced.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// maxCached bounds the names and headers that a Dir remembers, so that memory does not grow with the queue.
const maxCached = 4096

// Dir is a view of a queue's directory, for one goroutine at a time. It holds nothing open.
type Dir struct {
	Path string
	Mode fs.FileMode // for new files

	only    string     // the one segment file in view, if Open was given one
	claimed sys.Status // of the directory, if its appender's lock is held
	listing listing
	headers map[roll.Name]layout.Header // of segments with a mark, which recovery never replaces
}

// listing is a run of the directory's segment names.
type listing struct {
	names            []roll.Name
	cutStart, cutEnd bool      // names were dropped there
	changed          time.Time // the directory's time stamp before it was read
	settled          bool      // any later change must alter that stamp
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
	d := &Dir{Path: abs, Mode: 0o600}
	names, err := d.Segments()
	if err != nil {
		return nil, err
	}
	if st, err := sys.Stat(d.File(names[len(names)-1])); err == nil { // as private as the messages are
		d.Mode |= st.Mode & 0o666
	}
	return d, nil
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

// Segments returns the names of the segments in order: at least one, or an error. The caller must not change them.
func (d *Dir) Segments() ([]roll.Name, error) {
	if l := &d.listing; l.cutStart || l.cutEnd || !d.unchanged() {
		if err := d.list(); err != nil {
			return nil, err
		}
	}
	if len(d.listing.names) == 0 {
		return nil, fmt.Errorf("%w in %q: it holds no segment", core.ErrNoQueue, d.Path)
	}
	return d.listing.names, nil
}

func (d *Dir) unchanged() bool {
	if d.only != "" {
		return true
	}
	if !d.listing.settled {
		return false
	}
	st, err := sys.Stat(d.Path)
	return err == nil && st.Changed.Equal(d.listing.changed)
}

func (d *Dir) list() error {
	if d.only != "" {
		return nil
	}
	st, err := sys.Stat(d.Path)
	if err != nil {
		return err
	}
	// Time stamps move in steps: a kernel tick, or up to two seconds on a file system without fractions.
	step := 25 * time.Millisecond
	if st.Changed.Nanosecond() == 0 {
		step = 2 * time.Second
	}
	settled := time.Since(st.Changed).Abs() > step

	names, err := d.readNames()
	if n := len(names); err == nil && n > 0 && names[n-1].Number-names[0].Number != uint64(n-1) {
		// A scan can miss a new name and yet see a newer one. A second cannot miss those below the newest seen.
		newest := names[n-1].Number
		names, err = d.readNames()
		names = names[:after(names, newest)]
	}
	if err != nil {
		return err
	}
	for i := 1; i < len(names); i++ {
		if names[i].Number == names[i-1].Number {
			reason := fmt.Sprintf("%v has the same number: move the one that does not belong away", names[i-1])
			return &core.DamageError{File: d.File(names[i]), Reason: reason}
		}
	}
	d.listing = listing{names: names, changed: st.Changed, settled: settled}
	return nil
}

func (d *Dir) readNames() (names []roll.Name, err error) {
	err = sys.List(d.Path, func(file string) {
		if name, ok := roll.ParseName(file); ok {
			names = append(names, name)
		}
	})
	slices.SortFunc(names, func(a, b roll.Name) int { return cmp.Compare(a.Number, b.Number) })
	return names, err
}

// after returns the position in names of the first one above number.
func after(names []roll.Name, number uint64) int {
	i, _ := slices.BinarySearchFunc(names, number+1, func(n roll.Name, want uint64) int { return cmp.Compare(n.Number, want) })
	return i
}

// next returns the first segment above number.
func (d *Dir) next(number uint64) (name roll.Name, ok bool, err error) {
	l := &d.listing
	i := after(l.names, number)
	if i < len(l.names) && l.names[i].Number == number+1 {
		return l.names[i], true, nil
	}
	if l.cutEnd || l.cutStart && i == 0 || !d.unchanged() {
		if err := d.list(); err != nil {
			return name, false, err
		}
		d.narrow(number)
		i = after(l.names, number)
	}
	if i == len(l.names) {
		return name, false, nil
	}
	return l.names[i], true, nil
}

// narrow drops all of a long listing but the names from number on that a reader will soon need.
func (d *Dir) narrow(number uint64) {
	l := &d.listing
	if len(l.names) <= maxCached {
		return
	}
	from := max(after(l.names, number)-1, 0)
	to := min(from+maxCached, len(l.names))
	l.names, l.cutStart, l.cutEnd = slices.Clone(l.names[from:to]), from > 0, to < len(l.names)
}

// forget drops a listing that proved out of date.
func (d *Dir) forget() {
	if d.only == "" {
		d.listing = listing{}
	}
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

// unreadable reports whether err speaks of one segment that is gone or has no sound header.
func unreadable(err error) bool { return IsDamage(err) || errors.Is(err, fs.ErrNotExist) }
