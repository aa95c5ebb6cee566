package chronicle

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/chronq/chronq/queue"
)

const (
	// A scan goes on to an indexed message, so that the index confirms the lengths on the way,
	// and takes at least fewestScanned messages. It stops at mostScanned where the index is sparse.
	fewestScanned = 64
	mostScanned   = 1024
)

// extent is where a message lies in its file.
type extent struct{ start, end int }

// scan appends the next few messages from at to found, which is empty, and moves at past them.
// It finds none where the file has no more for now. Messages come without an error, and an error without messages.
func (f *cycleFile) scan(at *place, found []extent) (_ []extent, err error) {
	next := *at
	err = f.guard(at.offset, func() (err error) {
		found, next, err = f.walk(*at, found)
		return err
	})
	if len(found) > 0 { // an error comes up again at the next scan
		*at = next
		return found, nil
	}
	if damage, ok := errors.AsType[*queue.DamageError](err); ok {
		damage.First = f.first + at.sequence
		damage.Next = damage.First + 1
		_ = f.guard(0, func() error {
			if sequence := (at.sequence/f.indexSpacing + 1) * f.indexSpacing; f.indexed(sequence) != 0 {
				damage.Next = f.first + sequence
			}
			return nil
		})
	}
	return found, err
}

// walk follows the lengths of the records. One wrong length turns all that follows into rubbish, and shows only
// later. So when the records do not add up, walk drops every message since the last one that the index confirmed.
func (f *cycleFile) walk(at place, found []extent) ([]extent, place, error) {
	written := f.lastWritten() // read first, so that every record up to it is complete
	confirmed, confirmedCount := at, 0
	for {
		if found, at = f.walkQuickly(at, written, found); len(found) == mostScanned {
			break
		}
		w, end := uint32(0), at.offset+wordSize
		if end <= f.size {
			w = f.word(at.offset)
		}
		if w&wordIncomplete == 0 {
			end += int(w & lengthMask)
		}
		if end > f.size {
			grown, err := f.grow()
			if grown {
				continue
			}
			// A file that was cut has lost its end, but the lengths before the cut are right.
			if err == nil && (w != 0 || f.isWritten(at.offset, written)) {
				if written < f.size && written != at.offset {
					return found[:confirmedCount], confirmed, f.damage(at.offset, "a record of %d bytes runs past the end of the file", w&lengthMask)
				}
				err = f.damage(at.offset, "the file was cut short, to %d bytes", f.size)
			}
			return found, at, err
		}
		if w == 0 || w&wordIncomplete != 0 {
			if f.isWritten(at.offset, written) {
				return found[:confirmedCount], confirmed, f.damage(at.offset, "a record is missing, or a length before it is wrong: the last is at offset %d", written)
			}
			break
		}
		if at.offset < written && written < end {
			return found[:confirmedCount], confirmed, f.damage(at.offset, "a record of %d bytes overlaps the last one, at offset %d", w&lengthMask, written)
		}
		if w&wordMetadata == 0 {
			if at.sequence&(f.indexSpacing-1) == 0 && len(found) > 0 {
				if offset := f.indexed(at.sequence); offset != 0 && offset != at.offset {
					return found[:confirmedCount], confirmed, f.damage(at.offset, "the lengths lead to a message here, but the file's index has it at offset %d", offset)
				}
				if confirmed, confirmedCount = at, len(found); len(found) >= fewestScanned {
					break
				}
			}
			found = append(found, extent{at.offset + wordSize, end})
			at.sequence++
		}
		at.offset = (end + f.padding) &^ f.padding
	}
	return found, at, nil
}

// walkQuickly is walk for the usual records: messages that are not indexed, and end before the write position.
func (f *cycleFile) walkQuickly(at place, written int, found []extent) ([]extent, place) {
	found = slices.Grow(found, mostScanned-len(found))
	room := found[len(found):][:min(uint64(mostScanned-len(found)), -at.sequence&(f.indexSpacing-1))]
	n, offset, _ := followLengths(f.Mem[:min(max(written, 0), f.size)], at.offset, f.padding, room)
	return found[:len(found)+n], place{offset, at.sequence + uint64(n)}
}

// followLengths fills room with the messages from offset on, and returns their number and the offset behind them.
// Each length leads to the next, so the processor would wait for one cache miss after the other. The loop therefore
// also loads a byte further on. It returns their sum, and is not inlined, only so that the compiler keeps those loads.
//
//go:noinline
func followLengths(mem []byte, offset, padding int, room []extent) (n, next int, sum uint) {
	const lookAhead = 4 << 10
	for ; n < len(room) && offset >= 0 && offset < len(mem)-lookAhead; n++ {
		ahead := (*[lookAhead]byte)(mem[offset:])
		w := le.Uint32(ahead[:])
		sum += uint(ahead[lookAhead-1])
		start := offset + wordSize
		// A word with a flag is above lengthMask, and zero wraps around to be so too.
		if w-1 >= lengthMask || start+int(w) > len(mem) {
			break
		}
		room[n] = extent{start, start + int(w)}
		offset = (start + padding + int(w)) &^ padding
	}
	return n, offset, sum
}

// lastWritten returns the write position, and orders later reads behind it.
func (f *cycleFile) lastWritten() int {
	if p := unsafe.Pointer(&f.writePosition[0]); uintptr(p)%8 == 0 {
		return int(atomic.LoadInt64((*int64)(p)))
	}
	return int(le.Uint64(f.writePosition)) // Java always aligns it, so nobody is writing this file
}

// isWritten reports whether the write position promises a record at offset.
// In some of the older files it names the place behind the last message, not the message itself.
func (f *cycleFile) isWritten(offset, written int) bool {
	return offset < written || offset == written && f.padding != 0
}

// errOutgrown says that a file has become longer than its mapping, and must be opened again.
var errOutgrown = errors.New("the file has outgrown its mapping")

// grow looks at the file's size again, and reports whether it is larger.
func (f *cycleFile) grow() (bool, error) {
	st, err := f.Stat()
	if err != nil || st.Size <= f.size {
		return false, err
	}
	if st.Size > len(f.Mem) {
		return false, errOutgrown
	}
	f.size = st.Size
	return true, nil
}

// seek returns the messages of the scan that holds the one with that number, from that one on, and the place behind them.
// If the file does not have it, seek returns no messages, and the place where the file ends for now.
func (f *cycleFile) seek(sequence uint64, scratch []extent) (found []extent, at place, err error) {
	if at, err = f.seekNear(sequence); err != nil {
		return nil, at, err
	}
	for {
		first := at.sequence
		if found, err = f.scan(&at, scratch[:0]); len(found) == 0 {
			return nil, at, err
		}
		if at.sequence > sequence {
			return found[sequence-first:], at, nil
		}
		scratch = found
	}
}

func (f *cycleFile) seekNear(sequence uint64) (at place, err error) {
	err = f.guard(0, func() error {
		at = f.nearest(sequence)
		return nil
	})
	return at, err
}

// end returns the place behind the last message.
func (f *cycleFile) end() (place, error) {
	_, at, err := f.seek(math.MaxUint64, nil)
	return at, err
}
