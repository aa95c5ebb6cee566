//go:build !linux || portable

package sys

import "time"

// HasFutex says whether FutexWait can be woken.
const HasFutex = false

// On macOS only F_FULLFSYNC, which os.File.Sync uses, empties the disk's own cache.
const msyncIsDurable = false

func allocate(fd, offset, end int) error { return allocateByWriting(fd, offset, end) }

func sizeAndLinks(fd int) (Status, error) { return fstat(fd) }

// FutexWait sleeps until the timeout.
func FutexWait(_ *uint32, _ uint32, timeout time.Duration) (timedOut bool) {
	time.Sleep(timeout)
	return true
}

// FutexWake has nobody to wake.
func FutexWake(*uint32) {}
