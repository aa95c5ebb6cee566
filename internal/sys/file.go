package sys

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

// HugePage is the size of a huge page.
const HugePage = 2 << 20

// File is an open file or directory, with at most one mapping.
type File struct {
	Mem []byte // the mapping, from Map until Close

	fd       int
	file     *os.File // owns fd
	path     atomic.Pointer[string]
	locked   bool
	readOnly bool // MapToRead made the mapping
}

// Open opens a file or directory to read.
func Open(path string) (*File, error) { return open(OpOpen, path, unix.O_RDONLY, 0) }

// OpenWritable opens a file to read and write. It does not follow a link.
func OpenWritable(path string) (*File, error) {
	return open(OpOpen, path, unix.O_RDWR|unix.O_NOFOLLOW, 0)
}

// Create makes a file that does not exist yet.
func Create(path string, mode fs.FileMode) (*File, error) {
	return open(OpCreate, path, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, mode)
}

func open(op Op, path string, flags int, mode fs.FileMode) (*File, error) {
	f := &File{}
	f.path.Store(&path)
	err := f.call(op, 0, 0, func() (err error) {
		f.fd, err = unix.Open(path, flags|unix.O_CLOEXEC, uint32(mode))
		if err == nil {
			f.file = os.NewFile(uintptr(f.fd), path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) call(op Op, offset, n int, do func() error) error {
	return call(Call{Op: op, Path: f.Path(), Offset: offset, Len: n}, do)
}

// Path returns where the file is.
func (f *File) Path() string { return *f.path.Load() }

// Rename moves the file.
func (f *File) Rename(path string) error {
	err := Rename(f.Path(), path)
	if err == nil {
		f.path.Store(&path)
	}
	return err
}

// Close unmaps, unlocks and closes. Syncs report what goes wrong with writes, so it has no error.
func (f *File) Close() {
	if f.readOnly {
		f.unmapRead()
	} else if mem := mmap.MMap(f.Mem); mem != nil {
		_ = mem.Unmap()
	}
	if f.locked { // a child between fork and exec shares the lock, and closing would leave it there
		_ = unix.Flock(f.fd, unix.LOCK_UN)
	}
	_ = f.file.Close()
}

// Stat returns the file's Size, and whether it was Deleted.
func (f *File) Stat() (st Status, err error) {
	err = f.call(OpStat, 0, 0, func() (err error) {
		st, err = sizeAndLinks(f.fd)
		return err
	})
	return st, err
}

func fstat(fd int) (Status, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return status(&st), err
}

// ReadAt returns the n bytes at offset, or fewer where the file ends.
func (f *File) ReadAt(offset, n int) ([]byte, error) {
	b, got := make([]byte, n), 0
	err := f.call(OpRead, offset, n, func() error {
		for got < n {
			k, err := unix.Pread(f.fd, b[got:], int64(offset+got))
			if err != nil || k == 0 {
				return err
			}
			got += k
		}
		return nil
	})
	return b[:got], err
}

// WriteAt writes all of b at offset.
func (f *File) WriteAt(b []byte, offset int) error {
	if interceptor.Load() == nil { // a commit must not allocate, and call's closure would
		if n, _ := unix.Pwrite(f.fd, b, int64(offset)); n == len(b) {
			return nil
		}
	}
	return f.call(OpWrite, offset, len(b), func() error {
		for done := 0; done < len(b); {
			n, err := unix.Pwrite(f.fd, b[done:], int64(offset+done))
			if err != nil {
				return err
			}
			done += n
		}
		return nil
	})
}

// Reserve gives disk blocks to the bytes from offset up to end, growing the file if need be, so that
// mapped writes there cannot fail for want of room. Nobody else may be writing to those bytes.
func (f *File) Reserve(offset, end int) error {
	if end <= offset {
		return nil
	}
	return f.call(OpReserve, offset, end-offset, func() error { return allocate(f.fd, offset, end) })
}

// allocateByWriting is allocate for any file system: it writes back what is there, or zeros.
func allocateByWriting(fd, offset, end int) error {
	buf := make([]byte, min(end-offset, 256<<10))
	for offset < end {
		b := buf[:min(end-offset, len(buf))]
		n, err := unix.Pread(fd, b, int64(offset))
		if err != nil {
			return err
		}
		if n == 0 {
			clear(b)
			n = len(b)
		}
		if n, err = unix.Pwrite(fd, b[:n], int64(offset)); err != nil {
			return err
		}
		offset += n
	}
	return nil
}

// Truncate sets the file's size.
func (f *File) Truncate(size int) error {
	return f.call(OpTruncate, size, 0, func() error { return unix.Ftruncate(f.fd, int64(size)) })
}

// Sync makes the whole file durable.
func (f *File) Sync() error {
	return f.call(OpSync, 0, 0, func() error { return cause(f.file.Sync()) })
}

// SyncRange makes the size of the mapped file durable, and its bytes from offset up to end.
func (f *File) SyncRange(offset, end int) error {
	offset &^= os.Getpagesize() - 1
	return f.call(OpSyncRange, offset, end-offset, func() error {
		if err := unix.Msync(f.Mem[offset:end], unix.MS_SYNC); err != nil || msyncIsDurable {
			return err
		}
		return cause(f.file.Sync())
	})
}

// cause strips the path from an error of package os, since call adds the current one.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// Map maps the first n bytes into Mem. They may reach past the end of the file.
func (f *File) Map(n int, writable bool) error {
	prot := mmap.RDONLY
	if writable {
		prot = mmap.RDWR
	}
	return f.call(OpMap, 0, n, func() (err error) {
		f.Mem, err = mmap.MapRegion(f.file, n, prot, 0, 0)
		return err
	})
}

// Statfs is fstatfs(2). Tests replace it, since they cannot mount a network file system.
var Statfs = unix.Fstatfs

// NetworkType returns the type of the file's file system if that is a network one, else "".
func (f *File) NetworkType() (string, error) {
	var st unix.Statfs_t
	err := f.call(OpStat, 0, 0, func() error { return Statfs(f.fd, &st) })
	return networkType(&st), err
}

// Copy writes the bytes of src from one offset up to another into dst, at the offset at.
func Copy(dst *File, at int, src *File, from, to int) error {
	const chunk = 256 << 10
	for ; from < to; from, at = from+chunk, at+chunk {
		b, err := src.ReadAt(from, min(chunk, to-from))
		if err == nil {
			err = dst.WriteAt(b, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
