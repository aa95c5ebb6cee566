package segment

import (
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// Salvage is Open and MapFrames for a file whose head is damaged. It uses whichever copy of the header is sound, or returns nil.
func Salvage(f *sys.File, name roll.Name, anyNumber bool) *Segment {
	st, _ := f.Stat()
	copies := layout.HeaderCopies(st.Size)
	for _, at := range [...]int{0, copies[0], copies[1]} {
		b, _ := f.ReadAt(at, layout.HeaderSize)
		h, err := layout.ParseHeader(b)
		s := &Segment{Header: h, File: f, Name: name, Size: st.Size}
		if err == nil && (h.Number == name.Number || anyNumber) && s.MapFrames() == nil {
			s.ReloadMark()
			return s
		}
	}
	f.Close()
	return nil
}

// Behind returns the first place after the damaged one at which frames go on.
func (s *Segment) Behind(p layout.Place) (next layout.Place, ok bool) {
	if s.Compressed {
		return s.blockAfter(p)
	}
	belowMark := p.Offset < s.Mark.Offset
	size := s.Capacity
	if belowMark { // what lies above the mark counts only if it follows on from there
		size = s.Mark.Offset
	}
	if st, err := s.Stat(); err == nil {
		size = min(size, st.Size)
	}
	_ = sys.Guard(func() { next, ok = s.Resync(s.Mem[:size], p) })
	if !ok && belowMark {
		return s.Mark.Place, true
	}
	return next, ok
}
