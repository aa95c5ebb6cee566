package sys

import (
	"errors"

	"golang.org/x/sys/unix"
)

// fileID tells one file from all others on this machine.
type fileID struct{ device, inode uint64 }

// Moved reports whether the file's path no longer leads to it: the file, or a directory above it, was deleted, renamed or replaced.
func (f *File) Moved() (moved bool, err error) {
	err = f.call(OpStat, 0, 0, func() error {
		opened, err := identify(f.fd, "")
		if err != nil {
			return err
		}
		named, err := identify(unix.AT_FDCWD, f.Path())
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
			moved = true
			return nil
		}
		moved = err == nil && named != opened
		return err
	})
	return moved, err
}

// identifyByStat identifies the file at path or, if that is empty, the open file fd.
func identifyByStat(fd int, path string) (fileID, error) {
	var st unix.Stat_t
	var err error
	if path == "" {
		err = unix.Fstat(fd, &st)
	} else {
		err = unix.Stat(path, &st)
	}
	s := status(&st)
	return fileID{s.Device, s.Inode}, err
}
