// Package sys makes every call to the operating system that touches a queue.
// Linux has tuned versions; other systems, and Linux under the build tag portable, have plain ones.
package sys

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Status is what chronq needs of stat(2).
type Status struct {
	Size          int
	Mode          fs.FileMode // permissions only
	Dir           bool
	Regular       bool
	Deleted       bool
	Changed       time.Time
	Device, Inode uint64
}

func status(st *unix.Stat_t) Status {
	return Status{
		Size:    int(st.Size),
		Mode:    fs.FileMode(st.Mode).Perm(),
		Dir:     st.Mode&unix.S_IFMT == unix.S_IFDIR,
		Regular: st.Mode&unix.S_IFMT == unix.S_IFREG,
		Deleted: st.Nlink == 0,
		Device:  uint64(st.Dev), //nolint:unconvert // it is narrower on macOS
		Inode:   st.Ino,
		Changed: time.Unix(st.Mtim.Unix()),
	}
}

// Stat describes the file at path.
func Stat(path string) (Status, error) {
	var st unix.Stat_t
	err := call(Call{Op: OpStat, Path: path}, func() error { return unix.Stat(path, &st) })
	return status(&st), err
}

// MakeDir makes sure, durably, that the directory and its parents exist. Whoever may read a file of the given mode may enter it.
func MakeDir(path string, mode fs.FileMode) error {
	mkdir := func() error {
		return call(Call{Op: OpMkdir, Path: path}, func() error { return unix.Mkdir(path, uint32(mode|mode&0o444>>2)) })
	}
	err := mkdir()
	if errors.Is(err, fs.ErrNotExist) {
		if err = MakeDir(filepath.Dir(path), mode); err == nil {
			err = mkdir()
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Also when it was there, for its maker may have died before this step.
	if err := SyncDir(filepath.Dir(path)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// SyncDir makes the entries of a directory durable.
func SyncDir(path string) error {
	f, err := Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// List calls each with every name in a directory, in no order.
func List(path string, each func(name string)) error {
	f, err := Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		var names []string
		err := call(Call{Op: OpList, Path: path}, func() (err error) {
			if names, err = f.file.Readdirnames(1024); errors.Is(err, io.EOF) {
				return nil
			}
			return cause(err)
		})
		if err != nil || len(names) == 0 {
			return err
		}
		for _, name := range names {
			each(name)
		}
	}
}

// Rename moves a file or directory.
func Rename(path, newPath string) error {
	return call(Call{Op: OpRename, Path: path, NewPath: newPath}, func() error { return unix.Rename(path, newPath) })
}

// CopyLink makes a symbolic link like the one at path, and reports false if that is not one.
func CopyLink(path, newPath string) (bool, error) {
	target, err := os.Readlink(path)
	if err != nil {
		return false, nil //nolint:nilerr // the caller's next look at path meets any trouble
	}
	return true, call(Call{Op: OpCreate, Path: newPath}, func() error { return unix.Symlink(target, newPath) })
}

// Remove deletes a file. It is no error if there is none.
func Remove(path string) error {
	err := call(Call{Op: OpRemove, Path: path}, func() error { return unix.Unlink(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// RemoveAll deletes a directory with all that is in it.
func RemoveAll(path string) error {
	return call(Call{Op: OpRemove, Path: path}, func() error { return os.RemoveAll(path) })
}
