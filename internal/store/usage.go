package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// deadLettersDir holds, by default, a queue of dead letters for each forwarder.
const deadLettersDir = "dead"

// DiskUsage returns the disk space that each segment takes, and the sum. One that was just deleted takes none.
func (d *Dir) DiskUsage(names []roll.Name) (each []int64, total int64, err error) {
	each = make([]int64, len(names))
	for i, name := range names {
		u, err := sys.UsageOf(d.File(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, err
		}
		each[i] = u.Bytes
		total += u.Bytes
	}
	return each, total, nil
}

// entry is a file or directory, with its size.
type entry struct {
	path string
	sys.Usage
}

// entries lists a directory within the queue's, in no order. One that is missing or closed to this user is empty.
func (d *Dir) entries(dir string) (all []entry, err error) {
	if d.only != "" {
		return nil, nil
	}
	dir = filepath.Join(d.Path, dir)
	err = sys.List(dir, func(name string) {
		path := filepath.Join(dir, name)
		if u, err := sys.UsageOf(path); err == nil {
			all = append(all, entry{path, u})
		}
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		err = nil
	}
	return all, err
}

// DeadLetterDirs returns the directories under dead/, sorted.
func (d *Dir) DeadLetterDirs() (dirs []string, err error) {
	all, err := d.entries(deadLettersDir)
	for _, e := range all {
		if e.Dir {
			dirs = append(dirs, e.path)
		}
	}
	slices.Sort(dirs)
	return dirs, err
}

// CompressedSegments counts the compressed ones among the segments, whose disk space is given in sizes.
// It also returns the size that all the segments would have without compression.
func (d *Dir) CompressedSegments(names []roll.Name, sizes []int64) (count int, plainBytes int64) {
	for i, name := range names {
		size := sizes[i]
		if s, err := d.OpenSegment(name); err == nil { // Verify reports one that cannot be opened
			if s.Close(); s.Compressed {
				count, size = count+1, int64(s.Mark.End())
			}
		}
		plainBytes += size
	}
	return count, plainBytes
}

// FileOffset returns about where in its segment's file the reader is.
func (r *Reader) FileOffset() int64 { return int64(r.Seg.FileOffset(r.At.Offset)) }
