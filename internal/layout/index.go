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

// An entry's first 8 bytes hold the frame's offset within its stride, in units of 4 bytes, and above that its time after BaseTime.
// That leaves 50 bits for the time, which is 13 days; a segment lasts a week at most.
const entryOffsetBits = 14

// EncodeEntry returns the entry for the frame that starts at p. It belongs at EntryOffset(p.Offset / Stride).
func (h *Header) EncodeEntry(p Place) (b [EntrySize]byte) {
	if h.V1 {
		le.PutUint32(b[:], uint32(p.Offset))
		le.PutUint32(b[4:], h.v1Millis(p.Time))
	} else {
		le.PutUint64(b[:], uint64(p.Offset%Stride/4)|uint64(p.Time-h.BaseTime)<<entryOffsetBits)
	}
	le.PutUint32(b[8:], uint32(p.Index-h.First))
	le.PutUint32(b[12:], sumWords(h.entrySeed(p.Offset/Stride), b[:12]))
	return b
}

// entrySeed makes the checksum of entry i hold in no other place. Version 1 has the whole offset in the entry instead.
func (h *Header) entrySeed(i int) uint32 {
	if h.V1 {
		return uint32(h.Salt)
	}
	return uint32(h.Salt) ^ uint32(i)
}

// Entry returns entry i of the segment mem: the zero Place when it is blank, and false too when it is unsound.
func (h *Header) Entry(mem []byte, i int) (p Place, sound bool) {
	b := [EntrySize]byte(mem[EntryOffset(i):]) // a copy, because the appender may be writing it
	if b == [EntrySize]byte{} {
		return Place{}, true
	}
	p.Index = h.First + uint64(le.Uint32(b[8:]))
	if both := le.Uint64(b[:]); h.V1 {
		p.Offset, p.Time = int(uint32(both)), h.v1Time(uint32(both>>32))
	} else {
		p.Offset, p.Time = i*Stride+int(both%(1<<entryOffsetBits))*4, h.BaseTime+int64(both>>entryOffsetBits)
	}
	if le.Uint32(b[12:]) != sumWords(h.entrySeed(i), b[:12]) || p.Offset/Stride != i || !h.holds(p) {
		return Place{}, false
	}
	return p, true
}
