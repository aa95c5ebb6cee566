package segment

import (
	"os"

	"github.com/chronq/chronq/internal/sys"
)

// The methods in this file manage the page cache behind the mapping. They change speed and memory use, and no byte of a published frame.

// PageEnd returns offset, rounded up to a whole page if pages are huge.
func PageEnd(offset int, huge bool) int {
	if huge {
		return roundUp(offset, sys.HugePage)
	}
	return offset
}

// UseHugePages sets the size of the pages that are not yet in memory, from offset on.
// Huge ones are much cheaper for each byte, but a sync writes all of one that has changed.
func (w *Writer) UseHugePages(offset int, huge bool) {
	w.mappingMu.RLock()
	defer w.mappingMu.RUnlock()
	if !w.finished && w.huge.Swap(huge) != huge {
		sys.PageSize(w.Mem, min(offset, w.Capacity-1), huge)
	}
}

// Pretouch takes the page faults of writing to the next reserved part, up to a huge page's worth, that lies between two offsets
// and that nobody has set out to touch. It returns the size of that part, or 0 if there is none. Goroutines may share the work.
func (w *Writer) Pretouch(from, to int) int {
	w.mappingMu.RLock()
	defer w.mappingMu.RUnlock()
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
			return end - start
		}
	}
	return 0
}

// Touched reports whether Pretouch has got past offset.
func (w *Writer) Touched(offset int) bool { return offset < int(w.touched.Load()) }

// Claimed returns the offset below which Pretouch has nothing more to do.
func (w *Writer) Claimed() int { return int(w.claimed.Load()) }

// DropPages asks the kernel to take durable bytes out of the page cache. It keeps those that a reader has mapped.
// It also works after Close.
func (w *Writer) DropPages(from, to int) {
	w.mappingMu.RLock()
	defer w.mappingMu.RUnlock()
	if !w.closed {
		w.DropCache(from, to)
	} else if f, err := sys.Open(w.Path()); err == nil {
		f.DropCache(from, to)
		f.Close()
	}
}

// StartWriting has the disk begin on the bytes between two offsets, so that a later sync has less to wait for.
func (w *Writer) StartWriting(from, to int) {
	w.mappingMu.RLock()
	defer w.mappingMu.RUnlock()
	if !w.finished {
		w.unmapBeforeWriting(from, to)
		w.File.StartWriting(from, to)
	}
}

// unmapBeforeWriting takes the pages that end between two offsets out of the mapping. They stay in the page cache, with their changes.
// To write a mapped page the kernel write-protects it, and interrupts the other cores for each; this does so once for all.
func (w *Writer) unmapBeforeWriting(from, to int) {
	if to &^= os.Getpagesize() - 1; to > from {
		sys.UnmapPages(w.Mem, from, to)
	}
}

// CleanPage writes the huge page that holds offset to the disk, and waits for that. It promises no durability.
func (w *Writer) CleanPage(offset int) error {
	w.mappingMu.RLock()
	defer w.mappingMu.RUnlock()
	if w.finished {
		return nil
	}
	start := offset / sys.HugePage * sys.HugePage
	return w.WriteBack(start, start+sys.HugePage)
}

// ForgetPages takes the pages from offset on out of memory, without writing them, so that smaller ones can take their place.
// It zeroes that part of the file, so no frame may lie there yet.
// It first lowers Room to offset and calls afterRoomIsLowered, after which the caller may go on writing below it.
func (w *Writer) ForgetPages(offset int, afterRoomIsLowered func()) {
	w.mappingMu.RLock()
	defer w.mappingMu.RUnlock()
	w.sizeMu.Lock() // an append that needs more room waits for this lock
	defer w.sizeMu.Unlock()
	size := int(w.reserved.Load())
	if w.finished || offset >= size {
		afterRoomIsLowered()
		return
	}
	w.writable.Store(int64(offset))
	afterRoomIsLowered()
	w.Zero(offset, size)
	w.claimed.Store(min(w.claimed.Load(), int64(offset)))
	w.touched.Store(min(w.touched.Load(), int64(offset)))
	w.writable.Store(int64(size))
}
