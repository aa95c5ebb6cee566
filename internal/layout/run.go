package layout

// Message has the fields of tailer.Message. The assembly for Take relies on their order.
type Message struct {
	Index     uint64
	Data      []byte
	Epoch     uint64
	UnixMilli int64
}

// A Run is a reader's short cut through the messages of one segment.
type Run struct {
	Mem   []byte // where frames may be taken
	Batch []byte // the messages left in the batch that ends at the reader's place
	Next  uint64 // the index to take next

	Salt, Epoch uint64
	BaseMillis  int64
}

// takeBytes bounds what takePortable verifies ahead, so that it is still in cache when the caller gets to it.
const takeBytes = 16 << 10

// takePortable changes r and at only at the end, so a fault leaves them as they were.
func (r *Run) takePortable(at *Place, msgs []Message) int {
	n, p, batch := 0, *at, r.Batch
	for inBatch := r.Next < p.Index; n < len(msgs) && p.Offset-at.Offset < takeBytes; n++ {
		msg, index := &msgs[n], r.Next+uint64(n)
		if inBatch {
			data, rest, ok := CutPrefixed(batch)
			if !ok || index == p.Index {
				break
			}
			msg.Data, batch = data, rest
		} else {
			if p.Offset+FrameHeaderSize > len(r.Mem) {
				break
			}
			w := Word(r.Mem, p.Offset)
			if Kind(w>>kindShift) != KindMessage {
				break
			}
			b, err := verify(r.Mem, r.Salt, p.Offset, index, w)
			if err != nil {
				break
			}
			msg.Data, p = body(b, int(w&lengthMask)), Place{p.Offset + len(b), index + 1, le.Uint32(b[12:])}
		}
		msg.Index, msg.Epoch, msg.UnixMilli = index, r.Epoch, r.BaseMillis+int64(p.Millis)
	}
	r.Next, r.Batch, *at = r.Next+uint64(n), batch, p
	return n
}
