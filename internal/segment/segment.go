// Package segment is one file of a queue: its mapping, its frames, and for the one being written its disk space and pages.
//
// A Segment reads. It touches the mapping only under a guard that turns a fault into an error, and it decides
// whether a bad frame is damage or just the end of the queue. A Writer adds what an appender needs.
// Neither knows of the directory: package store names the files, and says which one follows which.
package segment

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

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

	// LaterMarked, if set, reports whether a later segment has a mark. Then all of this one was durable, whatever its own mark says.
	LaterMarked func() (bool, error)
	// FullyDurable says that this is known to be so.
	FullyDurable bool
	// Walked is an offset below which the frames are known to follow each other.
	Walked int
	// BadMarks is how many of the two marks were unsound when the file was opened.
	BadMarks int

	slot    int             // where Mark lies
	shares  int             // readers beyond the first
	sized   bool            // the file was long enough when a frame was first missed
	origins []layout.Origin // of the messages before EpochFirst
	blocks  blocks          // of a compressed segment

	dropAtClose bool // a Pager wants the file out of the page cache
	dropFrom    int  // from this offset on
}

// Open reads the header and mark of the open file f, and owns it from then on, also after an error. It does not map it.
// The header must have the number in name, unless anyNumber is set.
func Open(f *sys.File, name roll.Name, anyNumber bool) (s *Segment, err error) {
	s = &Segment{File: f, Name: name}
	// Both marks look unsound when the appender wrote each just as it was read, so look again.
	for range 3 {
		if err = s.readHead(anyNumber); s.BadMarks < 2 {
			break
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return s, nil
}

// MapFrames maps the segment for reading.
func (s *Segment) MapFrames() error {
	if s.Compressed {
		if err := s.openBlocks(); err != nil {
			return err
		}
	} else if err := s.MapToRead(s.Capacity); err != nil {
		return err
	}
	var f layout.Frame
	if s.EpochFirst > s.First && s.Read(s.Start(), &f) == nil && f.Kind == layout.KindOrigins {
		_ = sys.Guard(func() { s.origins = layout.ParseOrigins(f.Body) }) // a reader meets any damage there by itself
	}
	return nil
}

// EarlierOrigins returns the origins of the messages before EpochFirst, oldest first. The segment must be mapped.
func (s *Segment) EarlierOrigins() []layout.Origin { return slices.Clone(s.origins) }

// OriginOf returns the origin of the segment's message with that index. If damage has taken the list, it is the segment's own.
func (s *Segment) OriginOf(index uint64) layout.Origin {
	if index < s.EpochFirst {
		if i := sort.Search(len(s.origins), func(i int) bool { return s.origins[i].EpochFirst > index }); i > 0 {
			return s.origins[i-1]
		}
	}
	return s.Origin()
}

// Share makes the segment need one more Close.
func (s *Segment) Share() { s.shares++ }

func (s *Segment) readHead(anyNumber bool) error {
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
		return s.Damage(layout.Place{Offset: len(head), Index: s.First}, CutShort)
	case s.Number != s.Name.Number && !anyNumber:
		return &core.DamageError{File: s.Path(), Reason: fmt.Sprintf("its header says that it is segment %d", s.Number)}
	}
	if s.Mark, s.slot, s.BadMarks = s.ParseMark(head); s.BadMarks == 2 || s.Compressed && !s.Mark.Sealed {
		return s.Damage(layout.Place{Offset: layout.MarkOffset(0), Index: s.First}, "both durable marks fail their checksums")
	}
	return nil
}

// Close closes the segment once all who share it have.
func (s *Segment) Close() {
	if s.shares--; s.shares < 0 {
		s.closeFile()
	}
}

// Leave is Close for a reader that goes on in the next segment. Unmapping a large file takes hundreds
// of microseconds, and the last Close of a deleted one milliseconds. So another goroutine does that,
// a moment later: one that started now might be given the core of the reader that woke it.
func (s *Segment) Leave() {
	if s.shares == 0 && s.Size > PagerStep {
		time.AfterFunc(time.Millisecond, s.closeFile)
	} else {
		s.Close()
	}
}

func (s *Segment) closeFile() {
	if s.dropAtClose {
		s.DropCache(s.dropFrom, s.Capacity)
	}
	s.File.Close()
}

// Marked reports whether the segment has a durable mark, which means that all earlier ones are durable.
func (s *Segment) Marked() bool { return s.Mark.Offset != 0 }

// ReloadMark brings Mark up to date. A fault leaves it as it was, and shows when the frame is read.
func (s *Segment) ReloadMark() {
	_ = sys.Guard(func() {
		if m, _, _ := s.ParseMark(s.Mem); m.End() > s.Mark.End() {
			s.Mark = m
		}
	})
}

// Durable reports whether a sync has covered the frame at offset.
func (s *Segment) Durable(offset int) bool {
	if offset >= s.Mark.End() {
		s.ReloadMark()
	}
	return offset < s.Mark.End() || s.FullyDurable
}

// window returns the part of the segment that is in memory around the frame at offset, and the offset at which that part starts.
func (s *Segment) window(offset int) (mem []byte, base int, err error) {
	if s.Compressed {
		return s.blockAt(offset)
	}
	return s.Mem, 0, nil
}

// Run returns the fast path for the frames from p on, starting at the message with index next.
func (s *Segment) Run(p layout.Place, next uint64) layout.Run {
	run := layout.Run{Next: next, Header: &s.Header, Epoch: s.OriginOf(next).Epoch}
	if run.Mem = s.Mem; s.Compressed {
		run.Mem, run.Base = s.decodedAt(p.Offset)
	}
	return run
}

// Read verifies the frame at p and makes f describe it, or says why there is no sound one.
func (s *Segment) Read(p layout.Place, f *layout.Frame) (why error) {
	run := layout.Run{Header: &s.Header}
	if run.Mem, run.Base, why = s.window(p.Offset); why != nil {
		return why
	}
	if err := sys.Guard(func() { why = run.Read(p, f) }); err != nil {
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
	why := s.Read(p, f)
	if why == nil {
		return true, nil
	}
	if errors.Is(why, core.ErrUnsupported) {
		return false, fmt.Errorf("%q at offset %d: %w", s.Path(), p.Offset, why)
	}
	mustExist, err := s.frameMustExist(p, errors.Is(why, layout.ErrBlank))
	if !mustExist {
		return false, err
	}
	// The appender may have written it since the first look.
	if why = s.Read(p, f); why != nil {
		return false, s.Damage(p, why.Error())
	}
	return true, nil
}

// frameMustExist reports whether there must be a sound frame at p by now.
func (s *Segment) frameMustExist(p layout.Place, blank bool) (bool, error) {
	if s.Durable(p.Offset) {
		return true, nil
	}
	if blank && s.sized {
		return false, nil
	}
	if err := s.Probe(); err != nil {
		return false, err
	}
	st, err := s.Stat()
	if err != nil {
		return false, err
	}
	if s.FullyDurable || s.Shrunk(st) {
		return true, nil
	}
	s.sized = true
	return !blank && s.LockedByOther(), nil
}

// Probe asks LaterMarked, once, and sets FullyDurable.
func (s *Segment) Probe() (err error) {
	if s.LaterMarked != nil {
		if s.FullyDurable, err = s.LaterMarked(); err == nil {
			s.LaterMarked = nil
		}
	}
	return err
}

// EndsAt reports, cheaply, that the queue ends at offset. If it returns false it still may, so call FrameAt. The caller guards against faults.
func (s *Segment) EndsAt(offset int) bool {
	return s.sized && !s.FullyDurable && offset >= s.Mark.End() && layout.BlankAboveMarks(s.Mem, offset)
}

// Shrunk reports whether the file is now shorter than it has been.
func (s *Segment) Shrunk(st sys.Status) bool {
	s.Size = max(s.Size, st.Size)
	return st.Size < max(s.Size, s.FileOffset(s.Mark.End()))
}

// CutShort is the reason for damage in a file that has shrunk.
const CutShort = "the file was cut short"

// Damage describes a bad place. Its range ends where the index or the mark lets a tailer go on.
func (s *Segment) Damage(p layout.Place, reason string) *core.DamageError {
	e := &core.DamageError{File: s.Path(), Offset: int64(p.Offset), First: p.Index, Next: max(p.Index, s.Mark.Index), Reason: reason}
	if s.Mem == nil {
		return e
	} else if s.Compressed {
		s.blockDamage(p, e)
		return e
	}
	size := s.Size
	if st, err := s.Stat(); err == nil {
		size = st.Size
	}
	if size < p.Offset+layout.FrameHeaderSize || size < s.Mark.End() && size < p.Offset+layout.Stride {
		e.Reason = fmt.Sprintf("%s, to %d bytes", CutShort, size)
	}
	for i := p.Offset / layout.Stride; i < layout.Entries(min(size, s.Mark.Offset)); i++ {
		if at, ok := s.EntryAt(i); ok && at.Offset > p.Offset && at.Offset < s.Mark.Offset {
			e.Next = at.Index
			break
		}
	}
	return e
}

// EntryAt returns entry i of the index, if it holds a place.
func (s *Segment) EntryAt(i int) (p layout.Place, ok bool) {
	p, _ = s.CheckEntry(i)
	return p, p.Offset != 0
}

// CheckEntry returns entry i of the index: the zero Place if it is blank, and false too if it is not sound.
func (s *Segment) CheckEntry(i int) (p layout.Place, sound bool) {
	if s.Compressed {
		return s.blockAtStride(i), true
	}
	_ = sys.Guard(func() { p, sound = s.Entry(s.Mem, i) })
	return p, sound
}

// Deleted reports whether the file has no name left.
func (s *Segment) Deleted() bool {
	st, err := s.Stat()
	return err == nil && st.Deleted
}

// Live reports whether the appender that began the segment still holds it and has written to it.
// Then no power cut has come between, and all before it is whole.
func (s *Segment) Live() bool {
	if s.Compressed {
		return false
	}
	written := false
	_ = sys.Guard(func() { written = layout.Word(s.Mem, s.Start().Offset) != 0 })
	return written && s.LockedByOther()
}
