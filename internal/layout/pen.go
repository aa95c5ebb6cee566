package layout

// A Pen writes a frame at a place in a segment. Its caller moves it on.
type Pen struct {
	At   Place
	Mem  []byte
	Salt uint64
}

// Body returns room for n bytes of body.
func (p *Pen) Body(n int) []byte { return body(p.Mem[p.At.Offset:], n) }

// Publish makes a frame of the n bytes that lie in its Body, and shows it to tailers.
func (p *Pen) Publish(kind Kind, n int) {
	w := uint32(kind)<<kindShift | uint32(n)
	p.finish(w, sum(seed(p.Salt, p.At.Offset, w), p.begin(n)[summedFrom:]))
}

// begin writes the index, time and padding of a frame with a body of n bytes, and returns the frame.
func (p *Pen) begin(n int) []byte {
	b := p.Mem[p.At.Offset:][:FrameSize(n)]
	le.PutUint64(b[summedFrom:], uint64(uint32(p.At.Index))|uint64(p.At.Millis)<<32)
	for i := FrameHeaderSize + n; i < len(b); i++ {
		b[i] = 0
	}
	return b
}

// finish writes the checksum and, last, the word.
func (p *Pen) finish(w, checksum uint32) {
	b := p.Mem[p.At.Offset:]
	le.PutUint32(b[4:], checksum)
	if Kind(w>>kindShift) != KindEnd { // a writer in place may have left bytes where the next word goes
		le.PutUint32(b[FrameSize(int(w&lengthMask)):], 0)
	}
	StoreRelease(word(b, 0), w)
}

func (p *Pen) publishMessagePortable(msg []byte) {
	copy(p.Body(len(msg)), msg)
	p.Publish(KindMessage, len(msg))
}

// PublishEnd ends the segment that h describes.
func (p *Pen) PublishEnd(h *Header, link Link) {
	b := p.Body(EndFrameSize - FrameHeaderSize)
	clear(b)
	if link.Follows {
		b[0] = 1
	}
	le.PutUint64(b[8:], uint64(link.Date))
	h.put(b[16:])
	p.Publish(KindEnd, len(b))
}
