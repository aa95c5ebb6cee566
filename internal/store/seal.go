package store

import (
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// seal makes the parts durable, and ends the epoch with the last.
func (d *Dir) seal(parts []unsynced) error {
	var tails []Tail
	for i, part := range parts {
		s, err := d.openSegment(part.name, sys.OpenWritable)
		if err != nil {
			return err
		}
		defer s.Close()
		if s.Mark.Sealed { // its appender may have died before that mark was synced
			if err := copyRange(s.File, 0, s.File, 0, layout.HeadSize); err != nil {
				return err
			}
			if err := s.Sync(); err != nil {
				return err
			}
			continue
		}
		tail := Tail{&Writer{Segment: s, listed: true}, layout.Mark{Place: part.to, Sealed: true}}
		if err := tail.rewrite(part); err != nil {
			return err
		}
		// A tailer may be waiting at an end frame, and would take a half-rewritten one for damage.
		if i == len(parts)-1 && !part.final {
			if tail, err = tail.End(part.to, layout.Link{}); err != nil {
				return err
			}
		}
		tails = append(tails, tail)
	}
	return Flush(tails)
}

// rewrite writes the part again and rebuilds its index. After a failed sync, Linux
// takes pages for clean that never reached the disk, so a sync alone would not do.
func (w *Writer) rewrite(part unsynced) error {
	size := part.to.Offset + layout.EndFrameSize
	if size > w.Capacity {
		return w.Damage(part.to, "the frames leave no room for the end frame")
	}
	table := layout.EntryOffset(layout.Entries(w.Capacity))
	if err := w.File.Reserve(0, table); err != nil {
		return err
	}
	if err := w.File.Reserve(part.from.Offset, size); err != nil {
		return err
	}
	if !w.Marked() { // a power cut may have kept the header and not its copy
		if err := w.WriteAt(w.Head(), 0); err != nil {
			return err
		}
	}
	w.reserved.Store(int64(size))
	if err := w.Map(w.Capacity, true); err != nil {
		return err
	}
	sys.PageSize(w.Mem, 0, false)
	var walkErr error
	err := sys.Guard(func() {
		first := part.from.Offset / layout.Stride
		if p, ok := w.entry(first); ok && p.Offset < part.from.Offset {
			first++
		}
		clear(w.Mem[layout.EntryOffset(first):table])
		w.entered = first * layout.Stride
		_, _, _, walkErr = w.walk(part.from, func(f *layout.Frame) { w.Enter(f.Place) })
	})
	if err = errors.Join(err, walkErr); err != nil {
		return fmt.Errorf("%q: %w", w.Path(), err)
	}
	if err := copyRange(w.File, 0, w.File, 0, table); err != nil {
		return err
	}
	return copyRange(w.File, part.from.Offset, w.File, part.from.Offset, size)
}
