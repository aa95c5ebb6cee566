//go:build !portable

package sys

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const futexWaitBitset, futexWakeBitset = 9, 10

// FutexWaitTagged sleeps while *word is value. It returns after FutexWake, after a FutexWakeTagged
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
	const futexWakeOp = 5
	const orOneAndWakeNobody = 2<<28 | 1<<12 | 0<<24 | 0xfff // the last two: wake only if the old value was -1
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&unusedFutex)), futexWakeOp, 0, 0, uintptr(unsafe.Pointer(word)), orOneAndWakeNobody)
	if errno != 0 {
		return errno
	}
	return nil
}

// unusedFutex is for the argument of FUTEX_WAKE_OP that names whom to wake.
var unusedFutex uint32
