package layout

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/chronq/chronq/internal/core"
)

// A frame starts on a 4-byte boundary:
//
//	0      4          8       12     16
//	| word | checksum | index | time | body … | zeros up to a multiple of 4 |
//
// The word is kind<<28 | the body's length. It is stored last, so zero means that nothing is there yet.
// The checksum covers all after it, and its seed covers the word, the offset and the segment's salt.
const (
	FrameHeaderSize = 16
	// PrefixSize is the size of a batch's count, and of the length before each of its messages.
	PrefixSize = 4
	// EndFrameSize and GapFrameSize are the sizes of those frames, headers included.
	EndFrameSize = FrameHeaderSize + 16 + HeaderSize
	GapFrameSize = FrameHeaderSize + 8

	kindShift   = 28
	lengthMask  = 1<<kindShift - 1
	summedFrom  = 8
	messageWord = uint32(KindMessage) << kindShift
)

// Kind says what a frame's body is.
type Kind uint8

const (
	KindMessage Kind = 1 + iota // one message
	KindBatch                   // a count, then that many length-prefixed messages
	KindGap                     // how many indexes a repair gave up
	KindEnd                     // a Link, then a copy of the header
)

func (k Kind) String() string {
	if k < KindMessage || k > KindEnd {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return [...]string{"message", "batch", "gap", "end"}[k-1]
}

// Why there is no frame at a place.
var (
	ErrBlank    = errors.New("a frame is missing")
	ErrLength   = errors.New("a frame's length runs past the end of the segment")
	ErrChecksum = errors.New("a frame fails its checksum")
	ErrIndex    = errors.New("a frame has the wrong index")
	ErrBody     = errors.New("a frame's body does not fit its kind")
)

// FrameSize returns the size of a frame with a body of n bytes.
func FrameSize(n int) int { return FrameHeaderSize + (n+3)&^3 }

// Frame is a verified frame. Body points into the segment.
type Frame struct {
	Place    // where it starts, with its own time
	Kind     Kind
	Count    uint64 // how many indexes it takes
	Checksum uint32
	Body     []byte
	Link     Link // of an end frame
}

// After returns the place behind f.
func (f *Frame) After() Place {
	return Place{f.Offset + FrameSize(len(f.Body)), f.Index + f.Count, f.Millis}
}

// Word returns the word of the frame at offset. It orders later reads behind it.
func Word(mem []byte, offset int) uint32 { return loadAcquire(word(mem, offset)) }

func word(mem []byte, offset int) *uint32 {
	return (*uint32)(unsafe.Pointer(&mem[offset : offset+4][0]))
}

func seed(salt uint64, offset int, word uint32) uint32 { return uint32(salt) ^ uint32(offset) ^ word }

// Read verifies the frame at p in the segment mem, and makes f describe it. After an error f means nothing.
// It fills f in place because copying a Frame costs more than checking a short one.
func (f *Frame) Read(mem []byte, salt uint64, p Place) error {
	if p.Offset+FrameHeaderSize > len(mem) {
		return ErrLength
	}
	w := Word(mem, p.Offset)
	b, err := verify(mem, salt, p.Offset, p.Index, w)
	if err != nil {
		return err
	}
	n := int(w & lengthMask)
	f.Offset, f.Index, f.Millis = p.Offset, p.Index, le.Uint32(b[12:])
	f.Kind, f.Checksum, f.Body, f.Link = Kind(w>>kindShift), le.Uint32(b[4:]), body(b, n), Link{}
	switch f.Count = 0; {
	case f.Kind == KindMessage:
		f.Count = 1
	case f.Kind == KindBatch && n >= PrefixSize:
		f.Count = uint64(le.Uint32(f.Body))
	case f.Kind == KindGap && n == GapFrameSize-FrameHeaderSize:
		f.Count = le.Uint64(f.Body)
	case f.Kind == KindEnd && n == EndFrameSize-FrameHeaderSize:
		f.Link = Link{f.Body[0] == 1, int64(le.Uint64(f.Body[8:]))}
		return nil
	case f.Kind < KindMessage || f.Kind > KindEnd:
		return fmt.Errorf("%w: a frame of %v", core.ErrUnsupported, f.Kind)
	}
	if f.Index+f.Count <= f.Index {
		return ErrBody
	}
	return nil
}

// verify returns the bytes of the frame at offset, whose word is w, if it is sound and has that index.
func verify(mem []byte, salt uint64, offset int, index uint64, w uint32) ([]byte, error) {
	size := FrameSize(int(w & lengthMask))
	if w == 0 {
		return nil, ErrBlank
	} else if size > len(mem)-offset {
		return nil, ErrLength
	}
	b := mem[offset:][:size]
	if le.Uint32(b[8:]) != uint32(index) { // first, for it spares a long checksum of rubbish
		return nil, ErrIndex
	} else if le.Uint32(b[4:]) != sum(seed(salt, offset, w), b[summedFrom:]) {
		return nil, ErrChecksum
	}
	return b, nil
}

// Resync returns the place of the first sound frame in mem after the bad place p, or false.
func Resync(mem []byte, salt uint64, p Place) (Place, bool) {
	var f Frame
	for offset := p.Offset + 4; offset+FrameHeaderSize <= len(mem); offset += 4 {
		w := le.Uint32(mem[offset:])
		kind, after := Kind(w>>kindShift), offset+FrameSize(int(w&lengthMask))
		if kind < KindMessage || kind > KindEnd || after > len(mem) {
			continue
		}
		// Checksumming each look-alike would take quadratic time, so a frame must be likely first: the
		// skipped bytes have room for the skipped indexes or, if they held a gap, the next frame carries on.
		index := le.Uint32(mem[offset+8:])
		skipped := index - uint32(p.Index)
		likely := int(skipped) <= (offset-p.Offset)/PrefixSize || kind == KindEnd && after-offset == EndFrameSize
		if !likely && after+FrameHeaderSize <= len(mem) {
			count := uint32(1)
			if kind != KindMessage {
				count = le.Uint32(mem[offset+FrameHeaderSize:])
			}
			likely = le.Uint32(mem[after+8:]) == index+count
		}
		if at := (Place{Offset: offset, Index: p.Index + uint64(skipped)}); likely && f.Read(mem, salt, at) == nil {
			return f.Place, true
		}
	}
	return Place{}, false
}

func body(frame []byte, n int) []byte { return frame[FrameHeaderSize:][:n:n] }

// GapBody returns the body of a frame that gives up count indexes.
func GapBody(count uint64) []byte { return le.AppendUint64(nil, count) }

// A Link is what an end frame says of the next segment. The zero Link ends an epoch, and promises none.
type Link struct {
	Follows bool
	Date    int64 // the date in its name
}
