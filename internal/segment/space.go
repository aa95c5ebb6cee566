package segment

import (
	"fmt"
	"os"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// Frames are written only where disk blocks are reserved. So a full disk is an
// error from a system call, before the append, and never a fault in the mapping.

// reserveUnit keeps a file's size on page boundaries, whatever the page size.
const reserveUnit = 64 << 10

// Room returns the offset up to which frames may be written now. It leaves space for an end frame.
func (w *Writer) Room() int { return layout.Room(int(w.writable.Load())) }

// MakeRoom makes sure that frames may be written up to the offset end.
func (w *Writer) MakeRoom(end int) error {
	if err := w.clearUnfinished(); err != nil || end <= w.Room() {
		return err
	}
	return w.Reserve(end + layout.EndFrameSize)
}

// Reserve puts disk blocks under the file up to size, or up to its capacity.
func (w *Writer) Reserve(size int) error {
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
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
	w.setReserved(size)
	return nil
}

func (w *Writer) setReserved(size int) {
	w.reserved.Store(int64(size))
	w.writable.Store(int64(size))
}

// beforeResize keeps a change of size from hiding that somebody has cut the file short. A cut that comes
// just after the check leaves zeros in a file of the right size, so it notes a recent frame for checkIntact to look for.
func (w *Writer) beforeResize() error {
	if err := w.checkIntact(); err != nil {
		return err
	}
	w.recentFrame.Store(w.index.last.Load())
	return nil
}

// checkIntact returns an error if somebody has cut the file short or deleted it.
func (w *Writer) checkIntact() error {
	have := int(w.reserved.Load())
	st, err := w.Stat()
	switch {
	case err != nil:
		return err
	case st.Deleted:
		return fmt.Errorf("%q %w while it was being written", w.Path(), ErrRemoved)
	case st.Size < have || w.lostRecentFrame():
		return fmt.Errorf("%q: %w", w.Path(), sys.ErrFault)
	}
	return nil
}

func (w *Writer) lostRecentFrame() (lost bool) {
	offset := int(w.recentFrame.Load())
	if offset == 0 {
		return false
	}
	return sys.Guard(func() { lost = layout.Word(w.Mem, offset) == 0 }) != nil || lost
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// finish stops all reserving and touching for good, and then runs f.
func (w *Writer) finish(f func() error) error {
	w.mappingMu.Lock()
	defer w.mappingMu.Unlock()
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
	w.finished = true
	return f()
}

// shrink gives back the disk space that the ended segment did not use.
func (w *Writer) shrink(size int) error {
	return w.finish(func() error {
		if err := w.beforeResize(); err != nil {
			return err
		}
		page := os.Getpagesize()
		if from, to := roundUp(layout.EntryOffset(layout.Entries(size)), page), w.Start().Offset/page*page; from < to {
			w.Release(from, to) // the unused part of the index
		}
		w.setReserved(size)
		return w.Truncate(size)
	})
}
