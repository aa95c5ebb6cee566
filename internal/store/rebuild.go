package store

import (
	"errors"
	"path/filepath"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// rebuildStep is how far ahead a Rebuilder reserves.
const rebuildStep = 8 << 20

// Rebuilder writes a new queue from the segments and frames of a Scan, with a gap frame wherever indexes are missing.
// Segments keep their epoch, salt and date, so that positions and message ids hold, but are numbered without holes.
type Rebuilder struct {
	dir         *Dir
	w           *segment.Writer
	at          layout.Mark
	checkpoints Checkpoints

	// A segment starts with all checkpoints. If that part is intact, it replaces what the earlier segments gave,
	// in which damage may have hidden a removal. These two follow that part, and restated is nil once it is over or broken.
	restated   *Checkpoints
	restatedTo int // an offset in the original
}

// NewRebuilder starts a queue in a new directory.
func NewRebuilder(path string, access sys.Access) (*Rebuilder, error) {
	return &Rebuilder{dir: &Dir{Path: path, Access: access}}, access.MakeDir(filepath.Join(path, tailersDir))
}

// Segment starts the copy of s.
func (b *Rebuilder) Segment(s *segment.Segment) error {
	size := s.Capacity // its appender may still be writing
	if s.Mark.Sealed {
		size = s.Mark.End()
	}
	// A copy can be larger: frames of version 1 grow, a gap frame may replace a smaller one, and Finish restates the checkpoints.
	next, err := b.dir.Prepare(min(layout.CapacityFor(2*size+b.checkpoints.Size()), layout.MaxCapacity))
	if err != nil {
		return err
	}
	h := s.Upgraded()
	if b.w != nil {
		h.Number = b.w.Number + 1
	}
	name := roll.Name{Number: h.Number, Date: s.Name.Date}
	if err = next.SetHeader(h); err == nil {
		err = b.dir.GiveName(next, name)
	}
	if err != nil {
		next.Discard()
		return err
	}
	if b.w != nil {
		if err = b.gap(s.First); err == nil {
			err = b.end(layout.Link{Follows: true, Date: name.Date})
		}
		b.Close()
	}
	next.UseHugePages(1, s.Size > sys.HugePage/8) // past the head, which is written already
	b.w, b.at = next, layout.Mark{Place: next.Start()}
	b.restated, b.restatedTo = &Checkpoints{}, s.Start().Offset
	return err
}

// Frame copies the frame f of s.
func (b *Rebuilder) Frame(s *segment.Segment, f *layout.Frame) error {
	if err := b.followRestatement(s, f); err != nil {
		return err
	}
	if f.Kind == layout.KindEnd {
		return nil
	}
	if err := b.gap(f.Index); err != nil {
		return err
	}
	if err := b.checkpoints.applyFrame(s, f); err != nil {
		return err
	}
	if f.Changes != nil && b.at.Replay.Offset == 0 {
		b.at.Replay = layout.Place{Offset: b.at.Offset, Index: b.at.Index}
	}
	b.at.Time = f.Time
	return b.put(f)
}

func (b *Rebuilder) followRestatement(s *segment.Segment, f *layout.Frame) error {
	switch {
	case b.restated == nil:
	case f.Offset != b.restatedTo || f.Kind == layout.KindGap:
		b.restated = nil
	case f.Kind == layout.KindEnd || f.Count > 0 && f.Index >= s.EpochFirst:
		b.checkpoints, b.restated = *b.restated, nil
	default:
		b.restatedTo += f.Size
		return b.restated.applyFrame(s, f)
	}
	return nil
}

// gap gives up the indexes from the present one up to next.
func (b *Rebuilder) gap(next uint64) error {
	if next <= b.at.Index {
		return nil
	}
	f := layout.Gap(next - b.at.Index)
	return b.put(&f)
}

func (b *Rebuilder) put(f *layout.Frame) error {
	if end := b.at.Offset + f.CopySize(); end > b.w.Room() {
		b.w.StartWriting(0, b.at.Offset/sys.HugePage*sys.HugePage)
		_ = b.w.Reserve(segment.PageEnd(end+rebuildStep, true)) // Append reserves the least that it needs, and reports a full disk
	}
	return b.w.Append(&b.at.Place, f)
}

func (b *Rebuilder) end(link layout.Link) error {
	tail, err := b.w.End(b.at, link)
	if err != nil {
		return err
	}
	return b.dir.Flush([]segment.Tail{tail})
}

// Finish ends the queue at index next, and gives it the named tailers. One whose place is unknown starts at the oldest message.
func (b *Rebuilder) Finish(next uint64, tailers []Named) error {
	if b.w == nil {
		return errors.New("no segment has a sound header, or a trim deleted each before it was read: nothing was saved")
	}
	err := b.gap(next)
	if err == nil { // damage may have taken the frames that last restated them
		err = b.checkpoints.Restate(b.w, &b.at)
	}
	if err == nil {
		err = b.end(layout.Link{})
	}
	b.Close()
	if err != nil {
		return err
	}
	for _, t := range tailers {
		create := b.dir.register
		if t.Err == nil {
			create = func(name string) (*sys.File, error) { return b.dir.createSaved(name, t.Saved) }
		}
		f, err := create(t.Name)
		if err != nil {
			return err
		}
		f.Close()
	}
	return sys.SyncDir(filepath.Join(b.dir.Path, tailersDir))
}

// CopyOthers copies what else the queue's directory holds, such as dead letters and a mirror's ledger.
func (b *Rebuilder) CopyOthers(from *Dir) error {
	return copyDir(from.Path, b.dir.Path, b.dir.Access, func(name string) bool {
		_, isSegment := roll.ParseName(name)
		return isSegment || name == tailersDir || name == wakeFile || name == cutDir || name == leaseFile
	})
}

// Close lets go of an unfinished segment.
func (b *Rebuilder) Close() {
	if b.w != nil {
		b.w.Close()
		b.w = nil
	}
}
