package sys

import (
	"strings"

	"golang.org/x/sys/unix"
)

func networkType(st *unix.Statfs_t) string {
	if st.Flags&unix.MNT_LOCAL != 0 {
		return ""
	}
	return unix.ByteSliceToString(st.Fstypename[:])
}

func isFUSE(st *unix.Statfs_t) bool {
	return strings.Contains(unix.ByteSliceToString(st.Fstypename[:]), "fuse")
}

func blockSize(st *unix.Statfs_t) int64 { return int64(st.Bsize) }

// OverwriteInPlace does nothing, since macOS has no way to turn copy-on-write off.
func (f *File) OverwriteInPlace() {}
