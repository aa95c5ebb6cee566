//go:build !portable

package sys

import (
	"errors"
	"math"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HasFutex says whether FutexWait can be woken.
const HasFutex = true

// On Linux, msync is an fdatasync of the range.
const msyncIsDurable = true

func allocate(fd, offset, end int) error {
	err := unix.Fallocate(fd, 0, int64(offset), int64(end-offset))
	if errors.Is(err, unix.EOPNOTSUPP) {
		return allocateByWriting(fd, offset, end)
	}
	return err
}

// sizeAndLinks does not ask for the times. Once asked, Linux stamps the next write exactly, and then each sync writes the inode.
func sizeAndLinks(fd int) (Status, error) {
	var st unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_SIZE|unix.STATX_NLINK, &st) != nil {
		return fstat(fd) // an old kernel, or a sandbox
	}
	return Status{Size: int(st.Size), Deleted: st.Nlink == 0}, nil
}

// Release gives back, if it can, the disk blocks under bytes that are all zero.
func (f *File) Release(offset, end int) {
	_ = unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(end-offset))
}

// StartWriting has the disk begin on the bytes up to end, so that a later sync has less to wait for. That sync reports any error.
func (f *File) StartWriting(end int) {
	if end > 0 { // zero would mean all
		_ = unix.SyncFileRange(f.fd, 0, int64(end), unix.SYNC_FILE_RANGE_WRITE)
	}
}

// The advice below only saves time, so its errors are of no interest.
func advise(mem []byte, from, to, advice int) {
	_ = unix.Madvise(mem[from&^(os.Getpagesize()-1):to], advice)
}

// PageSize says what a fault in mem, from the given offset on, should bring: huge pages, or one small one.
func PageSize(mem []byte, from int, huge bool) {
	if huge {
		// Readahead is next best, and a range that has some small pages can have nothing better.
		advise(mem, from, len(mem), unix.MADV_NORMAL)
		advise(mem, min((from+HugePage-1)&^(HugePage-1), len(mem)), len(mem), unix.MADV_HUGEPAGE)
	} else {
		advise(mem, from, len(mem), unix.MADV_NOHUGEPAGE)
		advise(mem, from, len(mem), unix.MADV_RANDOM)
	}
}

// Pretouch takes the faults of writing to a part of mem now, without changing it.
func Pretouch(mem []byte, from, to int) { advise(mem, from, to, unix.MADV_POPULATE_WRITE) }

const futexWait, futexWake = 0, 1

// FutexWait sleeps while *word is value, until FutexWake, a signal or the timeout. It reports whether it timed out.
func FutexWait(word *uint32, value uint32, timeout time.Duration) (timedOut bool) {
	ts := unix.NsecToTimespec(int64(timeout))
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), uintptr(unsafe.Pointer(&ts)), 0, 0)
	return errno == unix.ETIMEDOUT
}

// FutexWake wakes all who wait on word, in any process.
func FutexWake(word *uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}
