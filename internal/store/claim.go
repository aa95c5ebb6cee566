package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/sys"
)

// Claim makes the directory if need be, and takes the appender's lock, which lasts until lock is closed.
// The lock is on the directory itself, since a lock file could be deleted.
func Claim(path string, mode fs.FileMode) (d *Dir, lock *sys.File, err error) {
	if path == "" {
		return nil, nil, errors.New("the queue's path is empty")
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, nil, err
	}
	st, err := sys.Stat(abs)
	if errors.Is(err, fs.ErrNotExist) {
		err = sys.MakeDir(abs, mode)
	} else if err == nil && !st.Dir {
		err = fmt.Errorf("%q is a file, and a queue is a directory", path)
	}
	if err != nil {
		return nil, nil, err
	}
	if lock, err = sys.Open(abs); err != nil {
		return nil, nil, err
	}
	if err = claim(lock, mode); err == nil {
		st, err = sys.Stat(abs)
	}
	if err != nil {
		lock.Close()
		return nil, nil, err
	}
	return &Dir{Path: abs, Mode: mode, claimed: st}, lock, nil
}

// View returns another view of the directory, for another goroutine.
func (d *Dir) View() *Dir { return &Dir{Path: d.Path, Mode: d.Mode, claimed: d.claimed} }

// inPlace checks that the path still leads to the directory that was claimed, if one was. The lock would not cover another.
func (d *Dir) inPlace() error {
	if d.claimed.Inode == 0 {
		return nil
	}
	st, err := sys.Stat(d.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (st.Device != d.claimed.Device || st.Inode != d.claimed.Inode) {
		return fmt.Errorf("the queue %q was moved or deleted under its appender", d.Path)
	}
	return err
}

func claim(dir *sys.File, mode fs.FileMode) error {
	path := dir.Path()
	if kind, err := dir.NetworkType(); err != nil {
		return err
	} else if kind != "" {
		return fmt.Errorf("%q is on a %w (%s), whose mappings and locks are not shared reliably: use a local disk", path, core.ErrNetworkFS, kind)
	}
	if ok, err := dir.TryLock(); err != nil {
		return err
	} else if !ok {
		return fmt.Errorf("the queue %q is %w by another appender", path, core.ErrLocked)
	}
	return sys.MakeDir(path, mode) // whoever made it may not have synced its name
}

// removeTemps deletes the unfinished files of a dead process from a directory that the caller has locked.
func removeTemps(dir string) error {
	var failed error
	err := sys.List(dir, func(name string) {
		if strings.HasPrefix(name, tempPrefix) {
			failed = errors.Join(failed, sys.Remove(filepath.Join(dir, name)))
		}
	})
	return errors.Join(err, failed)
}
