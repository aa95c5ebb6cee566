package layout

import (
	"bytes"

	"github.com/chronq/chronq/internal/packed"
)

// Message has the fields of tailer.Message. The assembly for Take relies on their order.
type Message struct {
	Index     uint64
	Data      []byte
	Epoch     uint64
	UnixMilli int64
	Nanos     int64
	_         int64
}

// A Run is a reader's fast path through the messages of one segment. Its methods read mapped memory, so the caller guards against faults.
type Run struct {
	Mem   []byte // the part of the segment in which frames may be taken
	Base  int    // the offset in the segment of Mem[0]; it is zero unless the segment is compressed
	Batch []byte // the messages left in the batch that ends at the reader's place
	Next  uint64 // the index to take next

	Header *Header
	Epoch  uint64

	Witness Witness // of the batch
}

// Read is Frame.Read for the frame at p.
func (r *Run) Read(p Place, f *Frame) error {
	p.Offset -= r.Base
	err := f.Read(r.Header, r.Mem, p)
	f.Offset += r.Base
	return err
}

// KindAt returns the kind that the word at offset claims, or zero if the word is blank or outside the run.
func (r *Run) KindAt(offset int) Kind {
	if offset -= r.Base; offset < 0 || offset+FrameHeaderSize > len(r.Mem) {
		return 0
	}
	return Kind(Word(r.Mem, offset) >> kindShift)
}

// Limit makes the run end at the given offset in the segment, if it reaches further.
func (r *Run) Limit(offset int) { r.Mem = r.Mem[:min(max(offset-r.Base, 0), len(r.Mem))] }

// A Witness tells whether verified bytes have since been cut from their file. A cut leaves zeros up
// to the end of its page and faults after that, so it is enough to watch the last byte that is not zero.
type Witness []byte

// Watch returns the witness of b, which is not all zeros.
func Watch(b []byte) Witness { return b[max(len(bytes.TrimRight(b, "\x00"))-1, 0):] }

// Intact reports false, or faults, if the bytes were cut.
func (w Witness) Intact() bool { return len(w) == 0 || w[0] != 0 && (len(w) == 1 || w[len(w)-1] == 0) }

// Open makes the verified body of a batch the one to take from, less its first skip messages.
// If it does not hold those, Batch is empty but not nil. So it is after a fault.
func (r *Run) Open(body []byte, skip uint64) {
	r.Batch, r.Witness = []byte{}, nil
	r.Witness = Watch(body)
	r.Batch = r.Skip(Messages(body), skip)
}

// Skip returns a part of the batch without its first n messages, or nothing if it does not hold them.
func (r *Run) Skip(batch []byte, n uint64) []byte {
	if rest, ok := packed.Skip(batch, int(n)); ok && r.Witness.Intact() {
		return rest
	}
	return []byte{}
}

// Take fills msgs, which is not empty, from the batch or, moving at, from the sound message frames there, and
// returns how many it took. It may stop early, and takes none only where Frame.Read has to look.
func (r *Run) Take(at *Place, msgs []Message) int {
	if r.Next < at.Index && !r.Witness.Intact() {
		return 0
	}
	if r.Header.Compressed && r.Next == at.Index {
		return r.takeFromBlock(at, msgs)
	}
	if n := takeTuned(r, at, msgs); n > 0 {
		return n
	}
	return r.takePortable(at, msgs)
}

// takeBytes bounds what takePortable verifies ahead, so that it is still in cache when the caller gets to it.
const takeBytes = 16 << 10

// takePortable changes r and at only at the end, so a fault leaves them as they were.
func (r *Run) takePortable(at *Place, msgs []Message) int {
	n, p, batch := 0, *at, r.Batch
	for inBatch := r.Next < p.Index; n < len(msgs) && p.Offset-at.Offset < takeBytes; n++ {
		msg, index := &msgs[n], r.Next+uint64(n)
		if inBatch {
			data, rest, ok := packed.Cut(batch)
			if !ok || index == p.Index {
				break
			}
			msg.Data, batch = data, rest
		} else {
			if r.KindAt(p.Offset) != KindMessage {
				break
			}
			w := Word(r.Mem, p.Offset-r.Base)
			b, err := r.Header.verify(r.Mem, p.Offset-r.Base, index, w)
			if err != nil {
				break
			}
			msg.Data, p = r.Header.body(b, int(w&lengthMask)), Place{p.Offset + len(b), index + 1, r.Header.frameTime(b)}
		}
		msg.Index, msg.Epoch = index, r.Epoch
		msg.UnixMilli, msg.Nanos = SplitTime(p.Time)
	}
	r.Next, r.Batch, *at = r.Next+uint64(n), batch, p
	return n
}
