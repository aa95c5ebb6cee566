package layout

import "github.com/chronq/chronq/internal/spin"

// A FrameWriter writes one frame at the place At of a mapped segment, with the index and time of that place.
// Its caller then moves At.
type FrameWriter struct {
	At   Place
	Mem  []byte
	Salt uint64
}

// Body returns room for n bytes of body.
func (w *FrameWriter) Body(n int) []byte { return w.Mem[w.At.Offset+FrameHeaderSize:][:n:n] }

// Publish makes a frame of the n bytes that lie in its Body, and shows it to tailers.
func (w *FrameWriter) Publish(kind Kind, n int) {
	word := uint32(kind)<<kindShift | uint32(n)
	w.finish(word, sum(seed(w.Salt, w.At.Offset, word), w.begin(n)[summedFrom:]))
}

// PublishStaged is Publish for a body that lies in buf, where [FrameWriter.Staged] puts it. It writes the mapping with one copy and one store.
func (w *FrameWriter) PublishStaged(buf []byte, kind Kind, n int) {
	staged := w.Staged(buf)
	staged.Publish(kind, n)
	b := w.Mem[w.At.Offset:]
	copy(b[4:], buf[4:StagedSize(FrameSize(n))])
	spin.StoreRelease(word(b, 0), le.Uint32(buf))
}

// begin writes the index, time and padding of a frame with a body of n bytes, and returns the frame.
func (w *FrameWriter) begin(n int) []byte {
	b := w.Mem[w.At.Offset:][:FrameSize(n)]
	le.PutUint32(b[8:], uint32(w.At.Index))
	le.PutUint64(b[12:], uint64(w.At.Time))
	for i := FrameHeaderSize + n; i < len(b); i++ {
		b[i] = 0
	}
	return b
}

// finish writes the checksum and, last, the word.
func (w *FrameWriter) finish(value, checksum uint32) {
	b := w.Mem[w.At.Offset:]
	le.PutUint32(b[4:], checksum)
	le.PutUint32(b[FrameSize(int(value&lengthMask)):], 0) // a caller that wrote in place may have left bytes where the next word goes
	spin.StoreRelease(word(b, 0), value)
}

func (w *FrameWriter) publishMessagePortable(msg []byte) {
	copy(w.Body(len(msg)), msg)
	w.Publish(KindMessage, len(msg))
}

// CopySize returns the size of the frame that PublishCopy makes of f.
func (f *Frame) CopySize() int { return FrameSize(f.copyBodySize()) }

func (f *Frame) copyBodySize() int {
	if f.Changes == nil {
		return len(f.Body)
	}
	return CheckpointBodySize(len(Messages(f.Body)), len(f.Changes))
}

// PublishCopy makes a frame with the kind, body and changes of f, which may come from another segment.
func (w *FrameWriter) PublishCopy(f *Frame) {
	if f.Kind == KindMessage {
		w.PublishMessage(f.Body)
		return
	}
	kind, body := f.Kind, w.Body(f.copyBodySize())
	copy(body, f.Body)
	if f.Changes != nil {
		kind = KindCheckpoint
		PutChanges(body, f.Changes)
	}
	w.Publish(kind, len(body))
}

// CheckpointFrame returns a frame that holds encoded changes and no message.
func CheckpointFrame(changes []byte) Frame {
	return Frame{Kind: KindCheckpoint, Body: make([]byte, countSize), Changes: changes}
}

// PublishEnd writes the end frame at p in the segment mem.
func (h *Header) PublishEnd(mem []byte, p Place, link Link) {
	h.putEnd(mem[p.Offset:][:EndFrameSize], p, link)
}

func (h *Header) putEnd(b []byte, p Place, link Link) {
	clear(b[summedFrom:])
	le.PutUint32(b[8:], uint32(p.Index))
	if h.V1 {
		le.PutUint32(b[12:], h.v1Millis(p.Time))
	} else {
		le.PutUint64(b[12:], uint64(p.Time))
	}
	if link.Follows {
		b[h.frameHeaderSize()] = 1
	}
	le.PutUint64(b[endDateAt:], uint64(link.Date))
	h.put(b[endHeaderAt:])
	value := uint32(KindEnd)<<kindShift | uint32(EndFrameSize-h.frameHeaderSize())
	le.PutUint32(b[4:], sum(seed(h.Salt, p.Offset, value), b[summedFrom:]))
	spin.StoreRelease(word(b, 0), value)
}
