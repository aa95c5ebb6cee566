//go:build !portable

package sys

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// The calls in this file only save time or memory, so their errors are of no interest.

func advise(mem []byte, from, to, advice int) {
	_ = unix.Madvise(mem[from&^(os.Getpagesize()-1):to], advice)
}

// PageSize says what a fault in mem, from the given offset on, should bring: huge pages, or one small one.
func PageSize(mem []byte, from int, huge bool) {
	if huge {
		// Readahead must be on. Up to the next boundary, where there are small pages already, it is the best to be had.
		// And without it Linux counts each huge page as a miss, and goes back to small ones after a hundred.
		advise(mem, from, len(mem), unix.MADV_NORMAL)
		advise(mem, min((from+HugePage-1)&^(HugePage-1), len(mem)), len(mem), unix.MADV_HUGEPAGE)
	} else {
		advise(mem, from, len(mem), unix.MADV_NOHUGEPAGE)
		advise(mem, from, len(mem), unix.MADV_RANDOM)
	}
}

// Pretouch takes the faults of writing to a part of mem now, without changing it.
func Pretouch(mem []byte, from, to int) { advise(mem, from, to, unix.MADV_POPULATE_WRITE) }

// StartWriting has the disk begin on the bytes from offset up to end, so that a later sync has less to wait for. That sync reports any error.
func (f *File) StartWriting(offset, end int) {
	if end > offset { // a length of zero would mean all the rest
		_ = unix.SyncFileRange(f.fd, int64(offset), int64(end-offset), unix.SYNC_FILE_RANGE_WRITE)
	}
}

// WriteBack is StartWriting that waits. Unlike the other calls here it returns a failure of the disk, since no later sync would.
func (f *File) WriteBack(offset, end int) error {
	err := retry(func() error {
		return unix.SyncFileRange(f.fd, int64(offset), int64(end-offset), unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	})
	if err == nil || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL) { // a sandbox may lack the call
		return nil
	}
	return &os.PathError{Op: "write back", Path: f.Path(), Err: err}
}

// DropCache takes the clean pages from offset up to end out of the file's mapping, if it has one, and out of the page cache.
// Pages that another mapping holds stay.
func (f *File) DropCache(offset, end int) {
	if offset < len(f.Mem) {
		advise(f.Mem, offset, min(end, len(f.Mem)), unix.MADV_DONTNEED)
	}
	_ = unix.Fadvise(f.fd, int64(offset), int64(end-offset), unix.FADV_DONTNEED)
}

// Zero takes the pages from offset up to end, which hold only zeros, out of the page cache, even if they are dirty or mapped.
// A huge page that reaches across offset is split, if it is clean. The disk blocks stay reserved.
func (f *File) Zero(offset, end int) {
	if page := os.Getpagesize(); offset%page != 0 {
		// Only a hole splits a huge page in the middle of a small one. The next call fills the hole again.
		next := offset + page - offset%page
		f.Release(offset, min(next+page, end))
		_ = unix.Fallocate(f.fd, unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(min(next+page, end)-offset))
		offset = next
	}
	_ = unix.Fallocate(f.fd, unix.FALLOC_FL_ZERO_RANGE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(end-offset))
}

// Release gives back, if it can, the disk blocks under bytes that are all zero.
func (f *File) Release(offset, end int) {
	_ = unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(end-offset))
}

// A Reservoir holds memory in order to free it, one huge page at a time, just before the page cache needs one.
// A nil Reservoir is empty.
type Reservoir struct {
	mem  []byte
	left int
}

// NewReservoir gets size bytes of memory from the kernel now. It returns nil if it cannot.
func NewReservoir(size int) *Reservoir {
	size &^= HugePage - 1
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil
	}
	advise(mem, 0, size, unix.MADV_HUGEPAGE)
	for i := 0; i < size; i += os.Getpagesize() {
		mem[i] = 1
	}
	return &Reservoir{mem, size}
}

// Release frees one huge page and returns its size, or 0 if none is left.
func (r *Reservoir) Release() int {
	if r == nil || r.left == 0 {
		return 0
	}
	r.left -= HugePage
	advise(r.mem, r.left, r.left+HugePage, unix.MADV_DONTNEED)
	return HugePage
}

// Close frees the rest.
func (r *Reservoir) Close() {
	if r != nil {
		_ = unix.Munmap(r.mem)
	}
}
