package store

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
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
	f, err := sys.Create(filepath.Join(d.Path, tempPrefix+rand.Text()), d.Mode)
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
	err := w.dir.inPlace()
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

// Room returns the offset up to which frames have blocks under them, with an end frame to follow.
func (w *Writer) Room() int { return layout.Room(int(w.reserved.Load())) }

// Reserve puts disk blocks under the file up to size, or up to its capacity.
func (w *Writer) Reserve(size int) error {
	w.sizing.Lock()
	defer w.sizing.Unlock()
	have := int(w.reserved.Load())
	size = min(roundUp(size, reserveUnit), w.Capacity)
	if size <= have || w.finished {
		return nil
	}
	if err := w.intact(); err != nil {
		return err // growing it again would hide the cut
	}
	if err := w.File.Reserve(have, size); err != nil {
		return err
	}
	w.reserved.Store(int64(size))
	return nil
}

// intact checks that nobody has cut or deleted the file.
func (w *Writer) intact() error {
	have := int(w.reserved.Load())
	st, err := w.Stat()
	switch {
	case err != nil:
		return err
	case st.Deleted:
		return fmt.Errorf("%q was deleted while it was being written", w.Path())
	case st.Size < have:
		return fmt.Errorf("%q: %w", w.Path(), sys.ErrFault)
	}
	return nil
}

// UseHugePages sets the size of the pages from offset on. Huge ones are much cheaper for each byte, but a sync writes each whole.
func (w *Writer) UseHugePages(offset int, huge bool) {
	w.touching.RLock()
	defer w.touching.RUnlock()
	if !w.finished && w.huge.Swap(huge) != huge {
		sys.PageSize(w.Mem, min(offset, w.Capacity-1), huge)
	}
}

// Pretouch takes the faults of writing to the next huge page's worth between two offsets that is reserved
// and that nobody has set out to touch, and reports whether there was any. Goroutines may share the work.
func (w *Writer) Pretouch(from, to int) bool {
	w.touching.RLock()
	defer w.touching.RUnlock()
	for !w.finished {
		claimed := w.claimed.Load()
		start := max(from, int(claimed))
		end := min(to, int(w.reserved.Load()), roundUp(start+1, sys.HugePage))
		if start >= end {
			break
		}
		if w.claimed.CompareAndSwap(claimed, int64(end)) {
			sys.Pretouch(w.Mem, start, end)
			w.touched.Store(max(w.touched.Load(), int64(end)))
			return true
		}
	}
	return false
}

// Touched reports whether Pretouch has got past offset.
func (w *Writer) Touched(offset int) bool { return offset < int(w.touched.Load()) }

// Ahead returns how far to reserve and touch so as to cover offset: huge pages must be whole.
func Ahead(offset int, huge bool) int {
	if huge {
		return roundUp(offset, sys.HugePage)
	}
	return offset
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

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

// finish stops all reserving and touching, and then runs f.
func (w *Writer) finish(f func() error) error {
	w.touching.Lock()
	defer w.touching.Unlock()
	w.sizing.Lock()
	defer w.sizing.Unlock()
	w.finished = true
	return f()
}

// shrink gives back what the ended segment did not use.
func (w *Writer) shrink(size int) error {
	return w.finish(func() error {
		page := os.Getpagesize()
		if from, to := roundUp(layout.EntryOffset(layout.Entries(size)), page), w.Start().Offset/page*page; from < to {
			w.Release(from, to)
		}
		w.reserved.Store(int64(size))
		return w.Truncate(size)
	})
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
