package sys

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// cached returns the bytes of f that are in the page cache. It needs Linux 6.5.
func cached(f *os.File) (int64, error) {
	var stat unix.Cachestat_t
	err := unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{}, &stat, 0)
	return int64(stat.Cache) * int64(os.Getpagesize()), err
}

// FreeMemory returns the bytes of memory that nothing uses, not even the page cache.
func FreeMemory() (int64, error) { return procNumber("/proc/meminfo", "MemFree", 1<<10) }

// Resident returns the bytes of memory that this process holds, mapped files included.
func Resident() (int64, error) { return procNumber("/proc/self/status", "VmRSS", 1<<10) }

// Dirtied returns the bytes of file pages that this process has made the kernel write.
func Dirtied() (int64, error) { return procNumber("/proc/self/io", "write_bytes", 1) }

// DropCaches empties the page cache of the whole machine. It needs root.
func DropCaches() error {
	unix.Sync()
	return os.WriteFile("/proc/sys/vm/drop_caches", []byte("1"), 0)
}

// SyncFileSystem waits until the file system that holds dir has written, and discarded, all that it has to.
func SyncFileSystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}

// DeviceWrites returns the bytes that all processes have written to the block device that holds dir.
func DeviceWrites(dir string) (int64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil {
		return 0, err
	}
	const sectorsWritten = 6 // the place of that field in the line
	sectors, err := strconv.ParseInt(strings.Fields(string(text))[sectorsWritten], 10, 64)
	return sectors * 512, err
}

func procNumber(path, key string, unit int64) (n int64, err error) {
	field, err := procField(path, key)
	if err == nil {
		_, err = fmt.Sscan(field, &n)
	}
	return n * unit, err
}
