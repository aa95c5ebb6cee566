// Package layout knows where every byte of a queue lies, and nothing else does. It does no I/O: its functions
// encode into and decode from byte slices, which are usually a mapped file. docs/format.md draws the same layout.
// All numbers are little-endian, and all times are Unix nanoseconds.
//
// A segment starts with a header that never changes, two durable marks and an index. Frames follow, one for each append:
//
//	0        512      1024     1536          2048      FramesStart
//	| header | mark A | mark B | header copy | index … | frames … | end frame |
//
// New segments have format version 2. The differences of version 1 are in v1.go.
package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/chronq/chronq/internal/core"
)

// Version is the format version of new segments.
const Version = 2

const (
	// HeaderSize is the size of a segment's header.
	HeaderSize = 88
	// HeadSize covers the header, the marks and the header's copy.
	HeadSize = 4 * sectorSize
	// MinCapacity and MaxCapacity bound the size of a segment.
	MinCapacity = 4 << 10
	MaxCapacity = 2<<30 - Stride
	// MaxSetbacks is the most that Header.Setbacks can hold.
	MaxSetbacks = 1<<24 - 1

	sectorSize     = 512 // what a disk writes whole or not at all
	copyOffset     = 3 * sectorSize
	magic          = "CHRONQ\r\n"
	flagCompressed = 1
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Header describes a segment. It never changes.
type Header struct {
	Queue      core.ID
	Number     uint64
	Epoch      uint64 // of the appender that began the file
	EpochFirst uint64 // the index at which that epoch began. It is above First if the segment starts with earlier epochs
	First      uint64 // the index at which the segment begins
	BaseTime   int64  // no frame of the segment is earlier
	Salt       uint64 // random, so that a frame's checksum holds in no other file
	Capacity   int    // the file never grows past this

	// Setbacks counts how often the queue's times have gone back, which they do only where a segment starts.
	// Among segments with the same count, times never decrease.
	Setbacks   uint32
	Compressed bool
	V1         bool // the segment has format version 1

	v1BaseMillis int64 // as stored, since BaseTime cannot hold every value
}

func (h *Header) put(b []byte) {
	version, flags, base := uint32(Version), h.Setbacks<<8, h.BaseTime
	if h.V1 {
		version, base = 1, h.v1BaseMillis
	}
	if h.Compressed {
		flags |= flagCompressed
	}
	copy(b, magic)
	le.PutUint32(b[8:], version)
	le.PutUint32(b[12:], flags)
	copy(b[16:], h.Queue[:])
	le.PutUint64(b[32:], h.Number)
	le.PutUint64(b[40:], h.Epoch)
	le.PutUint64(b[48:], h.EpochFirst)
	le.PutUint64(b[56:], h.First)
	le.PutUint64(b[64:], uint64(base))
	le.PutUint64(b[72:], h.Salt)
	le.PutUint32(b[80:], uint32(h.Capacity))
	putSum(b[:HeaderSize], 0)
}

// PutHead writes the header and its copy into the first HeadSize bytes of a segment.
func (h *Header) PutHead(head []byte) {
	h.put(head)
	h.put(head[copyOffset:])
}

// Head returns the first HeadSize bytes of a new segment, which has no mark yet.
func (h *Header) Head() []byte {
	b := make([]byte, HeadSize)
	h.PutHead(b)
	return b
}

// Upgraded returns the header for a plain copy of the segment in the present format.
func (h Header) Upgraded() Header {
	h.V1, h.v1BaseMillis, h.Compressed = false, 0, false
	return h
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
	}
	version, flags := le.Uint32(b[8:]), le.Uint32(b[12:])
	switch {
	case version != 1 && version != Version:
		return Header{}, fmt.Errorf("%w: version %d, and this build of chronq reads up to version %d", core.ErrUnsupported, version, Version)
	case version == 1 && flags != 0, byte(flags)&^flagCompressed != 0:
		return Header{}, fmt.Errorf("%w: feature flags %#x are unknown to this build of chronq", core.ErrUnsupported, flags)
	}
	h := Header{
		Queue:      core.ID(b[16:32]),
		Number:     le.Uint64(b[32:]),
		Epoch:      le.Uint64(b[40:]),
		EpochFirst: le.Uint64(b[48:]),
		First:      le.Uint64(b[56:]),
		BaseTime:   int64(le.Uint64(b[64:])),
		Salt:       le.Uint64(b[72:]),
		Capacity:   int(le.Uint32(b[80:])),
		Setbacks:   flags >> 8,
		Compressed: flags&flagCompressed != 0,
		V1:         version == 1,
	}
	if h.V1 {
		h.v1BaseMillis = h.BaseTime
		h.BaseTime = h.v1Time(0)
	}
	if h.Capacity < MinCapacity || h.Capacity > MaxCapacity || h.V1 && h.EpochFirst > h.First {
		return Header{}, errors.New("the segment header holds impossible values")
	}
	return h, nil
}

// HeaderCopies returns where a file of the given size may hold copies of its header: in its head, and in its end frame.
func HeaderCopies(size int) [2]int { return [2]int{copyOffset, max(size-HeaderSize, 0)} }

// Start returns the place before the first frame.
func (h *Header) Start() Place {
	return Place{Offset: FramesStart(h.Capacity), Index: h.First, Time: h.BaseTime}
}

// A Place is a boundary between two frames.
type Place struct {
	Offset int    // where the next frame starts
	Index  uint64 // the next frame's first index
	Time   int64  // no earlier frame of the segment has a later time, and no later frame an earlier one
}

// holds reports whether a frame of the segment could start at p.
func (h *Header) holds(p Place) bool {
	return p.Offset >= FramesStart(h.Capacity) && p.Offset <= Room(h.Capacity) && p.Offset%4 == 0 && p.Index >= h.First
}
