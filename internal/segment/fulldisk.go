package segment

import (
	"bytes"
	"fmt"
	"os"
	"syscall"

	"github.com/chronq/chronq/internal/sys"
)

// Reserved blocks are not enough on a file system that copies on write: on btrfs, and on XFS for blocks that a copy shares.
// There a store into the mapping needs a new block, and on a full disk it faults just as it would on a failed one.

// nearlyFull is the free space below which a fault is put down to a full disk. File systems hold some back, and allocate in large steps.
const nearlyFull = 32 << 20

// DiskIsFull reports whether the segment's disk has next to no room.
func (w *Writer) DiskIsFull() bool {
	size, free := sys.DiskSpace(w.Path())
	return size > 0 && free < nearlyFull
}

// FaultError returns the error for a fault while the frame at offset was being written. If that is
// syscall.ENOSPC the writer can go on later, and first clears whatever part of the frame was stored.
func (w *Writer) FaultError(offset int) error {
	if w.checkIntact() != nil || !w.DiskIsFull() {
		return fmt.Errorf("%q: %w", w.Path(), sys.ErrFault)
	}
	w.unfinished = offset
	return fmt.Errorf("write %s: %w", w.Path(), syscall.ENOSPC)
}

// clearUnfinished clears what a fault has left, since a reader would take it for damage behind a shorter frame.
func (w *Writer) clearUnfinished() error {
	offset := w.unfinished
	if offset == 0 {
		return nil
	}
	w.unfinished = 0
	page := os.Getpagesize()
	zeros := make([]byte, page)
	return w.guard(offset, func() {
		for from, end := offset, int(w.reserved.Load()); from < end; from = roundUp(from+1, page) {
			// Pages that are blank already are left alone, since a store there would need room.
			if b := w.Mem[from:min(roundUp(from+1, page), end)]; !bytes.Equal(b, zeros[:len(b)]) {
				clear(b)
			}
		}
	})
}

// ExpectHole tells the writer that a trim will free the blocks under its older frames, so that it does not take that for a cut.
func (w *Writer) ExpectHole() { w.recentFrame.Store(0) }
