package store

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// rebuildStep is how far ahead a Rebuilder reserves.
const rebuildStep = 8 << 20

// Rebuilder writes a new queue from the segments and frames of a Scan, with a gap frame wherever indexes are missing.
// Segments keep their epoch, salt and date, so that positions and message ids hold, but are numbered without holes.
type Rebuilder struct {
	dir *Dir
	w   *Writer
	at  layout.Place
}

// NewRebuilder starts a queue in a new directory.
func NewRebuilder(path string, access sys.Access) (*Rebuilder, error) {
	return &Rebuilder{dir: &Dir{Path: path, Access: access}}, access.MakeDir(filepath.Join(path, tailersDir))
}

// Segment starts the twin of s.
func (b *Rebuilder) Segment(s *Segment) error {
	size := s.Capacity // for its appender may still be writing
	if s.Mark.Sealed {
		size = min(size, s.Size)
	}
	// A gap frame is half as large again as the smallest frame that it can stand for.
	next, err := b.dir.Prepare(min(layout.CapacityFor(size*3/2+2*layout.GapFrameSize), layout.MaxCapacity))
	if err != nil {
		return err
	}
	name := roll.Name{Number: s.Number, Date: s.Name.Date}
	if b.w != nil {
		name.Number = b.w.Number + 1
	}
	if err := next.Begin(s.Header, name, false); err != nil {
		return err
	}
	if b.w != nil {
		err = b.end(s.First, layout.Link{Follows: true, Date: name.Date})
	}
	next.UseHugePages(1, s.Size > sys.HugePage/8) // past the head, which is written already
	b.w, b.at = next, next.Start()
	return err
}

// Frame copies f.
func (b *Rebuilder) Frame(_ *Segment, f *layout.Frame) error {
	if f.Kind == layout.KindEnd {
		return nil
	}
	if err := b.gap(f.Index); err != nil {
		return err
	}
	b.at.Millis = f.Millis
	return b.put(f.Kind, f.Body, f.Count)
}

// gap gives up the indexes from the present one up to next.
func (b *Rebuilder) gap(next uint64) error {
	if next <= b.at.Index {
		return nil
	}
	return b.put(layout.KindGap, layout.GapBody(next-b.at.Index), next-b.at.Index)
}

func (b *Rebuilder) put(kind layout.Kind, body []byte, count uint64) error {
	w, end := b.w, b.at.Offset+layout.FrameSize(len(body))
	if end > layout.Room(w.Capacity) {
		return fmt.Errorf("%q: the repaired segment would pass the largest size", w.Path())
	}
	if end > w.Room() {
		w.StartWriting(b.at.Offset / sys.HugePage * sys.HugePage)
		if w.Reserve(Ahead(end+rebuildStep, true)) != nil {
			if err := w.Reserve(end + layout.EndFrameSize); err != nil {
				return err
			}
		}
	}
	err := sys.Guard(func() {
		if pen := w.Pen(b.at); kind == layout.KindMessage {
			pen.PublishMessage(body)
		} else {
			copy(pen.Body(len(body)), body)
			pen.Publish(kind, len(body))
		}
		w.Enter(b.at)
	})
	b.at.Offset, b.at.Index = end, b.at.Index+count
	return err
}

func (b *Rebuilder) end(next uint64, link layout.Link) error {
	defer b.Close()
	if err := b.gap(next); err != nil {
		return err
	}
	tail, err := b.w.End(b.at, link)
	if err != nil {
		return err
	}
	return Flush([]Tail{tail})
}

// Finish ends the queue at index next, and gives it the named tailers. One whose place is unknown starts at the oldest message.
func (b *Rebuilder) Finish(next uint64, tailers []Named) error {
	if b.w == nil {
		return errors.New("no segment has a sound header, or a trim deleted each before it was read: nothing was saved")
	}
	if err := b.end(next, layout.Link{}); err != nil {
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
		_, segment := roll.ParseName(name)
		return segment || name == tailersDir || name == wakeFile || name == cutDir || name == leaseFile
	})
}

// Close lets go of an unfinished segment.
func (b *Rebuilder) Close() {
	if b.w != nil {
		b.w.Close()
		b.w = nil
	}
}
