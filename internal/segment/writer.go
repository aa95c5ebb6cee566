package segment

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// Writer is a segment that is being written. One goroutine writes frames,
// while others may reserve space, supply pages, write the index and sync.
// The locks are taken in this order: mappingMu, sizeMu, those of the index.
type Writer struct {
	*Segment

	// NameIsDurable is set by the store once the directory has been synced with this file in it.
	NameIsDurable bool
	// WriteCalls makes Append and End use write calls, and leave the mapping alone.
	WriteCalls bool

	sizeMu      sync.Mutex   // held while the file's size changes
	reserved    atomic.Int64 // the file's size; there are disk blocks under all of it
	writable    atomic.Int64 // the same, but lower while pages ahead are being replaced
	recentFrame atomic.Int64 // the offset of a frame from before the last change of size, or 0
	finished    bool         // cut to its final size, or closed; set under both sizeMu and mappingMu

	mappingMu sync.RWMutex // shared by those who touch or drop pages
	claimed   atomic.Int64 // somebody has set out to touch the pages below this offset
	touched   atomic.Int64 // and has finished up to here
	huge      atomic.Bool  // new pages are huge ones
	closed    bool         // set under mappingMu

	index      indexWriter
	headSynced time.Time
	unfinished int // the offset of a frame that a full disk has interrupted, or 0
}

// NewWriter makes the new, empty file f ready to become a segment, and owns it from then on, also after an error.
func NewWriter(f *sys.File, capacity int) (*Writer, error) {
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // it never fails
	w := &Writer{Segment: &Segment{File: f, Header: layout.Header{Capacity: capacity, Salt: binary.LittleEndian.Uint64(salt[:])}}}
	w.index.allocate()
	err := f.Lock() // it tells readers that the segment's appender lives
	if err == nil {
		err = f.Map(capacity, true)
	}
	if err == nil {
		sys.PageSize(f.Mem, 0, false)
		err = w.Reserve(w.Start().Offset + layout.EndFrameSize)
	}
	if err != nil {
		w.Discard()
		return nil, err
	}
	return w, nil
}

// SetHeader writes h to the file. The writer keeps its own capacity, and its random salt unless h has one.
func (w *Writer) SetHeader(h layout.Header) error {
	w.Queue, w.Number, w.Epoch, w.EpochFirst = h.Queue, h.Number, h.Epoch, h.EpochFirst
	w.First, w.BaseTime, w.Setbacks = h.First, h.BaseTime, h.Setbacks
	if h.Salt != 0 {
		w.Salt = h.Salt
	}
	if w.Touched(0) { // then this takes no system call
		return w.guard(0, func() { w.PutHead(w.Mem) })
	}
	return w.WriteAt(w.Head(), 0)
}

// FrameWriter returns a writer for the frame at p. Its user reserves the space, guards against faults and calls AddIndexEntry.
func (w *Writer) FrameWriter(p layout.Place) layout.FrameWriter {
	return layout.FrameWriter{At: p, Mem: w.Mem, Salt: w.Salt}
}

// Append writes a copy of f at the place at, with that place's index and time, and moves at behind it.
func (w *Writer) Append(at *layout.Place, f *layout.Frame) error {
	end := at.Offset + f.CopySize()
	if end > layout.Room(w.Capacity) {
		return fmt.Errorf("%q: a frame of %d bytes does not fit in the segment", w.Path(), f.CopySize())
	}
	if err := w.MakeRoom(end); err != nil {
		return err
	}
	if err := w.publishCopy(w.FrameWriter(*at), f); err != nil {
		return err
	}
	w.AddIndexEntry(*at)
	at.Offset, at.Index = end, at.Index+f.Count
	return nil
}

func (w *Writer) publishCopy(out layout.FrameWriter, f *layout.Frame) error {
	if !w.WriteCalls {
		return w.guard(out.At.Offset, func() { out.PublishCopy(f) })
	}
	staged := out.Staged(make([]byte, layout.StagedSize(f.CopySize())))
	staged.PublishCopy(f)
	return w.WriteFrame(staged.Mem, out.At.Offset)
}

// WriteFrame publishes a frame that was built in a buffer. If it fails, no tailer sees the frame.
func (w *Writer) WriteFrame(frame []byte, offset int) error {
	kind := frame[layout.KindOffset : layout.KindOffset+1]
	value := kind[0]
	kind[0] = 0
	if err := w.WriteAt(frame, offset); err != nil {
		return err
	}
	kind[0] = value
	return w.WriteAt(kind, offset+layout.KindOffset)
}

// End writes the end frame at the place of m, and returns the Tail that seals the segment.
func (w *Writer) End(m layout.Mark, link layout.Link) (_ Tail, err error) {
	if err := w.clearUnfinished(); err != nil {
		return Tail{}, err
	}
	if w.WriteCalls {
		err = w.WriteFrame(w.StageEnd(m.Place, link), m.Offset)
	} else {
		err = w.guard(m.Offset, func() { w.PublishEnd(w.Mem, m.Place, link) })
	}
	if err != nil {
		return Tail{}, err
	}
	m.Sealed = true
	return Tail{w, m}, nil
}

// guard runs f, which writes at offset, and turns a fault in the mapping into an error.
func (w *Writer) guard(offset int, f func()) error {
	if sys.Guard(f) != nil {
		return w.FaultError(offset)
	}
	return nil
}

// Close closes the segment as it is. Later calls do nothing.
func (w *Writer) Close() {
	_ = w.finish(func() error {
		if !w.closed {
			w.closed = true
			w.File.Close()
			w.index.free() // the appender keeps a closed writer until it has dropped its pages
		}
		return nil
	})
}

// Discard closes and deletes a segment that holds nothing of the queue. If that fails, the next recovery deletes it.
func (w *Writer) Discard() {
	w.Close()
	_ = sys.Remove(w.Path())
}
