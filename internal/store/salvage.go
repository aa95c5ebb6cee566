package store

import (
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// salvage opens a segment by whichever copy of its header is sound, or returns nil.
func (d *Dir) salvage(name roll.Name) *Segment {
	f, err := sys.Open(d.File(name))
	if err != nil {
		return nil
	}
	st, _ := f.Stat()
	copies := layout.HeaderCopies(st.Size)
	for _, at := range [...]int{0, copies[0], copies[1]} {
		b, _ := f.ReadAt(at, layout.HeaderSize)
		h, err := layout.ParseHeader(b)
		if err == nil && (h.Number == name.Number || d.only != "") && f.Map(h.Capacity, false) == nil {
			s := &Segment{Header: h, File: f, Name: name, Size: st.Size, dir: d}
			s.reloadMark()
			return s
		}
	}
	f.Close()
	return nil
}

// behind returns the first place after the damaged one at which frames go on.
func (s *Segment) behind(p layout.Place) (next layout.Place, ok bool) {
	belowMark := p.Offset < s.Mark.Offset
	size := s.Capacity
	if belowMark { // what lies above the mark counts only if it follows on from there
		size = s.Mark.Offset
	}
	if st, err := s.Stat(); err == nil {
		size = min(size, st.Size)
	}
	_ = sys.Guard(func() { next, ok = layout.Resync(s.Mem[:size], s.Salt, p) })
	if !ok && belowMark {
		return s.Mark.Place, true
	}
	return next, ok
}
