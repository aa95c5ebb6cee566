package sys

import (
	"time"

	"golang.org/x/sys/unix"
)

// Usage says how much of the disk a file takes.
type Usage struct {
	Bytes    int64 // the size of its disk blocks. A hole has none
	Length   int64
	Modified time.Time
	Dir      bool
}

// UsageOf describes the file at path.
func UsageOf(path string) (Usage, error) {
	var st unix.Stat_t
	err := call(Call{Op: OpStat, Path: path}, func() error { return unix.Stat(path, &st) })
	s := status(&st)
	return Usage{Bytes: st.Blocks * 512, Length: st.Size, Modified: s.Changed, Dir: s.Dir}, err
}

// DiskSpace returns the size in bytes of the file system that holds path, and how many of them an ordinary user can still take.
// The size is 0 if the file system does not tell.
func DiskSpace(path string) (size, free int64) {
	var st unix.Statfs_t
	if retry(func() error { return unix.Statfs(path, &st) }) != nil {
		return 0, 0
	}
	return int64(st.Blocks) * blockSize(&st), int64(st.Bavail) * blockSize(&st)
}
