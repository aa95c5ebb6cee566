//go:build !portable

package sys

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWakeOp, futexWaitBitset, futexWakeBitset = 5, 9, 10

	// An operation of FUTEX_WAKE_OP is encoded as operator<<28 | operand<<12 | condition. It wakes
	// more waiters if the old value meets the condition, and this one asks for the value -1.
	wakeNobodyElse = 0xfff
)

// FutexWaitTagged sleeps while *word is value. It returns after a wake of all, after a FutexWakeTagged
// whose tag shares a bit with this one, after a signal, or after the timeout.
func FutexWaitTagged(word *uint32, value, tag uint32, timeout time.Duration) {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // this clock always exists
	deadline := unix.NsecToTimespec(now.Nano() + int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWaitBitset, uintptr(value), uintptr(unsafe.Pointer(&deadline)), 0, uintptr(tag))
}

// FutexWakeTagged wakes those who wait on word with a tag that shares a bit with this one.
func FutexWakeTagged(word *uint32, tag uint32) {
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWakeBitset, math.MaxInt32, 0, 0, uintptr(tag))
}

// identify is identifyByStat that does not ask for the file's times, for the reason given at sizeAndLinks.
func identify(fd int, path string) (fileID, error) {
	var st unix.Statx_t
	if unix.Statx(fd, path, unix.AT_EMPTY_PATH, unix.STATX_INO, &st) != nil {
		return identifyByStat(fd, path) // an old kernel, or a sandbox
	}
	return fileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}, nil
}

// FutexSetLowBit sets the lowest bit of *word, atomically. The kernel does the store, so the page fault that it may take,
// which lasts for as long as a file system is frozen, does not hold up Go's garbage collector.
func FutexSetLowBit(word *uint32) error {
	const orOne = 2<<28 | 1<<12 | wakeNobodyElse
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&unusedFutex)), futexWakeOp, 0, 0, uintptr(unsafe.Pointer(word)), orOne)
	if errno != 0 {
		return errno
	}
	return nil
}

// FutexAddOneAndWake adds one to *word and wakes all who wait on it, in any process. As in FutexSetLowBit, the kernel does the store.
func FutexAddOneAndWake(word *uint32) {
	const addOne = 1<<28 | 1<<12 | wakeNobodyElse
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWakeOp, math.MaxInt32, 0, uintptr(unsafe.Pointer(word)), addOne)
}

// unusedFutex is for the argument of FUTEX_WAKE_OP that names whom to wake.
var unusedFutex uint32

// ReadInHugePages makes a fault in a part of mem read a whole huge page from the disk, and start on the next one.
func ReadInHugePages(mem []byte, from, to int) { advise(mem, from, to, unix.MADV_HUGEPAGE) }

// ReadPages takes the page faults of reading a part of mem now, and waits for the disk.
func ReadPages(mem []byte, from, to int) { advise(mem, from, to, unix.MADV_POPULATE_READ) }

// UnmapPages takes the pages in a part of a file's mapping out of the page table. Touching one maps it again.
func UnmapPages(mem []byte, from, to int) { advise(mem, from, to, unix.MADV_DONTNEED) }

// BytesReadFromDisk returns how much this process has had read from block devices, or 0 if the kernel does not count that.
func BytesReadFromDisk() int {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return int(usage.Inblock) * 512
}
