package store

import (
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
)

// indexCheck compares a segment's index with its frames, as far as they are durable.
type indexCheck struct {
	scan    *Scan
	seg     *segment.Segment
	next    int  // the first entry not yet checked
	failing bool // the one before it was wrong, and a run of them is one report
}

func (x *indexCheck) check(f *layout.Frame) error {
	s := x.seg
	if s.Compressed {
		return x.checkTables(f)
	}
	if f.Kind == layout.KindEnd || f.Offset >= s.Mark.End() && !s.FullyDurable {
		return nil
	}
	for ; x.next <= f.Offset/layout.Stride; x.next++ {
		var want layout.Place
		if x.next == f.Offset/layout.Stride {
			want = f.Place
		}
		got, sound := s.CheckEntry(x.next)
		wrong := !sound || got != want
		if wrong && !x.failing {
			if err := x.scan.report(s, layout.EntryOffset(x.next), "an index entry is wrong; moves are slower, and no message is lost"); err != nil {
				return err
			}
		}
		x.failing = wrong
	}
	return nil
}

// checkTables checks, at the end frame, the tables that a compressed segment has in place of an index.
func (x *indexCheck) checkTables(f *layout.Frame) error {
	if f.Kind != layout.KindEnd {
		return nil
	}
	damaged, err := x.seg.CheckTables()
	for _, offset := range damaged {
		if err == nil {
			err = x.scan.report(x.seg, offset, "a copy of the table of compressed blocks is damaged; no message is lost")
		}
	}
	return err
}
