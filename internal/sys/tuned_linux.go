//go:build !portable

package sys

import (
	"errors"

	"golang.org/x/sys/unix"
)

// HasFutex says whether FutexWaitTagged can be woken.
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
