package segment

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// writeSize is how many compressed bytes are gathered for one write.
const writeSize = 1 << 20

// ErrNoGain says that a compressed copy would not be worth keeping.
var ErrNoGain = errors.New("the segment does not shrink enough")

// MayBeCompressed reports whether a segment file of that length can be a compressed one, which spares opening all the others.
// The length of a plain segment is a multiple of four, and that of a compressed one never is.
func MayBeCompressed(length int64) bool { return length%4 != 0 }

// encodeTables returns what a compressed segment has before its blocks, and behind them from the offset backAt on.
func encodeTables(h *layout.Header, t layout.Table, m layout.Mark) (front, back []byte, backAt int) {
	front, back = h.EncodeTable(t, m)
	backAt = t.FileSize() - len(back)
	if !MayBeCompressed(int64(t.FileSize())) {
		back = append([]byte{0}, back...)
	}
	return front, back, backAt
}

// A Compressor writes compressed copies of segments. It keeps its buffers, so that a process
// that compresses in the background makes little garbage. The zero value is ready to use.
type Compressor struct {
	// MaxSize, unless it is zero, is the most bytes that a copy may take. Copy gives up a larger one with ErrNoGain.
	MaxSize int

	encoder        layout.BlockEncoder
	out, blockData []byte
}

// Copy writes the frames of the sealed segment s, from a place on, to the empty file out. It syncs that, reads it back from
// the disk and compares it with s. A copy that starts later than s has no checkpoints, since the next segment restates them.
func (c *Compressor) Copy(ctx context.Context, s *Segment, from layout.Place, out *sys.File) (err error) {
	if fault := sys.Guard(func() { err = c.copy(source{ctx, s, from}, out) }); fault != nil {
		return s.Damage(from, fault.Error())
	}
	return err
}

func (c *Compressor) copy(src source, out *sys.File) error {
	// A first pass finds any damage before a byte is written, and the number of blocks, whose table lies before them.
	var cutter layout.BlockCutter
	blocks, size := 0, 0
	err := src.each(func(f *layout.Frame) error {
		if cutter.StartsBlock(f) {
			blocks++
		}
		if f.Kind != layout.KindEnd {
			size += f.CopySize()
		}
		return nil
	})
	if err != nil {
		return err
	}
	header, mark := src.Compress(src.Mark, size)
	if src.isSuffix() {
		header.First, mark.Replay = src.from.Index, layout.Place{}
	}
	// Less than a sixteenth is not worth the slower reading.
	limit := (layout.HeadSize + src.Mark.End() - src.from.Offset) * 15 / 16
	if src.Compressed {
		limit = layout.MaxCapacity
	}
	if c.MaxSize > 0 {
		limit = min(limit, c.MaxSize)
	}
	table, err := c.writeBlocks(src, &header, layout.HeadSize+layout.TableSize(blocks), limit, out)
	if err != nil {
		return err
	}
	front, back, backAt := encodeTables(&header, table, mark)
	if len(table) != blocks {
		return src.Damage(src.from, "the segment changed while it was compressed")
	} else if backAt+len(back) > limit {
		return ErrNoGain
	}
	if err := cmp.Or(out.WriteAt(front, 0), out.WriteAt(back, backAt), out.Sync()); err != nil {
		return err
	}
	out.DropCache(0, roundUp(backAt+len(back), sys.HugePage))
	return c.compare(src, out.Path(), header, mark)
}

// writeBlocks writes the blocks from offset on, and gives up once they reach past limit.
func (c *Compressor) writeBlocks(src source, header *layout.Header, offset, limit int, out *sys.File) (table layout.Table, err error) {
	if err := c.encoder.Reset(header); err != nil {
		return nil, err
	}
	var cutter layout.BlockCutter
	c.out = c.out[:0]
	finishBlock := func(last bool) error {
		var block layout.Block
		block, c.out = c.encoder.Finish(c.out, offset+len(c.out))
		if table = append(table, block); offset+len(c.out) > limit {
			return ErrNoGain
		}
		if len(c.out) < writeSize && !last {
			return nil
		}
		err := out.WriteAt(c.out, offset)
		out.StartWriting(offset, offset+len(c.out))
		offset, c.out = offset+len(c.out), c.out[:0]
		return err
	}
	first := true
	err = src.each(func(f *layout.Frame) (err error) {
		if cutter.StartsBlock(f) && !first {
			err = finishBlock(false)
		}
		first = false
		c.encoder.Add(f)
		return err
	})
	if err == nil {
		err = finishBlock(true)
	}
	return table, err
}

// compare opens the copy as any reader would, and checks that it has the frames of src.
func (c *Compressor) compare(src source, path string, header layout.Header, mark layout.Mark) error {
	differs := func(why error) error {
		if damage, ok := errors.AsType[*core.DamageError](why); ok { // the queue itself is not damaged
			why = errors.New(damage.Reason)
		}
		return fmt.Errorf("the compressed copy of %q does not read back as it was written: %w", src.Path(), why)
	}
	f, err := sys.Open(path)
	if err != nil {
		return err
	}
	s, err := Open(f, src.Name, true)
	if err != nil {
		return differs(err)
	}
	defer s.Close()
	if c.blockData == nil {
		c.blockData = make([]byte, 4*layout.BlockSize)
	}
	s.blocks.reusable = c.blockData
	if err := s.MapFrames(); err != nil {
		return err
	}
	if damaged, err := s.CheckTables(); err != nil {
		return err
	} else if s.Header != header || s.Mark != mark || len(damaged) > 0 {
		return differs(errors.New("its header, mark or table differs"))
	}
	var got layout.Frame
	at := s.Start()
	return src.each(func(want *layout.Frame) error {
		if err := s.Read(at, &got); err != nil {
			return differs(err)
		}
		if got.Kind != want.Kind || got.Index != want.Index || got.Count != want.Count || got.Time != want.Time || got.Link != want.Link ||
			!bytes.Equal(got.Changes, want.Changes) || want.Kind != layout.KindEnd && !bytes.Equal(got.Body, want.Body) {
			return differs(fmt.Errorf("the frame at index %d differs", want.Index))
		}
		at = got.After()
		return nil
	})
}

// source is the frames that a copy is made of.
type source struct {
	ctx context.Context
	*Segment
	from layout.Place
}

func (s source) isSuffix() bool { return s.from.Index > s.First }

// each visits every frame of the copy, the end frame too.
func (s source) each(visit func(*layout.Frame) error) error {
	var f layout.Frame
	if s.isSuffix() && s.EpochFirst > s.from.Index {
		f = layout.Frame{Place: s.from, Kind: layout.KindOrigins, Body: layout.OriginsBody(s.origins)}
		if err := visit(&f); err != nil {
			return err
		}
	}
	for at := s.from; f.Kind != layout.KindEnd; at = f.After() {
		if ok, err := s.FrameAt(at, &f); !ok {
			return cmp.Or(err, error(s.Damage(at, layout.ErrBlank.Error())))
		}
		if f.Offset/layout.Stride != f.After().Offset/layout.Stride && s.ctx.Err() != nil {
			return s.ctx.Err()
		}
		if s.isSuffix() {
			if f.Changes = nil; f.Count == 0 && f.Kind != layout.KindEnd {
				continue
			}
		}
		if err := visit(&f); err != nil {
			return err
		}
	}
	return nil
}
