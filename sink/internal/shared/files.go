package shared

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

// The files that writers add to a queue's directory. They hold no data.
const (
	lockName       = "writers.lock"
	socketName     = "writers.sock"
	newSocketName  = ".writers.new" // no longer than socketName
	lifeFilePrefix = ".writer-"
)

// CheckpointPrefix starts the name of each writer's checkpoint.
const CheckpointPrefix = "shared/"

// writerID is random, and new for each Writer. A process id would not do between containers.
type writerID [16]byte

func (id writerID) String() string { return hex.EncodeToString(id[:]) }

func lifeFilePath(dir, id string) string { return filepath.Join(dir, lifeFilePrefix+id) }

// tryLink connects to the holder, or else becomes the holder.
func (w *Writer) tryLink() (link, error) {
	if err := w.ensureLifeFile(); err != nil {
		return nil, err
	}
	conn, dialErr := dial(w.dir)
	if dialErr == nil {
		return newConnection(conn), nil
	}
	lock, err := w.lockForHolder()
	if errors.Is(err, errTryAgain) && errors.Is(dialErr, fs.ErrPermission) {
		return nil, fmt.Errorf("joining the writers of %q needs the right to write its files: %w", w.dir, dialErr)
	} else if err != nil {
		return nil, err
	}
	h, err := newHolder(w.dir, lock, w.options)
	if err != nil {
		lock.Close()
		if errors.Is(err, queue.ErrLocked) {
			err = fmt.Errorf("%w, which does not share it", err)
		}
		return nil, err
	}
	return h, nil
}

// lockForHolder takes the lock that the holder has from before it opens the appender until after it has closed it.
// The appender's own lock is what protects the queue. This one tells a holder that will soon listen from an appender that never will.
func (w *Writer) lockForHolder() (*sys.File, error) {
	path := filepath.Join(w.dir, lockName)
	f, err := sys.OpenWritable(path)
	if errors.Is(err, fs.ErrNotExist) {
		f, err = w.create(path)
	}
	if err != nil {
		return nil, err
	}
	return tryLock(f)
}

// tryLock returns f with its lock, or closes it.
func tryLock(f *sys.File) (*sys.File, error) {
	ok, err := f.TryLock()
	if ok {
		return f, nil
	}
	f.Close()
	if err == nil {
		err = errTryAgain
	}
	return nil, err
}

// ensureLifeFile makes and locks the file that shows that this writer is alive, unless it is in place.
func (w *Writer) ensureLifeFile() (err error) {
	if w.lifeFile == nil || isMoved(w.lifeFile) {
		w.removeLifeFile()
		if w.lifeFile, err = w.create(lifeFilePath(w.dir, w.id.String())); err != nil {
			return err
		}
	}
	// A holder that finds the file before it is locked removes it. The next one must not be made until that has happened.
	locked, err := w.lifeFile.TryLock()
	if err == nil && (!locked || isMoved(w.lifeFile)) {
		err = errTryAgain
	}
	return err
}

func isMoved(f *sys.File) bool {
	moved, err := f.Moved()
	return moved || err != nil
}

func (w *Writer) removeLifeFile() {
	_ = sys.Remove(lifeFilePath(w.dir, w.id.String())) // if this fails, a holder removes it
	if w.lifeFile != nil {
		w.lifeFile.Close()
		w.lifeFile = nil
	}
}

// create makes a file with the owner, group and mode of the queue's segments. If there is no queue yet, it makes that first.
func (w *Writer) create(path string) (*sys.File, error) {
	segment, err := newestSegment(w.dir)
	if err != nil {
		a, err := appender.Open(w.dir, w.options...)
		if errors.Is(err, queue.ErrLocked) { // another writer is making it
			return nil, errTryAgain
		} else if err != nil {
			return nil, err
		}
		if err := a.Close(); err != nil {
			return nil, err
		}
		return nil, errTryAgain
	}
	access, err := sys.AccessOf(segment)
	var f *sys.File
	if err == nil {
		f, err = access.Create(path)
	}
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) { // a race with another writer, or with retention
		return nil, errTryAgain
	}
	return f, err
}

// newestSegment returns the path of the queue's last segment file.
func newestSegment(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range slices.Backward(entries) {
		if _, ok := roll.ParseName(entry.Name()); ok {
			return filepath.Join(dir, entry.Name()), nil
		}
	}
	if err == nil {
		err = &fs.PathError{Op: "find a segment in", Path: dir, Err: syscall.ENOENT}
	}
	return "", err
}

// isDead reports whether the writer has ended. If so, it removes the writer's file.
func isDead(dir, id string) bool {
	path := lifeFilePath(dir, id)
	f, err := sys.OpenWritable(path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	if f, err = tryLock(f); err != nil {
		return false
	}
	defer f.Close()
	_ = sys.Remove(path) // if this fails, an empty file stays
	return true
}
