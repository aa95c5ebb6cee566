package store

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

const (
	// tempPrefix starts the name of a file that is not part of the queue yet.
	tempPrefix = ".chronq-tmp-"
	// reserveUnit keeps a file's size on page boundaries, whatever the page size.
	reserveUnit = 64 << 10
	hugePage    = 2 << 20
)

// Writer is a segment that is being written. One goroutine writes frames, while others may Reserve, Pretouch and Flush.
type Writer struct {
	*Segment

	sizing   sync.Mutex   // held while the file's size changes
	reserved atomic.Int64 // the file's size; there are blocks under all of it
	finished bool         // cut to its final size, or closed; set under both locks

	touching sync.Mutex // held while pages are touched
	touched  int
	huge     bool

	entered int  // frames that start below this offset need no index entry
	listed  bool // its name is durable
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
		sys.NoReadahead(f.Mem)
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
	err := w.WriteAt(w.Head(), 0)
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

// Pretouch takes the page faults of writing from one offset up to another, as far as the file is reserved.
// Huge pages are much cheaper for each byte, but a sync writes each one whole.
func (w *Writer) Pretouch(from, to int, huge bool) {
	for w.pretouchStep(from, to, huge) {
	}
}

func (w *Writer) pretouchStep(from, to int, huge bool) (more bool) {
	w.touching.Lock()
	defer w.touching.Unlock()
	from, to = max(from, w.touched), min(to, int(w.reserved.Load()))
	if from >= to || w.finished {
		return false
	}
	if huge != w.huge {
		w.huge = huge
		sys.HugePages(w.Mem, from, huge)
	}
	w.touched = min(to, roundUp(from+1, hugePage))
	sys.Pretouch(w.Mem, from, w.touched)
	return true
}

// Ahead returns how far to reserve and touch so as to cover offset: huge pages must be whole.
func Ahead(offset int, huge bool) int {
	if huge {
		return roundUp(offset, hugePage)
	}
	return offset
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// Enter notes a published frame in the index if it is due, and returns the offset from which the next one is.
// It writes to the mapping, so the caller guards against faults.
func (w *Writer) Enter(p layout.Place) (due int) {
	if p.Offset >= w.entered {
		w.PutEntry(w.Mem, p)
		w.entered = roundUp(p.Offset+1, layout.Stride)
	}
	return w.entered
}

// End writes the end frame at p, and returns what Flush needs to seal the segment.
func (w *Writer) End(p layout.Place, link layout.Link) (Tail, error) {
	if err := sys.Guard(func() { w.PublishEnd(w.Mem, p, link) }); err != nil {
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

// A Tail is a segment and how far it is written.
type Tail struct {
	*Writer
	Upto layout.Mark
}

// Flush makes consecutive segments durable and then moves their marks, oldest first. All but the last must have ended.
// The last one's mark reaches the disk with the next Flush, unless it has ended too.
func Flush(tails []Tail) error {
	listed := true
	for _, t := range tails {
		err := t.intact()
		if err == nil && t.Upto.Sealed {
			err = t.shrink(t.Upto.End())
		}
		if err == nil {
			err = t.SyncTo(t.Upto.End())
		}
		if err != nil {
			return err
		}
		listed = listed && t.listed
	}
	if !listed {
		if err := sys.SyncDir(tails[0].dir.Path); err != nil {
			return err
		}
	}
	for _, t := range tails {
		t.listed = true
		err := t.setMark(t.Upto)
		if err == nil && t.Upto.Sealed {
			err = t.SyncTo(layout.HeadSize)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
