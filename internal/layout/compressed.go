package layout

import (
	"errors"
	"hash/crc32"
	"slices"
	"sort"
)

// A compressed segment holds the frames of a finished segment in blocks, which are compressed one by one:
//
//	| head | table | block | … | block | table again | header again |
//
// The head is that of any segment, with a sealed mark. Offsets in places and in the mark are still those at which the
// frames would lie in a plain segment of version 2. The table takes the place of the index, and is kept twice so that
// damage to it costs nothing:
//
//	0       4
//	| count | count entries … | end offset | count | checksum |
//
//	an entry:  0        4       12     20            24           28         32
//	           | offset | index | time | stored size | times size | checksum |
const (
	blockEntrySize = 32
	tableOverhead  = 16

	// BlockSize is the size of frames at which a block ends. A larger frame is a block of its own.
	BlockSize = 256 << 10
	// MaxBlockSize is the most bytes of frames that a block may claim: the largest frame.
	MaxBlockSize = FrameHeaderSize + lengthMask + 1
	// maxExpansion is the most that zstd can make of one byte.
	maxExpansion = 32 << 10
)

// ErrTable says that a copy of a compressed segment's table is not sound.
var ErrTable = errors.New("the table of the compressed blocks is damaged")

// Block describes one block of a compressed segment.
type Block struct {
	Place          // of its first frame
	Size       int // of its frames
	FileOffset int // where its compressed bytes lie
	StoredSize int // how many those are

	timesSize int // of the encoded times that follow the frames when it is decompressed
	checksum  uint32
}

// End returns the offset behind the block's last frame.
func (b *Block) End() int { return b.Offset + b.Size }

// Table lists the blocks of a compressed segment in order. The last one holds only the end frame.
type Table []Block

// TableSize returns the size of one copy of a table of count blocks.
func TableSize(count int) int { return tableOverhead + count*blockEntrySize }

// FileSize returns the size of the whole file.
func (t Table) FileSize() int {
	last := &t[len(t)-1]
	return last.FileOffset + last.StoredSize + TableSize(len(t)) + HeaderSize
}

// Find returns the number of the first block that ends after offset, or len(t).
func (t Table) Find(offset int) int {
	return sort.Search(len(t), func(i int) bool { return t[i].End() > offset })
}

// Compress returns the header and the mark for a compressed copy of the segment, whose sealed mark is m.
// The copy's frames take size bytes before the end frame, which is more than the segment's own do in version 1.
func (h Header) Compress(m Mark, size int) (Header, Mark) {
	if h = h.Upgraded(); FramesStart(h.Capacity)+size > Room(h.Capacity) {
		h.Capacity = CapacityFor(size)
	}
	h.Compressed = true
	m.Offset = FramesStart(h.Capacity) + size
	return h, m
}

// EncodeTable returns what a compressed segment has before its blocks, and behind them.
func (h *Header) EncodeTable(t Table, m Mark) (front, back []byte) {
	b := le.AppendUint32(nil, uint32(len(t)))
	for _, block := range t {
		b = le.AppendUint64(le.AppendUint64(le.AppendUint32(b, uint32(block.Offset)), block.Index), uint64(block.Time))
		b = le.AppendUint32(le.AppendUint32(le.AppendUint32(b, uint32(block.StoredSize)), uint32(block.timesSize)), block.checksum)
	}
	b = le.AppendUint32(le.AppendUint32(le.AppendUint32(b, uint32(m.End())), uint32(len(t))), 0)
	putSum(b, uint32(h.Salt))

	head := h.Head()
	for slot := range 2 {
		mark, offset := h.EncodeMark(m, slot)
		copy(head[offset:], mark)
	}
	return slices.Concat(head, b), slices.Concat(b, head[:HeaderSize])
}

// ReadTable reads the first or the second copy of the table from a file of the given size, through read.
func (h *Header) ReadTable(second bool, fileSize int, read func(offset, n int) ([]byte, error)) (Table, error) {
	countAt := HeadSize
	if second {
		countAt = max(fileSize-HeaderSize-8, 0)
	}
	b, err := read(countAt, 4)
	if err != nil {
		return nil, err
	}
	if len(b) < 4 || TableSize(int(le.Uint32(b))) > fileSize-HeadSize {
		return nil, ErrTable
	}
	size, offset := TableSize(int(le.Uint32(b))), HeadSize
	if second {
		offset = fileSize - HeaderSize - size
	}
	if b, err = read(offset, size); err != nil {
		return nil, err
	}
	if len(b) < size || !hasSum(b, uint32(h.Salt)) {
		return nil, ErrTable
	}
	return h.parseTable(b)
}

// parseTable decodes a table with a sound checksum, and refuses one that no writer could have made.
func (h *Header) parseTable(b []byte) (Table, error) {
	t := make(Table, (len(b)-tableOverhead)/blockEntrySize)
	before, fileOffset := h.Start(), HeadSize+len(b)
	for i := range t {
		e := b[4+i*blockEntrySize:]
		block := Block{
			Place:      Place{Offset: int(le.Uint32(e)), Index: le.Uint64(e[4:]), Time: int64(le.Uint64(e[12:]))},
			FileOffset: fileOffset, StoredSize: int(le.Uint32(e[20:])), timesSize: int(le.Uint32(e[24:])), checksum: le.Uint32(e[28:]),
		}
		block.Size = int(le.Uint32(e[blockEntrySize:])) - block.Offset // the next entry's offset, or the end offset
		if !h.holds(block.Place) || block.Index < before.Index || i == 0 && (block.Offset != before.Offset || block.Index != before.Index) ||
			block.Size < FrameHeaderSize || block.Size > min(MaxBlockSize, block.StoredSize*maxExpansion) ||
			block.timesSize > block.Size/2 || block.StoredSize > 2*block.Size+sectorSize {
			return nil, ErrTable
		}
		t[i], before, fileOffset = block, block.Place, fileOffset+block.StoredSize
	}
	if len(t) == 0 {
		return nil, ErrTable
	}
	return t, nil
}

// blockSum is the checksum of a block's compressed bytes. Its seed keeps it from holding in another place or file.
func (h *Header) blockSum(b *Block, stored []byte) uint32 {
	return crc32.Update(seed(h.Salt, b.Offset, 0), castagnoli, stored)
}
