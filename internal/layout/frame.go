package layout

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/packed"
)

// A frame starts on a 4-byte boundary:
//
//	0      4          8       12     20
//	| word | checksum | index | time | body … | zeros up to a multiple of 4 |
//
// The word is kind<<28 | the body's length. It is stored last, or at least its top byte is, so kind 0 means that nothing is there yet.
// The checksum covers all after it, and its seed covers the word, the offset and the segment's salt.
const (
	FrameHeaderSize = 20
	// EndFrameSize is the size of an end frame, header included, in both versions.
	EndFrameSize = endHeaderAt + HeaderSize

	kindShift   = 28
	lengthMask  = 1<<kindShift - 1
	summedFrom  = 8
	messageWord = uint32(KindMessage) << kindShift
	gapBodySize = 8
	// These are offsets in an end frame. Its body starts with one byte that says whether a segment follows.
	endDateAt   = 24
	endHeaderAt = 32
)

// Kind says what a frame's body is.
type Kind uint8

const (
	KindMessage    Kind = 1 + iota // one message
	KindBatch                      // a count, then that many length-prefixed messages
	KindGap                        // how many indexes a repair gave up
	KindEnd                        // a Link, then a copy of the header
	KindCheckpoint                 // a batch, then changes to checkpoints
	KindOrigins                    // the earlier epochs that the segment starts with
)

