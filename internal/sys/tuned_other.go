//go:build !linux || portable

package sys

import "time"

// HasFutex says whether FutexWait can be woken.
const HasFutex = false

// On macOS only F_FULLFSYNC, which os.File.Sync uses, empties the disk's own cache.
const msyncIsDurable = false

func allocate(fd, offset, end int) error { return allocateByWriting(fd, offset, end) }

func sizeAndLinks(fd int) (Status, error) { return fstat(fd) }

// Release keeps the blocks, for there is no portable way to give them back.
func (f *File) Release(int, int) {}

// StartWriting leaves it all to the sync.
func (f *File) StartWriting(int) {}

// PageSize is advice that only Linux takes.
func PageSize([]byte, int, bool) {}

// Pretouch has little to do here, for allocate has written the pages into the cache.
func Pretouch([]byte, int, int) {}

// Core does not know which core the caller is on.
func Core() int { return -1 }

// Leave has no portable way to move a thread.
func Leave(int) {}

// FutexWait sleeps until the timeout.
func FutexWait(_ *uint32, _ uint32, timeout time.Duration) (timedOut bool) {
	time.Sleep(timeout)
	return true
}

// FutexWake has nobody to wake.
func FutexWake(*uint32) {}
