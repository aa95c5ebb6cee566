package layout

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A block is two zstd frames. The first holds the block's frames, less what would not compress: each checksum and
// each time is zero, and each index is the difference from the frame before. The second holds the difference of each
// time from the one before, as a varint. So a block decompresses straight into frames, and only their headers need mending.

// Why a block cannot be read.
var (
	ErrBlockChecksum = errors.New("a compressed block fails its checksum")
	ErrBlock         = errors.New("a compressed block does not hold the frames it should")
)

// A BlockEncoder gathers frames and compresses them, one block after another.
type BlockEncoder struct {
	header        *Header
	zstd          *zstd.Encoder
	first, last   Place // of the frames in the present block
	frames, times []byte
}

// Reset starts on the compressed segment with header h.
func (e *BlockEncoder) Reset(h *Header) (err error) {
	if e.zstd == nil {
		// On logs, this level is a tenth smaller than the fastest, and decodes faster too.
		e.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderCRC(false),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2*BlockSize))
	}
	if cap(e.frames) > 8*BlockSize { // one huge frame must not keep its memory
		e.frames = nil
	}
	e.header, e.first, e.frames, e.times = h, h.Start(), e.frames[:0], e.times[:0]
	return err
}

// A BlockCutter decides where the blocks of one segment end. The zero value is ready to use.
type BlockCutter struct {
	room int // how many more bytes of frames end the present block
}

// StartsBlock is called with each frame in turn, and reports whether it begins a block.
// The origins and the end frame stand alone, because readers want them without the messages around them.
func (c *BlockCutter) StartsBlock(f *Frame) bool {
	size := f.CopySize()
	starts := c.room <= 0 || size > BlockSize || f.Kind == KindEnd
	if starts {
		c.room = BlockSize
	}
	if c.room -= size; f.Kind == KindOrigins {
		c.room = 0
	}
	return starts
}

// Add copies f, which may come from a segment of any version, to the end of the present block.
func (e *BlockEncoder) Add(f *Frame) {
	if len(e.frames) == 0 {
		e.first.Index, e.first.Time, e.last = f.Index, f.Time, f.Place
	}
	size, kind := f.copyBodySize(), f.Kind
	if kind == KindEnd {
		size = EndFrameSize - FrameHeaderSize
	}
	start := len(e.frames)
	e.frames = append(e.frames, make([]byte, FrameSize(size))...)
	b := e.frames[start:]
	if kind == KindEnd {
		e.header.PublishEnd(b, Place{}, f.Link)
		clear(b[:FrameHeaderSize])
	} else if copy(b[FrameHeaderSize:], f.Body); f.Changes != nil {
		kind = KindCheckpoint
		PutChanges(b[FrameHeaderSize:][:size], f.Changes)
	}
	le.PutUint32(b, uint32(kind)<<kindShift|uint32(size))
	le.PutUint32(b[8:], uint32(f.Index-e.last.Index))
	e.times = binary.AppendUvarint(e.times, uint64(f.Time-e.last.Time))
	e.last = f.Place
}

// Finish appends the present block to dst, and begins the next.
func (e *BlockEncoder) Finish(dst []byte, fileOffset int) (Block, []byte) {
	start := len(dst)
	dst = e.zstd.EncodeAll(e.times, e.zstd.EncodeAll(e.frames, dst))
	b := Block{Place: e.first, Size: len(e.frames), FileOffset: fileOffset, StoredSize: len(dst) - start, timesSize: len(e.times)}
	b.checksum = e.header.blockSum(&b, dst[start:])
	e.first.Offset, e.frames, e.times = b.End(), e.frames[:0], e.times[:0]
	return b, dst
}

// decoder serves all goroutines. It never writes past the capacity that it is given.
var decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(false))
})

// BufferSize returns the capacity that DecodeBlock needs. The slack lets zstd copy in whole words.
func (b *Block) BufferSize() int { return b.Size + b.timesSize + 64 }

// DecodeBlock checks the stored bytes of a block, and returns its frames. It uses buffer if that has BufferSize.
// The frames are those of a plain segment from b.Offset on, but their checksums are zero.
func (h *Header) DecodeBlock(b *Block, stored, buffer []byte) ([]byte, error) {
	if len(stored) != b.StoredSize || h.blockSum(b, stored) != b.checksum {
		return nil, ErrBlockChecksum
	}
	z, err := decoder()
	if err != nil {
		return nil, err
	}
	buffer = slices.Grow(buffer[:0], b.BufferSize())
	if buffer, err = z.DecodeAll(stored, buffer[:0:b.BufferSize()]); err != nil || len(buffer) != b.Size+b.timesSize {
		return nil, ErrBlock
	}
	frames, times := buffer[:b.Size:b.Size], buffer[b.Size:]
	index, time := uint32(b.Index), uint64(b.Time)
	for rest := frames; len(rest) > 0; {
		later, n := binary.Uvarint(times)
		if n <= 0 || len(rest) < FrameHeaderSize {
			return nil, ErrBlock
		}
		size := FrameSize(int(le.Uint32(rest) & lengthMask))
		if size > len(rest) {
			return nil, ErrBlock
		}
		index, time = index+le.Uint32(rest[8:]), time+later
		le.PutUint32(rest[8:], index)
		le.PutUint64(rest[12:], time)
		rest, times = rest[size:], times[n:]
	}
	return frames, nil
}

// takeFromBlock is Take for the frames of one message in a decoded block. Those have no checksums, and cannot change or fault.
func (r *Run) takeFromBlock(at *Place, msgs []Message) (n int) {
	if at.Offset < r.Base || at.Offset >= r.Base+len(r.Mem) {
		return 0
	}
	p, rest := *at, r.Mem[at.Offset-r.Base:]
	millis, nanos := SplitTime(p.Time)
	for ; n < len(msgs) && len(rest) >= FrameHeaderSize; n++ {
		w := le.Uint32(rest)
		length := int(w & lengthMask)
		size := FrameSize(length)
		if Kind(w>>kindShift) != KindMessage || size > len(rest) || le.Uint32(rest[8:]) != uint32(p.Index) {
			break
		}
		if time := int64(le.Uint64(rest[12:])); time != p.Time {
			p.Time = time
			millis, nanos = SplitTime(time)
		}
		msg := &msgs[n]
		msg.Index, msg.Data, msg.Epoch, msg.UnixMilli, msg.Nanos = p.Index, rest[FrameHeaderSize:][:length:length], r.Epoch, millis, nanos
		p.Offset, p.Index, rest = p.Offset+size, p.Index+1, rest[size:]
	}
	r.Next, *at = p.Index, p
	return n
}
