package layout

// A Mark says that a segment is durable up to a place. The zero Mark says nothing.
type Mark struct {
	Place
	Sealed bool // the end frame lies at that place, and is durable too
}

// End returns the offset below which every byte is durable.
func (m Mark) End() int {
	if m.Sealed {
		return m.Offset + EndFrameSize
	}
	return m.Offset
}

// EncodeMark returns the bytes of m, and their offset in slot 0 or 1.
func (h *Header) EncodeMark(m Mark, slot int) (b []byte, offset int) {
	b = make([]byte, markSize)
	le.PutUint32(b, uint32(m.Offset))
	le.PutUint32(b[4:], m.Millis)
	le.PutUint64(b[8:], m.Index)
	if m.Sealed {
		b[16] = 1
	}
	putSum(b, uint32(h.Salt))
	return b, MarkOffset(slot)
}

// MarkOffset returns where slot 0 or 1 lies.
func MarkOffset(slot int) int { return (1 + slot) * sectorSize }

// ParseMark returns the further of the two marks in head, its slot, and how many slots are neither blank nor sound.
func (h *Header) ParseMark(head []byte) (m Mark, slot, bad int) {
	for i := range 2 {
		b := [markSize]byte(head[MarkOffset(i):]) // a copy, for the appender may be writing it
		if b == [markSize]byte{} {
			continue
		}
		got := Mark{Place{int(le.Uint32(b[:])), le.Uint64(b[8:]), le.Uint32(b[4:])}, b[16] == 1}
		if le.Uint32(b[markSize-4:]) != sumWords(uint32(h.Salt), b[:markSize-4]) || !h.holds(got.Place) {
			bad++
		} else if got.End() > m.End() {
			m, slot = got, i
		}
	}
	return m, slot, bad
}

// BlankAboveMarks is a quick test that there is no frame at offset in the segment mem, and that no mark says there should be.
func BlankAboveMarks(mem []byte, offset int) bool {
	if Word(mem, offset) != 0 {
		return false
	}
	for slot := range 2 {
		if b := mem[MarkOffset(slot):]; int(le.Uint32(b)) > offset || b[16] != 0 {
			return false
		}
	}
	return true
}
