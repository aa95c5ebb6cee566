package layout

// The index has one entry for each Stride of a segment's bytes. It holds the place and time of the
// first frame that starts there, an end frame aside, or zeros when there is none.
const (
	Stride    = 64 << 10
	EntrySize = 16
)

// EntryOffset returns where entry i lies.
func EntryOffset(i int) int { return HeadSize + i*EntrySize }

// Entries returns how many entries cover the first size bytes of a segment.
func Entries(size int) int { return (size + Stride - 1) / Stride }

// FramesStart returns the offset of the first frame in a segment of the given capacity.
func FramesStart(capacity int) int {
	return (EntryOffset(Entries(capacity)) + sectorSize - 1) &^ (sectorSize - 1)
}

// Room returns the offset up to which frames may fill size bytes, so that an end frame still fits.
func Room(size int) int { return size - EndFrameSize }

// CapacityFor returns the capacity of a segment that has room for frames of the given size.
func CapacityFor(size int) int {
	return size + EndFrameSize + FramesStart(2*(size+MinCapacity)) + MinCapacity
}

// PutEntry enters in the segment mem the frame that starts at p.
func (h *Header) PutEntry(mem []byte, p Place) {
	b := mem[EntryOffset(p.Offset/Stride):][:EntrySize]
	le.PutUint32(b, uint32(p.Offset))
	le.PutUint32(b[4:], p.Millis)
	le.PutUint32(b[8:], uint32(p.Index-h.First))
	le.PutUint32(b[12:], sumWords(uint32(h.Salt), b[:12]))
}

// Entry returns entry i of the segment mem: the zero Place when it is blank, and false too when it is unsound.
func (h *Header) Entry(mem []byte, i int) (p Place, sound bool) {
	b := [EntrySize]byte(mem[EntryOffset(i):]) // a copy, for the appender may be writing it
	if b == [EntrySize]byte{} {
		return Place{}, true
	}
	p = Place{int(le.Uint32(b[:])), h.First + uint64(le.Uint32(b[8:])), le.Uint32(b[4:])}
	if le.Uint32(b[12:]) != sumWords(uint32(h.Salt), b[:12]) || p.Offset/Stride != i || !h.holds(p) {
		return Place{}, false
	}
	return p, true
}
