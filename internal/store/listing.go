package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// listing holds the directory's segment names in order, or a consecutive part of them.
type listing struct {
	names            []roll.Name
	cutStart, cutEnd bool      // narrow has dropped names at that end
	changed          time.Time // the directory's time stamp before it was read
	settled          bool      // that stamp was old enough that any later change must alter it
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
		// Reading a directory can miss a new name and yet see a newer one. A second reading cannot miss those below the newest seen.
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

// Sizes returns the size of each segment, and their sum. One that was just deleted has none.
func (d *Dir) Sizes(names []roll.Name) (sizes []int64, total int64, err error) {
	sizes = make([]int64, len(names))
	for i, name := range names {
		st, err := sys.Stat(d.File(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, err
		}
		sizes[i] = int64(st.Size)
		total += sizes[i]
	}
	return sizes, total, nil
}
