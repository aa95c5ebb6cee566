package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/sys"
)

const (
	leaseFile = "lease"
	// The holder renews its lease every leaseRenewal. One that has not changed for leaseExpiry is free.
	leaseRenewal = 200 * time.Millisecond
	leaseExpiry  = 3 * time.Second
	// The file holds the holder's token and then a counter, or leaseReleased. Its size never changes, since FUSE caches sizes.
	leaseSize     = 64
	leaseReleased = "released"
)

// A lease keeps appenders apart where locks may not reach from one mount of a directory to another.
//
// Its holder keeps changing a file, and a newcomer who sees it change is locked out. A holder that stalls for long can
// lose the lease. So it checks the file after each sync of messages and before it calls them durable: either it sees
// the newcomer's token and fails, or the newcomer's recovery sees those messages.
//
// On an ordinary file system the writer makes no such file, and checks that none appears.
type lease struct {
	path    string
	token   string // empty unless file is set
	file    *sys.File
	stop    chan struct{}
	renewer sync.WaitGroup
}

// take waits out a lease that somebody left in dir, or returns core.ErrLocked. If needed, it then starts one of its own.
func (l *lease) take(dir string, access sys.Access, needed bool) error {
	l.path = filepath.Join(dir, leaseFile)
	if err := l.removeExpired(); err != nil || !needed {
		return err
	}
	f, err := access.Create(l.path)
	if errors.Is(err, fs.ErrExist) {
		return core.ErrLocked
	} else if err != nil {
		return ignoreFullDisk(err)
	}
	l.file, l.token = f, rand.Text()
	if err := errors.Join(l.write("0"), f.Sync()); err != nil {
		f.Close()
		l.file, l.token = nil, ""
		return errors.Join(ignoreFullDisk(err), sys.Remove(l.path))
	}
	l.stop = make(chan struct{})
	l.renewer.Go(l.renew)
	return nil
}

// ignoreFullDisk lets a writer go on without a lease, so that it can free space. It still notices the lease of another.
func ignoreFullDisk(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

func (l *lease) removeExpired() error {
	first, found, err := l.read()
	if !found {
		return err
	}
	text := first
	for start := time.Now(); found && !strings.Contains(text, leaseReleased) && time.Since(start) < leaseExpiry; {
		if text != first {
			return core.ErrLocked
		}
		time.Sleep(leaseRenewal / 4)
		if text, found, err = l.read(); err != nil {
			return err
		}
	}
	if !found { // somebody else is taking over
		return core.ErrLocked
	}
	return sys.Remove(l.path)
}

// read opens the file anew each time, which makes FUSE and network file systems drop what they have cached.
func (l *lease) read() (text string, found bool, err error) {
	f, err := sys.Open(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	} else if err != nil {
		return "", false, err
	}
	defer f.Close()
	b, err := f.ReadAt(0, leaseSize)
	return string(b), err == nil, err
}

func (l *lease) write(state string) error {
	return l.file.WriteAt(fmt.Appendf(nil, "%-*s\n", leaseSize-1, l.token+" "+state), 0)
}

func (l *lease) renew() {
	ticker := time.NewTicker(leaseRenewal)
	defer ticker.Stop()
	for count := 1; ; count++ {
		select {
		case <-l.stop:
			return
		case <-ticker.C:
			_ = l.write(fmt.Sprint(count)) // if the lease is lost by this, check says so
		}
	}
}

// check returns an error if another writer has been here since take.
func (l *lease) check() error {
	text, found, err := l.read()
	if err == nil && (found != (l.file != nil) || !strings.HasPrefix(text, l.token)) {
		return fmt.Errorf("another appender took over the queue %q, through a mount that does not share its locks", filepath.Dir(l.path))
	}
	return err
}

// release lets the next writer in at once. The file stays, to tell a writer who has no lease that another was here.
func (l *lease) release() {
	if l.file == nil {
		return
	}
	close(l.stop)
	l.renewer.Wait()
	_ = l.write(leaseReleased) // or else it expires
	l.file.Close()
}
