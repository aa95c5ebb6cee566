package follow

import (
	"errors"
	"io"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

// errMoved says that a name no longer leads to the file that was listed under it.
var errMoved = errors.New("the file was renamed just now")

// fileID tells apart the files that exist at one time. Once a file is deleted, another may get its inode.
type fileID struct{ device, inode uint64 }

// fileStat is what this package needs of stat(2).
type fileStat struct {
	id               fileID
	size, modified   int64 // modified is in Unix nanoseconds
	regular, deleted bool
}

func newFileStat(s *unix.Stat_t) fileStat {
	return fileStat{
		id:   fileID{uint64(s.Dev), s.Ino}, //nolint:unconvert // Dev has another type on macOS
		size: s.Size, modified: s.Mtim.Nano(), regular: s.Mode&unix.S_IFMT == unix.S_IFREG, deleted: s.Nlink == 0,
	}
}

// statPath follows symbolic links, and reports whether path is one.
func statPath(path string) (_ fileStat, isLink bool, err error) {
	var s unix.Stat_t
	err = unix.Lstat(path, &s)
	if isLink = err == nil && s.Mode&unix.S_IFMT == unix.S_IFLNK; isLink {
		err = unix.Stat(path, &s)
	}
	return newFileStat(&s), isLink, err
}

func statFile(file *os.File) (fileStat, error) {
	var s unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &s)
	return newFileStat(&s), err
}

// openListed opens the file that a listing found at path.
func openListed(path string, id fileID) (*os.File, error) {
	// O_NONBLOCK is in case a FIFO has taken the name since.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	if s, err := statFile(file); err != nil || s.id != id {
		file.Close()
		return nil, errMoved
	}
	return file, nil
}

// makeRoomForDescriptors grows the process's table of descriptors in one step. Linux would double it step by step, and each takes about 10 ms.
func makeRoomForDescriptors(count int) {
	if fd, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, count); err == nil {
		_ = unix.Close(fd)
	}
}

func isCompressed(path string) bool {
	_, compressed := ingest.CutCompression(path)
	return compressed
}

// content returns what a file holds from offset on, decompressed if its name says so. Closing it leaves the file open.
func content(file *os.File, offset int64) (io.ReadCloser, error) {
	if !isCompressed(file.Name()) {
		return io.NopCloser(io.NewSectionReader(file, offset, math.MaxInt64-offset)), nil
	}
	r, err := ingest.Decompress(file.Name(), io.NewSectionReader(file, 0, math.MaxInt64))
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, r, offset); unlessEOF(err) != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// compareFile is fingerprint.compare for a file.
func compareFile(p *fingerprint, file *os.File) (fingerprint, likeness, error) {
	r, err := content(file, p.start)
	if err != nil {
		return fingerprint{}, different, err
	}
	defer r.Close()
	return p.compare(r)
}

// isCopyOf reports whether original begins with all that file holds.
func isCopyOf(file, original *os.File) (bool, error) {
	r, err := content(file, 0)
	if err != nil {
		return false, err
	}
	defer r.Close()
	return isPrefix(r, original)
}

// fingerprintStart describes the first bytes of a file.
func fingerprintStart(file *os.File, skipZeros bool) (fingerprint, error) {
	var offset int64
	if skipZeros && !isCompressed(file.Name()) {
		// A writer without O_APPEND goes on at its old offset after a truncation. The hole before it may be huge.
		var err error
		if offset, err = file.Seek(0, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return fingerprint{}, nil
		}
	}
	r, err := content(file, offset)
	if err != nil {
		return fingerprint{}, err
	}
	defer r.Close()
	return firstFingerprint(r, offset, skipZeros)
}

// writers is what is known of the processes that have a file open for writing.
type writers int

const (
	unknownWriters writers = iota
	noWriter
	someWriter
)
