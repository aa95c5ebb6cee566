package store

import (
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// OpenSegment opens a segment and reads its header and mark. It does not map it.
func (d *Dir) OpenSegment(name roll.Name) (*segment.Segment, error) {
	return d.openSegment(name, sys.Open)
}

func (d *Dir) openSegment(name roll.Name, open func(string) (*sys.File, error)) (*segment.Segment, error) {
	f, err := open(d.File(name))
	if err != nil {
		return nil, err
	}
	s, err := segment.Open(f, name, d.only != "")
	if err != nil {
		return nil, err
	}
	// Only a copy or a damaged mark gives a later segment a mark while this one is not sealed, so the names already known are enough.
	s.LaterMarked = func() (bool, error) {
		names := d.listing.names
		last, err := d.LastMarked(names[after(names, name.Number):])
		return last >= 0, err
	}
	return s, nil
}

// openMapped is OpenSegment for a reader of frames.
func (d *Dir) openMapped(name roll.Name) (*segment.Segment, error) {
	s, err := d.OpenSegment(name)
	if err != nil {
		return nil, err
	}
	if err := s.MapFrames(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// salvage opens a segment by whichever copy of its header is sound, or returns nil.
func (d *Dir) salvage(name roll.Name) *segment.Segment {
	f, err := sys.Open(d.File(name))
	if err != nil {
		return nil
	}
	return segment.Salvage(f, name, d.only != "")
}
