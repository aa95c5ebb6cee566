package sys

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Lock waits for the file's exclusive lock, which lasts until Close or the death of the process.
func (f *File) Lock() error { return f.flock(unix.LOCK_EX) }

// TryLock is Lock, but reports false at once when another holds the lock.
func (f *File) TryLock() (bool, error) { return f.tryLock(unix.LOCK_EX) }

// TryLockShared takes a lock that keeps out only the exclusive one. It reports false at once when another holds that.
func (f *File) TryLockShared() (bool, error) { return f.tryLock(unix.LOCK_SH) }

func (f *File) tryLock(how int) (bool, error) {
	err := f.flock(how | unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

func (f *File) flock(how int) error {
	return f.call(OpLock, 0, 0, func() error {
		err := unix.Flock(f.fd, how)
		f.locked = err == nil
		return err
	})
}

// LockedByOther reports whether another holds the exclusive lock. Asking shares the lock for
// a moment, so it suits only files that are locked before anybody can find them.
func (f *File) LockedByOther() bool {
	err := unix.Flock(f.fd, unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		_ = unix.Flock(f.fd, unix.LOCK_UN)
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

// OnFUSE reports whether the file is on a FUSE mount, whose locks may hold only within that mount.
func (f *File) OnFUSE() bool {
	var st unix.Statfs_t
	return retry(func() error { return Statfs(f.fd, &st) }) == nil && isFUSE(&st)
}
