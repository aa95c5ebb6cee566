package store

import (
	"slices"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// holeAlign is a multiple of every block size.
const holeAlign = 64 << 10

// holeStart returns where in the file of the mapped segment s a hole begins.
func holeStart(s *segment.Segment) int {
	return (s.FileOffset(s.Start().Offset)/holeAlign + 1) * holeAlign
}

// freeBlocks gives back the disk blocks under the frames of the mapped segment s before the offset end, and returns their size.
// It is the last resort on a full disk: those frames read as damage from then on, so the caller must go on to delete them.
func freeBlocks(s *segment.Segment, end int) (int64, error) {
	start, end := holeStart(s), s.FileOffset(indexedFrameBefore(s, end))/holeAlign*holeAlign
	if start >= end {
		return 0, nil
	}
	before, err := sys.UsageOf(s.Path())
	if err != nil {
		return 0, err
	}
	f, err := sys.OpenWritable(s.Path())
	if err != nil {
		return 0, err
	}
	defer f.Close()
	f.Release(start, end)
	if err := f.Sync(); err != nil { // a journal holds on to freed blocks until it commits
		return 0, err
	}
	after, err := sys.UsageOf(s.Path())
	return max(before.Bytes-after.Bytes, 0), err
}

// holeSize returns about how much of the oldest segment freeBlocks has freed. That still counts
// against the size limit, so that the next trim finishes the work of one that was interrupted.
func (t *trimmer) holeSize() int64 {
	usage, err := sys.UsageOf(t.dir.File(t.names[0]))
	if err != nil || usage.Length-usage.Bytes < holeAlign {
		return 0
	}
	s, err := t.dir.openMapped(t.names[0])
	if err != nil {
		return 0
	}
	defer s.Close()
	start := holeStart(s)
	if b, err := s.ReadAt(start, holeAlign); err != nil || start+holeAlign > s.FileOffset(s.Mark.Offset) || !allZero(b) {
		return 0
	}
	return usage.Length - usage.Bytes
}

func allZero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }

// indexedFrameBefore returns the offset of the last frame in the index of the mapped segment s that starts at or before end, or 0.
// A seek starts from such a frame, so a hole must end before it.
func indexedFrameBefore(s *segment.Segment, end int) int {
	for i := end / layout.Stride; i >= 0; i-- {
		if p, ok := s.EntryAt(i); ok && p.Offset <= end {
			return p.Offset
		}
	}
	return 0
}
