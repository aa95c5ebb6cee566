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

func (r *Run) takePortable(at *Place, msg *Message) bool {
	if r.Next < at.Index {
		data, rest, ok := CutPrefixed(r.Batch)
		if !ok {
			return false
		}
		msg.Data, r.Batch = data, rest
	} else {
		if at.Offset+FrameHeaderSize > len(r.Mem) {
			return false
		}
		w := Word(r.Mem, at.Offset)
		if Kind(w>>kindShift) != KindMessage {
			return false
		}
		b, err := verify(r.Mem, r.Salt, at.Offset, r.Next, w)
		if err != nil {
			return false
		}
		msg.Data = Body(b, 0, int(w&lengthMask))
		at.Offset, at.Index, at.Millis = at.Offset+len(b), r.Next+1, le.Uint32(b[12:])
	}
	msg.Index, msg.Epoch, msg.UnixMilli = r.Next, r.Epoch, r.BaseMillis+int64(at.Millis)
	r.Next++
	return true
}
