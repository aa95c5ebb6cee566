// Package layout knows where every byte of a queue lies, and nothing else does. It does no I/O.
// docs/format.md draws the same layout. All numbers are little-endian.
//
// A segment:
//
//	0        512      1024     1536          2048      FramesStart
//	| header | mark A | mark B | header copy | index … | frames … | end frame |
package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/chronq/chronq/internal/core"
)

// Version is the format version that this package reads and writes.
const Version = 1

const (
	// HeaderSize is the size of a segment's header.
	HeaderSize = 88
	// HeadSize covers the header, the marks and the header's copy.
	HeadSize = 4 * sectorSize
	// MinCapacity and MaxCapacity bound the size of a segment.
	MinCapacity = 4 << 10
	MaxCapacity = 2<<30 - Stride

	sectorSize = 512 // what a disk writes whole or not at all
	copyOffset = 3 * sectorSize
	markSize   = 24
	magic      = "CHRONQ\r\n"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Header describes a segment. It never changes.
type Header struct {
	Queue      core.ID
	Number     uint64
	Epoch      uint64
	EpochFirst uint64 // the index at which the epoch began
	First      uint64 // the index at which the segment begins
	BaseMillis int64  // Unix time that the times of its frames count from
	Salt       uint64
	Capacity   int // the file never grows past this
}

func (h *Header) put(b []byte) {
	copy(b, magic)
	le.PutUint32(b[8:], Version)
	le.PutUint32(b[12:], 0) // feature flags
	copy(b[16:], h.Queue[:])
	le.PutUint64(b[32:], h.Number)
	le.PutUint64(b[40:], h.Epoch)
	le.PutUint64(b[48:], h.EpochFirst)
	le.PutUint64(b[56:], h.First)
	le.PutUint64(b[64:], uint64(h.BaseMillis))
	le.PutUint64(b[72:], h.Salt)
	le.PutUint32(b[80:], uint32(h.Capacity))
	putSum(b[:HeaderSize], 0)
}

// Head returns the first HeadSize bytes of a new segment, which has no mark yet.
func (h *Header) Head() []byte {
	b := make([]byte, HeadSize)
	h.put(b)
	h.put(b[copyOffset:])
	return b
}

// ParseHeader reads the header at the start of b.
// Its error is core.ErrUnsupported for a sound header of a later format; any other means damage.
func ParseHeader(b []byte) (Header, error) {
	switch {
	case len(b) < HeaderSize:
		return Header{}, errors.New("the file is too short for a segment header")
	case string(b[:len(magic)]) != magic:
		return Header{}, errors.New("no segment header")
	case !hasSum(b[:HeaderSize], 0):
		return Header{}, errors.New("the segment header fails its checksum")
	case le.Uint32(b[8:]) != Version:
		return Header{}, fmt.Errorf("%w: version %d, and this build of chronq reads version %d", core.ErrUnsupported, le.Uint32(b[8:]), Version)
	case le.Uint32(b[12:]) != 0:
		return Header{}, fmt.Errorf("%w: feature flags %#x are unknown to this build of chronq", core.ErrUnsupported, le.Uint32(b[12:]))
	}
	h := Header{
		Queue:      core.ID(b[16:32]),
		Number:     le.Uint64(b[32:]),
		Epoch:      le.Uint64(b[40:]),
		EpochFirst: le.Uint64(b[48:]),
		First:      le.Uint64(b[56:]),
		BaseMillis: int64(le.Uint64(b[64:])),
		Salt:       le.Uint64(b[72:]),
		Capacity:   int(le.Uint32(b[80:])),
	}
	if h.Capacity < MinCapacity || h.Capacity > MaxCapacity || h.EpochFirst > h.First {
		return Header{}, errors.New("the segment header holds impossible values")
	}
	return h, nil
}

// HeaderCopies returns where a file of the given size may hold copies of its header: in its head, and in its end frame.
func HeaderCopies(size int) [2]int { return [2]int{copyOffset, max(size-HeaderSize, 0)} }

// Start returns the place before the first frame.
func (h *Header) Start() Place { return Place{Offset: FramesStart(h.Capacity), Index: h.First} }

// A Place is a boundary between two frames.
type Place struct {
	Offset int    // where the next frame starts
	Index  uint64 // the next frame's first index
	Millis uint32 // no earlier frame's time is above it, and no later one's below
}

func (h *Header) holds(p Place) bool {
	return p.Offset >= FramesStart(h.Capacity) && p.Offset <= Room(h.Capacity) && p.Offset%4 == 0 && p.Index >= h.First
}
