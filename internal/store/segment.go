package store

import (
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// Segment is an open segment file.
type Segment struct {
	layout.Header
	*sys.File
	Name roll.Name
	Mark layout.Mark // the furthest seen
	Size int         // the file's size when last seen

	dir      *Dir
	slot     int  // where Mark lies
	badSlots int  // how many of the two marks were unsound
	shares   int  // readers beyond the first
	walked   int  // the frames below this offset are known to follow each other
	sized    bool // the file was long enough when a frame was first missed
	probed   bool // whole is known
	whole    bool // a later segment has a mark, so all of this one was durable
}

// OpenSegment opens a segment and reads its header and mark. It does not map it.
func (d *Dir) OpenSegment(name roll.Name) (*Segment, error) { return d.openSegment(name, sys.Open) }

func (d *Dir) openSegment(name roll.Name, open func(string) (*sys.File, error)) (*Segment, error) {
	f, err := open(d.File(name))
	if err != nil {
		return nil, err
	}
	s := &Segment{File: f, Name: name, dir: d}
	// Both marks look unsound when the appender wrote each just as it was read, so look again.
	for range 3 {
		if err = s.readHead(); s.badSlots < 2 {
			break
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return s, nil
}

func (s *Segment) readHead() error {
	head, err := s.ReadAt(0, layout.HeadSize)
	if err != nil {
		return err
	}
	st, err := s.Stat()
	if err != nil {
		return err
	}
	s.Size = st.Size
	s.Header, err = layout.ParseHeader(head)
	switch {
	case errors.Is(err, core.ErrUnsupported):
		return fmt.Errorf("%q: %w", s.Path(), err)
	case err != nil:
		return &core.DamageError{File: s.Path(), Reason: err.Error()}
	case len(head) < layout.HeadSize:
		return s.Damage(layout.Place{Offset: len(head), Index: s.First}, cutShort)
	case s.Number != s.Name.Number && s.dir.only == "":
		return &core.DamageError{File: s.Path(), Reason: fmt.Sprintf("its header says that it is segment %d", s.Number)}
	}
	if s.Mark, s.slot, s.badSlots = s.ParseMark(head); s.badSlots == 2 {
		return s.Damage(layout.Place{Offset: layout.MarkOffset(0), Index: s.First}, "both durable marks fail their checksums")
	}
	return nil
}

// openMapped is OpenSegment for a reader of frames.
func (d *Dir) openMapped(name roll.Name) (*Segment, error) {
	s, err := d.OpenSegment(name)
	if err != nil {
		return nil, err
	}
	if err := s.Map(s.Capacity, false); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close closes the segment once all who share it have.
func (s *Segment) Close() {
	if s.shares--; s.shares < 0 {
		s.File.Close()
	}
}

// Marked reports whether the segment has a durable mark, which means that all earlier ones are durable.
func (s *Segment) Marked() bool { return s.Mark.Offset != 0 }

// Millis returns the Unix time of a place or frame.
func (s *Segment) Millis(p layout.Place) int64 { return s.BaseMillis + int64(p.Millis) }

// reloadMark brings Mark up to date. A fault leaves it as it was, and shows when the frame is read.
func (s *Segment) reloadMark() {
	_ = sys.Guard(func() {
		if m, _, _ := s.ParseMark(s.Mem); m.End() > s.Mark.End() {
			s.Mark = m
		}
	})
}

// durable reports whether a sync has covered the frame at offset.
func (s *Segment) durable(offset int) bool {
	if offset >= s.Mark.End() {
		s.reloadMark()
	}
	return offset < s.Mark.End() || s.whole
}

func (s *Segment) read(p layout.Place, f *layout.Frame) (why error) {
	if err := sys.Guard(func() { why = f.Read(s.Mem, s.Salt, p) }); err != nil {
		return err
	}
	return why
}

// FrameAt reads the frame at p into f, or reports false where the queue ends.
//
//	frame  below the mark, or a later  its appender lives and it is not  result
//	       segment has one             blank, or the file has shrunk
//	sound  any                         any                               the frame
//	bad    yes                         any                               damage
//	bad    no                          yes                               damage
//	bad    no                          no                                the end of the queue
func (s *Segment) FrameAt(p layout.Place, f *layout.Frame) (bool, error) {
	why := s.read(p, f)
	if why == nil {
		return true, nil
	}
	if errors.Is(why, core.ErrUnsupported) {
		return false, fmt.Errorf("%q at offset %d: %w", s.Path(), p.Offset, why)
	}
	due, err := s.due(p, errors.Is(why, layout.ErrBlank))
	if !due {
		return false, err
	}
	// The appender may have written it since the first look.
	if why = s.read(p, f); why != nil {
		return false, s.Damage(p, why.Error())
	}
	return true, nil
}

// due reports whether there must be a sound frame at p by now.
func (s *Segment) due(p layout.Place, blank bool) (bool, error) {
	if s.durable(p.Offset) {
		return true, nil
	}
	if blank && s.sized {
		return false, nil
	}
	if err := s.probe(); err != nil {
		return false, err
	}
	st, err := s.Stat()
	if err != nil {
		return false, err
	}
	if s.whole || s.shrunk(st) {
		return true, nil
	}
	s.sized = true
	return !blank && s.LockedByOther(), nil
}

// probe finds out, once, whether a later segment has a mark though this one is not sealed.
// Only a copy or a damaged mark breaks the rule of marks, so names already known are enough.
func (s *Segment) probe() error {
	if s.probed {
		return nil
	}
	names := s.dir.listing.names
	last, err := s.dir.LastMarked(names[after(names, s.Name.Number):])
	s.probed, s.whole = err == nil, last >= 0
	return err
}

func (s *Segment) shrunk(st sys.Status) bool {
	s.Size = max(s.Size, st.Size)
	return st.Size < max(s.Size, s.Mark.End())
}

const cutShort = "the file was cut short"

// Damage describes a bad place. Its range ends where the index or the mark lets a tailer go on.
func (s *Segment) Damage(p layout.Place, reason string) *core.DamageError {
	e := &core.DamageError{File: s.Path(), Offset: int64(p.Offset), First: p.Index, Next: max(p.Index, s.Mark.Index), Reason: reason}
	if s.Mem == nil {
		return e
	}
	size := s.Size
	if st, err := s.Stat(); err == nil {
		size = st.Size
	}
	if size < p.Offset+layout.FrameHeaderSize || size < s.Mark.End() && size < p.Offset+layout.Stride {
		e.Reason = fmt.Sprintf("%s, to %d bytes", cutShort, size)
	}
	for i := p.Offset / layout.Stride; i < layout.Entries(min(size, s.Mark.Offset)); i++ {
		if at, ok := s.entry(i); ok && at.Offset > p.Offset && at.Offset < s.Mark.Offset {
			e.Next = at.Index
			break
		}
	}
	return e
}

// entry returns entry i of the index, if it holds a place.
func (s *Segment) entry(i int) (p layout.Place, ok bool) {
	_ = sys.Guard(func() { p, _ = s.Entry(s.Mem, i) })
	return p, p.Offset != 0
}
