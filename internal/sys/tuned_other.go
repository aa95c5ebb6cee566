//go:build !linux || portable

package sys

// HasFutex says whether FutexWaitTagged can be woken.
const HasFutex = false

// On macOS only F_FULLFSYNC, which os.File.Sync uses, empties the disk's own cache.
const msyncIsDurable = false

func allocate(fd, offset, end int) error { return allocateByWriting(fd, offset, end) }

func sizeAndLinks(fd int) (Status, error) { return fstat(fd) }
