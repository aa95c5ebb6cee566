package store

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

const (
	// tempPrefix starts the name of a file that is not part of the queue yet.
	tempPrefix = ".chronq-tmp-"
	// reserveUnit keeps a file's size on page boundaries, whatever the page size.
	reserveUnit = 64 << 10
)

// Writer is a segment that is being written. One goroutine writes frames, while others may Reserve, Pretouch and Flush.
type Writer struct {
	*Segment

	sizing   sync.Mutex   // held while the file's size changes
	reserved atomic.Int64 // the file's size; there are blocks under all of it
	witness  atomic.Int64 // the offset of a frame from before the last change of size, or 0
	finished bool         // cut to its final size, or closed; set under both locks

	touching sync.RWMutex // shared by those who touch pages
	claimed  atomic.Int64 // somebody has set out to touch the pages below this offset
	touched  atomic.Int64 // and has, as far as the appender need wait for
	huge     atomic.Bool

	entered   int          // frames that start below this offset need no index entry
	lastEntry atomic.Int64 // the offset of the last frame that got one

	listed     bool // its name is durable
	headSynced time.Time
}

// Prepare makes the file for a future segment, under a name that readers ignore.
func (d *Dir) Prepare(capacity int) (*Writer, error) {
	f, err := d.Access.Create(filepath.Join(d.Path, tempPrefix+rand.Text()))
	if err != nil {
		return nil, err
	}
	w := &Writer{Segment: &Segment{File: f, dir: d, Header: layout.Header{Capacity: capacity}}}
	// The lock tells readers that the segment's appender lives.
	if err = f.Lock(); err == nil {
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

// NewSalt returns the salt for a new segment.
func NewSalt() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return binary.LittleEndian.Uint64(b[:])
}

// Begin gives a prepared segment its header, whose capacity it keeps, and its name.
// If durable, all earlier segments must be sealed, and the name never leads to less than a marked segment.
func (w *Writer) Begin(h layout.Header, name roll.Name, durable bool) error {
	w.Queue, w.Number, w.Epoch, w.EpochFirst = h.Queue, name.Number, h.Epoch, h.EpochFirst
	w.First, w.BaseMillis, w.Salt, w.Name = h.First, h.BaseMillis, h.Salt, name
	err := w.dir.CheckClaim()
	if err == nil {
		err = w.WriteAt(w.Head(), 0)
	}
	if err == nil && durable {
		if err = w.setMark(layout.Mark{Place: w.Start()}); err == nil {
			err = w.Sync()
		}
	}
	if err == nil {
		err = w.Rename(w.dir.File(name))
	}
	if err != nil {
		w.Discard()
		return err
	}
	if durable {
		if err := sys.SyncDir(w.dir.Path); err != nil {
			w.Close()
			return err
		}
		w.listed = true
	}
	return nil
}

// Pen returns a pen at p.
func (w *Writer) Pen(p layout.Place) *layout.Pen { return &layout.Pen{At: p, Mem: w.Mem, Salt: w.Salt} }

// Enter notes a published frame in the index if it is due, and returns the offset from which the next one is.
// It writes to the mapping, so the caller guards against faults.
func (w *Writer) Enter(p layout.Place) (due int) {
	if p.Offset >= w.entered {
		w.PutEntry(w.Mem, p)
		w.lastEntry.Store(int64(p.Offset))
		w.entered = roundUp(p.Offset+1, layout.Stride)
	}
	return w.entered
}

// End writes the end frame at p, and returns what Flush needs to seal the segment.
func (w *Writer) End(p layout.Place, link layout.Link) (Tail, error) {
	if err := sys.Guard(func() { w.Pen(p).PublishEnd(&w.Header, link) }); err != nil {
		return Tail{}, fmt.Errorf("%q: %w", w.Path(), err)
	}
	return Tail{w, layout.Mark{Place: p, Sealed: true}}, nil
}

func (w *Writer) setMark(m layout.Mark) error {
	b, offset := w.EncodeMark(m, 1-w.slot)
	// A write call also moves the file's mtime, which mapped writes may not, and rsync goes by it.
	if err := w.WriteAt(b, offset); err != nil {
		return err
	}
	w.Mark, w.slot = m, 1-w.slot
	return nil
}

// Close closes the segment as it is.
func (w *Writer) Close() {
	_ = w.finish(func() error {
		w.File.Close()
		return nil
	})
}

// Discard closes and deletes a segment that was never begun. If that fails, the next recovery deletes it.
func (w *Writer) Discard() {
	w.Close()
	_ = sys.Remove(w.Path())
}
