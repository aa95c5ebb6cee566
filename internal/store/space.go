package store

import (
	"fmt"
	"os"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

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
	if err := w.beforeResize(); err != nil {
		return err
	}
	if err := w.File.Reserve(have, size); err != nil {
		return err
	}
	w.reserved.Store(int64(size))
	return nil
}

// beforeResize keeps a change of size from hiding a cut. One that comes after the check leaves
// zeros in a file of the right size, so it notes a recent frame for intact to look for.
func (w *Writer) beforeResize() error {
	if err := w.intact(); err != nil {
		return err
	}
	w.witness.Store(w.lastEntry.Load())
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
	case st.Size < have || w.lostWitness():
		return fmt.Errorf("%q: %w", w.Path(), sys.ErrFault)
	}
	return nil
}

func (w *Writer) lostWitness() (lost bool) {
	offset := int(w.witness.Load())
	if offset == 0 {
		return false
	}
	return sys.Guard(func() { lost = layout.Word(w.Mem, offset) == 0 }) != nil || lost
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
		if err := w.beforeResize(); err != nil {
			return err
		}
		page := os.Getpagesize()
		if from, to := roundUp(layout.EntryOffset(layout.Entries(size)), page), w.Start().Offset/page*page; from < to {
			w.Release(from, to)
		}
		w.reserved.Store(int64(size))
		return w.Truncate(size)
	})
}
