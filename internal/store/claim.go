package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

const (
	defaultMode = 0o640
	// trimPatience is how long an appender waits for a trim that has the writer's lock.
	trimPatience = 30 * time.Second
)

// ClaimOptions are an appender's choices for its directory.
type ClaimOptions struct {
	// Mode is for new files, before the umask. With 0 they are like those that the queue has.
	Mode fs.FileMode
	// AnyFileSystem accepts a file system that reports itself as a network one.
	AnyFileSystem bool
}

// WriterLock is the right to write a queue's segments. It has three parts:
//
//   - A lock on the directory, which unlike a file cannot be deleted from under its holder.
//   - A lock on the wake file, because FUSE passes on the locks of files but never those of directories.
//   - A lease, on file systems that may not pass on any lock.
//
// An appender takes the two locks exclusively. A trim takes them shared, and only for a moment,
// so an appender that finds them taken can tell whether to wait or to give up.
type WriterLock struct {
	path      string
	identity  sys.Status // of the directory that was locked
	dir, file *sys.File  // file is nil if the disk had no room for it
	lease     lease
}

// Claim makes the directory if need be, and takes the writer's lock for an appender.
func Claim(path string, o ClaimOptions) (*Dir, *WriterLock, error) {
	if path == "" {
		return nil, nil, errors.New("the queue's path is empty")
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, nil, err
	}
	st, err := sys.Stat(abs)
	if err == nil && !st.Dir {
		return nil, nil, fmt.Errorf("%q is a file, and a queue is a directory", path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	d := &Dir{Path: abs}
	if d.Access, err = d.accessForAppender(o.Mode); err != nil {
		return nil, nil, err
	}
	if !st.Dir {
		if err := d.Access.MakeDir(abs); err != nil {
			return nil, nil, err
		}
	}
	if err := d.lockForWriting(lockExclusively, o.AnyFileSystem); err != nil {
		return nil, nil, err
	}
	if err := d.Access.MakeDir(abs); err != nil { // whoever made it may not have synced its name
		d.lock.Close()
		return nil, nil, err
	}
	return d, d.lock, nil
}

// accessForAppender chooses the owner, group and mode of new files.
// They are those of the queue, or for new dead letters those of the queue that they came from.
func (d *Dir) accessForAppender(mode fs.FileMode) (sys.Access, error) {
	access, err := d.accessOfSegments()
	if parent := filepath.Dir(d.Path); isAbsent(err) && filepath.Base(parent) == deadLettersDir {
		access, err = (&Dir{Path: filepath.Dir(parent)}).accessOfSegments()
	}
	if isAbsent(err) {
		// What root creates in a service's directory is meant for that service.
		if access, err = accessOfNearest(d.Path); err != nil || !access.GivesAway() {
			access = sys.Access{}
		}
		return access.WithMode(cmp.Or(mode, defaultMode)), nil
	}
	if mode != 0 {
		access = access.WithMode(mode)
	}
	return access, err
}

func isAbsent(err error) bool {
	return errors.Is(err, core.ErrNoQueue) || errors.Is(err, fs.ErrNotExist)
}

// accessOfNearest describes the file at path or, if there is none, the nearest directory above it.
func accessOfNearest(path string) (sys.Access, error) {
	access, err := sys.AccessOf(path)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		return accessOfNearest(parent)
	}
	return access, err
}

// lockForWriting takes the writer's lock, and uses lock on each of its two files.
func (d *Dir) lockForWriting(lock func(*sys.File) (bool, error), anyFileSystem bool) (err error) {
	l := &WriterLock{path: d.Path}
	if l.dir, err = sys.Open(d.Path); err != nil {
		return err
	}
	if err = l.take(d.Access, lock, anyFileSystem); errors.Is(err, core.ErrLocked) {
		err = fmt.Errorf("the queue %q is %w by another appender", d.Path, err)
	}
	if err != nil {
		l.Close()
		return err
	}
	d.lock = l
	return nil
}

func (l *WriterLock) take(access sys.Access, lock func(*sys.File) (bool, error), anyFileSystem bool) error {
	network, err := l.dir.NetworkType()
	if err != nil {
		return err
	}
	if network != "" && !anyFileSystem {
		return fmt.Errorf("%q is on a %w (%s), whose mappings and locks are not shared reliably: use a local disk", l.path, core.ErrNetworkFS, network)
	}
	if ok, err := lock(l.dir); !ok {
		return cmp.Or(err, core.ErrLocked)
	}
	if l.identity, err = sys.Stat(l.path); err != nil {
		return err
	}
	if l.file, err = openLockFile(filepath.Join(l.path, wakeFile), access); err == nil {
		if ok, err := lock(l.file); !ok {
			return cmp.Or(err, core.ErrLocked)
		}
	} else if !errors.Is(err, syscall.ENOSPC) { // a full disk must not keep out the one who would free it
		return err
	}
	return l.lease.take(l.path, access, network != "" || l.dir.OnFUSE())
}

func openLockFile(path string, access sys.Access) (*sys.File, error) {
	f, err := sys.OpenWritable(path)
	if errors.Is(err, fs.ErrNotExist) {
		if f, err = access.Create(path); errors.Is(err, fs.ErrExist) {
			return sys.OpenWritable(path)
		} else if err == nil {
			f.OverwriteInPlace()
		}
	}
	return f, err
}

// lockExclusively reports false at once if an appender has the lock, but waits for a trim.
func lockExclusively(f *sys.File) (bool, error) {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		if ok, err := f.TryLock(); ok || err != nil || f.LockedByOther() || time.Since(start) > trimPatience {
			return ok, err
		}
	}
}

// Close releases the lock.
func (l *WriterLock) Close() {
	l.lease.release()
	if l.file != nil {
		l.file.Close()
	}
	l.dir.Close()
}

// View returns another view of the directory, for another goroutine.
func (d *Dir) View() *Dir { return &Dir{Path: d.Path, Access: d.Access, lock: d.lock} }

// CheckClaim returns an error if the writer's lock was taken through d and no longer protects the queue:
// the path leads to another directory now, or another appender has taken over.
func (d *Dir) CheckClaim() error {
	l := d.lock
	if l == nil {
		return nil
	}
	st, err := sys.Stat(d.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (st.Device != l.identity.Device || st.Inode != l.identity.Inode) {
		return fmt.Errorf("the queue %q %w under its appender", d.Path, segment.ErrRemoved)
	} else if err != nil {
		return err
	}
	return d.CheckLease()
}

// CheckLease is the part of CheckClaim that looks for another appender. It belongs between a sync and the mark that reports it.
func (d *Dir) CheckLease() error {
	if d.lock == nil {
		return nil
	}
	return d.lock.lease.check()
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
