package segment

import (
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// Reopen returns a writer for s, which a dead appender left unsealed and which is open for writing but not mapped.
// It writes the frames between two places again, and rebuilds their index. After a failed
// sync, Linux takes pages for clean that never reached the disk, so a sync alone would not do.
func Reopen(s *Segment, from, to layout.Place) (*Writer, error) {
	w := &Writer{Segment: s, NameIsDurable: true}
	size := to.Offset + layout.EndFrameSize
	if size > w.Capacity {
		return nil, w.Damage(to, "the frames leave no room for the end frame")
	}
	indexEnd := layout.EntryOffset(layout.Entries(w.Capacity))
	if err := w.File.Reserve(0, indexEnd); err != nil {
		return nil, err
	}
	if err := w.File.Reserve(from.Offset, size); err != nil {
		return nil, err
	}
	if !w.Marked() { // a power cut may have kept the header and not its copy
		if err := w.WriteAt(w.Head(), 0); err != nil {
			return nil, err
		}
	}
	w.setReserved(size)
	if err := w.Map(w.Capacity, true); err != nil {
		return nil, err
	}
	sys.PageSize(w.Mem, 0, false)
	if err := w.rebuildIndex(from, indexEnd); err != nil {
		return nil, fmt.Errorf("%q: %w", w.Path(), err)
	}
	if err := sys.Copy(w.File, 0, w.File, 0, indexEnd); err != nil {
		return nil, err
	}
	return w, sys.Copy(w.File, from.Offset, w.File, from.Offset, size)
}

// rebuildIndex clears the entries from a place on, and enters the frames that follow it.
func (w *Writer) rebuildIndex(from layout.Place, indexEnd int) error {
	first := from.Offset / layout.Stride
	if p, ok := w.EntryAt(first); ok && p.Offset < from.Offset {
		first++
	}
	w.index.due = first * layout.Stride
	var walkErr error
	err := sys.Guard(func() {
		clear(w.Mem[layout.EntryOffset(first):indexEnd])
		_, _, _, walkErr = w.Walk(from, func(f *layout.Frame) { w.AddIndexEntry(f.Place) })
	})
	return errors.Join(err, walkErr)
}
