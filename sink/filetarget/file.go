package filetarget

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
)

// markEvery bounds what has to be read after a crash.
const markEvery = 16 << 20

// syncFile is replaced by tests, since a disk cannot be told to fail.
var syncFile = (*os.File).Sync

// file is the open, locked output.
type file struct {
	out  *os.File
	info fs.FileInfo
	size int64 // all up to here is whole and synced
	torn bool  // bytes past size could not be cut off yet

	// The marker exists while the file is open. It holds the file's inode number, an offset at which
	// a message starts, and the format. A Target wrote all that follows that offset, so it is safe to cut.
	marker *os.File
	marked int64
	format format.Format
}

const (
	markerMagic   = "CQFT"
	markerVersion = 1
	markerLayout  = "%s %d %20d %20d %s\n"
)

func open(path string, c config) (_ *file, err error) {
	f := &file{format: c.format}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, sink.Hold(fmt.Errorf("%q is not a regular file, so it cannot be synced", path))
	}
	if f.out, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, c.mode); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = errors.Join(f.marker.Close(), f.out.Close())
		}
	}()
	if err := syscall.Flock(int(f.out.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, sink.Hold(fmt.Errorf("cannot lock %q, which another forwarder may be writing: %w", path, err))
	}
	if f.info, err = f.out.Stat(); err != nil {
		return nil, err
	}
	f.size = f.info.Size()
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	dir, name := filepath.Split(path)
	if f.marker, err = os.OpenFile(dir+"."+name+".open", os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, c.mode); err != nil {
		return nil, err
	}
	if err := f.repairEnd(); err != nil {
		return nil, err
	}
	if err := errors.Join(syncFile(f.out), f.mark(), syncFile(f.marker), sys.SyncDir(dir)); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *file) inode() uint64 { return f.info.Sys().(*syscall.Stat_t).Ino }

// repairEnd makes the file end with a whole message.
func (f *file) repairEnd() error {
	var magic string
	var version int
	var inode uint64
	var from int64
	var was format.Format
	n, err := fmt.Fscanln(f.marker, &magic, &version, &inode, &from, &was)
	if n >= 2 && magic == markerMagic && version != markerVersion {
		return sink.Hold(fmt.Errorf("%q: %w: version %d", f.marker.Name(), queue.ErrUnsupported, version))
	}
	if err == nil && magic == markerMagic && inode == f.inode() && 0 <= from && from <= f.size {
		if f.size, err = endOfWhole(io.NewSectionReader(f.out, from, f.size-from), was); err != nil {
			return err
		}
		f.size += from
		if err := f.out.Truncate(f.size); err != nil {
			return err
		}
	}
	if f.size == 0 || f.format == format.Len32 {
		return nil
	}
	// A last line that another program left without a newline is kept, and must not run into the next message.
	var last [1]byte
	if _, err := f.out.ReadAt(last[:], f.size-1); err != nil || last[0] == '\n' {
		return err
	}
	f.size++
	_, err = f.out.WriteString("\n")
	return err
}

// endOfWhole returns the offset after the last whole message in section.
func endOfWhole(section io.Reader, f format.Format) (end int64, err error) {
	r := bufio.NewReaderSize(section, 256<<10)
	for offset := int64(0); err == nil; {
		var b []byte
		if f == format.Len32 {
			if b, err = r.Peek(packed.PrefixSize); err == nil {
				var n int
				if n, err = r.Discard(packed.PrefixSize + packed.Length(b)); err == nil {
					end += int64(n)
				}
			}
			continue
		}
		b, err = r.Peek(r.Size())
		if i := bytes.LastIndexByte(b, '\n'); i >= 0 {
			end = offset + int64(i) + 1
		}
		n, _ := r.Discard(len(b))
		offset += int64(n)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return end, err
}

// mark saves the present size in the marker. That needs no sync, since an older offset also starts a message.
func (f *file) mark() error {
	f.marked = f.size
	_, err := f.marker.WriteAt(fmt.Appendf(nil, markerLayout, markerMagic, markerVersion, f.inode(), f.size, f.format), 0)
	return err
}

// rotated reports whether the path now leads elsewhere, or another has changed the file's size.
func (f *file) rotated() bool {
	info, err := os.Stat(f.out.Name())
	return err != nil || !os.SameFile(info, f.info) || info.Size() < f.size || info.Size() > f.size && !f.torn
}

func (f *file) append(data []byte) error {
	if err := f.undo(); err != nil {
		return err
	}
	if f.size-f.marked >= markEvery {
		if err := f.mark(); err != nil {
			return err
		}
	}
	_, err := f.out.Write(data)
	if err == nil {
		err = syncFile(f.out)
	}
	if err != nil {
		// After a failed sync the pages count as clean, so they too must go and be written anew.
		f.torn = true
		return errors.Join(err, f.undo())
	}
	f.size += int64(len(data))
	return nil
}

// undo cuts off what a failed write left.
func (f *file) undo() error {
	if !f.torn {
		return nil
	}
	info, err := f.out.Stat()
	if err == nil && info.Size() > f.size {
		err = f.out.Truncate(f.size)
	}
	f.torn = err != nil
	return err
}

// close leaves the marker if the file is torn, so that the next open repairs it.
func (f *file) close() error {
	err := f.undo()
	if err == nil {
		err = sys.Remove(f.marker.Name())
	}
	// A child process may have the descriptor for a moment, and with it the lock.
	_ = syscall.Flock(int(f.out.Fd()), syscall.LOCK_UN)
	return errors.Join(err, f.marker.Close(), f.out.Close())
}