func (k Kind) String() string {
	if k < KindMessage || k > KindOrigins {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return [...]string{"message", "batch", "gap", "end", "checkpoint", "origins"}[k-1]
}

// Why there is no frame at a place.
var (
	ErrBlank    = errors.New("a frame is missing")
	ErrLength   = errors.New("a frame's length runs past the end of the segment")
	ErrChecksum = errors.New("a frame fails its checksum")
	ErrIndex    = errors.New("a frame has the wrong index")
	ErrBody     = errors.New("a frame's body does not fit its kind")
)

// FrameSize returns the size of a new frame with a body of n bytes.
func FrameSize(n int) int { return FrameHeaderSize + padded(n) }

func padded(n int) int { return (n + 3) &^ 3 }

// frameHeaderSize returns the size of a frame's header in this segment.
func (h *Header) frameHeaderSize() int {
	if h.V1 {
		return v1FrameHeaderSize
	}
	return FrameHeaderSize
}

// StoredFrameSize returns the size of a frame of this segment with a body of n bytes.
func (h *Header) StoredFrameSize(n int) int { return h.frameHeaderSize() + padded(n) }

// frameTime returns the time in a frame of this segment.
func (h *Header) frameTime(frame []byte) int64 {
	if h.V1 {
		return h.v1Time(le.Uint32(frame[12:]))
	}
	return int64(le.Uint64(frame[12:]))
}

// knows reports whether the segment's version has that kind of frame.
func (h *Header) knows(k Kind) bool {
	return k >= KindMessage && (k <= KindEnd || k <= KindOrigins && !h.V1)
}

// Frame is a verified frame. Its slices point into the segment.
//
// A checkpoint frame that holds messages is given as KindBatch with Changes, so that readers of messages need not know of it.
// KindCheckpoint is left for one that holds none. That, KindOrigins and KindEnd take no index.
type Frame struct {
	Place    // where it starts, with its own time
	Kind     Kind
	Size     int    // from its word to the end of its padding
	Count    uint64 // how many indexes it takes
	Checksum uint32
	Body     []byte
	Changes  []byte // to checkpoints, for EachChange; nil if the frame has none
	Link     Link   // of an end frame
}

// After returns the place behind f.
func (f *Frame) After() Place { return Place{f.Offset + f.Size, f.Index + f.Count, f.Time} }

// Word returns the word of the frame at offset. It orders later reads behind it.
func Word(mem []byte, offset int) uint32 { return loadAcquire(word(mem, offset)) }

func word(mem []byte, offset int) *uint32 {
	return (*uint32)(unsafe.Pointer(&mem[offset : offset+4][0]))
}

func seed(salt uint64, offset int, word uint32) uint32 { return uint32(salt) ^ uint32(offset) ^ word }

// Read verifies the frame at p in the segment mem, whose header is h, and makes f describe it. After an error f means nothing.
// It fills f in place because copying a Frame costs more than checking a short one.
func (f *Frame) Read(h *Header, mem []byte, p Place) error {
	if p.Offset+h.frameHeaderSize() > len(mem) {
		return ErrLength
	}
	w := Word(mem, p.Offset)
	b, err := h.verify(mem, p.Offset, p.Index, w)
	if err != nil {
		return err
	}
	n := int(w & lengthMask)
	f.Offset, f.Index, f.Time, f.Size, f.Count = p.Offset, p.Index, h.frameTime(b), len(b), 0
	f.Kind, f.Checksum, f.Body, f.Changes, f.Link = Kind(w>>kindShift), le.Uint32(b[4:]), h.body(b, n), nil, Link{}
	switch {
	case f.Kind == KindMessage:
		f.Count = 1
	case !h.knows(f.Kind):
		return fmt.Errorf("%w: a frame of kind %d", core.ErrUnsupported, f.Kind)
	case f.Kind == KindBatch && n >= countSize:
		f.Count = uint64(le.Uint32(f.Body))
	case f.Kind == KindCheckpoint:
		var ok bool
		if f.Body, f.Changes, ok = splitChanges(f.Body); !ok {
			return ErrBody
		}
		if f.Count = uint64(le.Uint32(f.Body)); f.Count == 0 && len(f.Body) == countSize {
			return nil
		}
		f.Kind = KindBatch
	case f.Kind == KindGap && n == gapBodySize:
		f.Count = le.Uint64(f.Body)
	case f.Kind == KindEnd && n == EndFrameSize-h.frameHeaderSize():
		f.Link = Link{f.Body[0] == 1, int64(le.Uint64(b[endDateAt:]))}
		return nil
	case f.Kind == KindOrigins && n%originSize == 0:
		return nil
	}
	if f.Index+f.Count <= f.Index {
		return ErrBody
	}
	return nil
}

// verify returns the bytes of the frame at offset, whose word is w, if it is sound and has that index.
func (h *Header) verify(mem []byte, offset int, index uint64, w uint32) ([]byte, error) {
	size := h.StoredFrameSize(int(w & lengthMask))
	if !Published(w) {
		return nil, ErrBlank
	} else if size > len(mem)-offset {
		return nil, ErrLength
	}
	b := mem[offset:][:size]
	if le.Uint32(b[8:]) != uint32(index) { // first, because it spares a long checksum of rubbish
		return nil, ErrIndex
	} else if !h.Compressed && le.Uint32(b[4:]) != sum(seed(h.Salt, offset, w), b[summedFrom:]) { // a compressed block has its own
		return nil, ErrChecksum
	}
	return b, nil
}

func (h *Header) body(frame []byte, n int) []byte { return frame[h.frameHeaderSize():][:n:n] }

// Resync returns the place of the first sound frame in mem after the bad place p, or false.
func (h *Header) Resync(mem []byte, p Place) (Place, bool) {
	var f Frame
	headerSize := h.frameHeaderSize()
	for offset := p.Offset + 4; offset+headerSize <= len(mem); offset += 4 {
		w := le.Uint32(mem[offset:])
		kind, after := Kind(w>>kindShift), offset+headerSize+padded(int(w&lengthMask))
		if !h.knows(kind) || after > len(mem) {
			continue
		}
		// Checksumming each look-alike would take quadratic time, so a frame must be likely first: the
		// skipped bytes have room for the skipped indexes or, if they held a gap, the next frame carries on.
		index := le.Uint32(mem[offset+8:])
		skipped := index - uint32(p.Index)
		likely := int(skipped) <= (offset-p.Offset)/packed.PrefixSize || kind == KindEnd && after-offset == EndFrameSize
		if !likely && after+headerSize <= len(mem) {
			count := uint32(1)
			if kind != KindMessage {
				count = le.Uint32(mem[offset+headerSize:])
			}
			likely = le.Uint32(mem[after+8:]) == index+count
		}
		if at := (Place{Offset: offset, Index: p.Index + uint64(skipped)}); likely && f.Read(h, mem, at) == nil {
			return f.Place, true
		}
	}
	return Place{}, false
}

// Gap returns a frame that gives up count indexes.
func Gap(count uint64) Frame {
	return Frame{Kind: KindGap, Count: count, Body: le.AppendUint64(nil, count)}
}

// A Link is what an end frame says of the next segment. The zero Link ends an epoch, and promises none.
type Link struct {
	Follows bool
	Date    int64 // the date in its name
}
