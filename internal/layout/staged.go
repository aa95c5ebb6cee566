package layout

// A frame can also be built in a buffer, and then written to its file by two write calls. The kernel may copy
// a word byte by byte, so the first call writes all but the byte that holds the kind, and the second writes that byte.

// KindOffset is the offset in a frame of the byte that holds its kind.
const KindOffset = 3

// Published reports whether a frame with this word is complete.
func Published(word uint32) bool { return word>>kindShift != 0 }

// StagedSize returns the size of a buffer for a frame of the given size. It includes the blank word of the next frame.
func StagedSize(frameSize int) int { return frameSize + 4 }

// Staged returns a writer that builds, at the start of buf, the frame that w would write in the segment.
func (w *FrameWriter) Staged(buf []byte) FrameWriter {
	at := w.At
	at.Offset = 0
	return FrameWriter{At: at, Mem: buf, Salt: stagedSalt(w.Salt, w.At.Offset)}
}

// StageEnd returns the end frame that PublishEnd would write at p.
func (h *Header) StageEnd(p Place, link Link) []byte {
	b := make([]byte, EndFrameSize)
	h.putEnd(b, p, link)
	return b
}

// stagedSalt returns the salt that gives a frame at offset 0 the checksum of one at the given offset.
func stagedSalt(salt uint64, offset int) uint64 { return uint64(seed(salt, offset, 0)) }
