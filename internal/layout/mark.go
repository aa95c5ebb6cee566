package layout

// A mark is stored in two slots, which are written in turn:
//
//	0        4               8       16       20  24     32             40
//	| offset | replay offset | index | sealed | 0 | time | replay index | checksum |
const markSize = 44

// A Mark says that a segment is durable up to a place. The zero Mark says nothing.
type Mark struct {
	Place
	Sealed bool // the end frame lies at that place, and is durable too

	// Replay is where to start reading to learn the checkpoints: the frames from there up to the
	// mark give every name its value. It has no time, and its offset is zero if there are no checkpoints.
	Replay Place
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
	le.PutUint64(b[8:], m.Index)
	if m.Sealed {
		b[16] = 1
	}
	if h.V1 {
		b = b[:v1MarkSize]
		le.PutUint32(b[4:], h.v1Millis(m.Time))
	} else {
		le.PutUint32(b[4:], uint32(m.Replay.Offset))
		le.PutUint64(b[24:], uint64(m.Time))
		le.PutUint64(b[32:], m.Replay.Index)
	}
	putSum(b, uint32(h.Salt))
	return b, MarkOffset(slot)
}

// MarkOffset returns where slot 0 or 1 lies.
func MarkOffset(slot int) int { return (1 + slot) * sectorSize }

// ParseMark returns the further of the two marks in head, its slot, and how many slots are neither blank nor sound.
func (h *Header) ParseMark(head []byte) (m Mark, slot, bad int) {
	for i := range 2 {
		b := [markSize]byte(head[MarkOffset(i):]) // a copy, because the appender may be writing it
		if b == [markSize]byte{} {
			continue
		}
		if got, sound := h.decodeMark(b[:]); !sound {
			bad++
		} else if got.End() > m.End() {
			m, slot = got, i
		}
	}
	return m, slot, bad
}

func (h *Header) decodeMark(b []byte) (m Mark, sound bool) {
	m.Offset, m.Index, m.Sealed = int(le.Uint32(b)), le.Uint64(b[8:]), b[16] == 1
	if h.V1 {
		b, m.Time = b[:v1MarkSize], h.v1Time(le.Uint32(b[4:]))
	} else {
		m.Time, m.Replay = int64(le.Uint64(b[24:])), Place{Offset: int(le.Uint32(b[4:])), Index: le.Uint64(b[32:])}
	}
	end := len(b) - 4
	replayHolds := m.Replay.Offset == 0 || h.holds(m.Replay) && m.Replay.Offset <= m.Offset
	return m, le.Uint32(b[end:]) == sumWords(uint32(h.Salt), b[:end]) && h.holds(m.Place) && replayHolds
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
