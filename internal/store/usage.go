package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// deadLettersDir holds, by default, a queue of dead letters for each forwarder.
const deadLettersDir = "dead"

// SegmentUsage is the disk space that some segments take.
type SegmentUsage struct {
	Each  []int64 // one that was just deleted takes none
	Total int64

	maybeCompressed []int // positions in Each
}

// DiskUsage returns the disk space of the named segments. It opens none of them.
func (d *Dir) DiskUsage(names []roll.Name) (SegmentUsage, error) {
	all := SegmentUsage{Each: make([]int64, len(names))}
	for i, name := range names {
		u, err := sys.UsageOf(d.File(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return SegmentUsage{}, err
		}
		all.Each[i] = u.Bytes
		all.Total += u.Bytes
		if segment.MayBeCompressed(u.Length) {
			all.maybeCompressed = append(all.maybeCompressed, i)
		}
	}
	return all, nil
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

// CompressedSegments counts the compressed ones among the segments, whose disk space is given in usage.
// It also returns the size that all the segments would have without compression.
func (d *Dir) CompressedSegments(names []roll.Name, usage SegmentUsage) (count int, plainBytes int64) {
	plainBytes = usage.Total
	for _, i := range usage.maybeCompressed {
		if s, err := d.OpenSegment(names[i]); err == nil { // Verify reports one that cannot be opened
			if s.Close(); s.Compressed {
				count++
				index := layout.EntryOffset(layout.Entries(s.Mark.End())) // the rest of a plain segment's index takes no disk space
				plainBytes += int64(index+s.Mark.End()-s.Start().Offset) - usage.Each[i]
			}
		}
	}
	return count, plainBytes
}

// FileOffset returns about where in its segment's file the reader is.
func (r *Reader) FileOffset() int64 { return int64(r.Seg.FileOffset(r.At.Offset)) }
