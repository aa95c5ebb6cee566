package segment

import (
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// A compressed segment is read through the same methods as a plain one. Each block is copied out of
// the mapping and decoded into new memory, so that an old message's Data never turns into another's.

const (
	// readAheadAfter is how many blocks must be read in a row before later ones are decoded ahead. A move reads at most two.
	readAheadAfter = 3
	// readAheadBytes bounds the frames that are decoded ahead.
	readAheadBytes = 8 * layout.BlockSize
)

// blocks is the state of a compressed segment that is open for reading frames.
type blocks struct {
	table    layout.Table // nil if both copies are damaged
	current  *decodedBlock
	inARow   int
	ahead    []*decodedBlock // the blocks that follow current
	stored   []byte          // the buffer for the compressed bytes of a block that is decoded at once
	reusable []byte          // if not nil, the buffer for its frames; for a reader that keeps none
}

// decodedBlock is the result of decoding a block. Unless done is nil, it is there once that is closed.
type decodedBlock struct {
	number int
	done   chan struct{}
	frames []byte
	err    error
}

// openBlocks is MapFrames for a compressed segment. If both copies of the table are damaged, that shows when a frame is read.
func (s *Segment) openBlocks() (err error) {
	for _, second := range []bool{false, true} {
		if s.blocks.table, err = s.ReadTable(second, s.Size, s.ReadAt); !errors.Is(err, layout.ErrTable) {
			break
		}
	}
	if err != nil && !errors.Is(err, layout.ErrTable) {
		return err
	}
	if t := s.blocks.table; t != nil && !s.Mark.Sealed { // damage has taken the marks
		s.Mark = layout.Mark{Place: t[len(t)-1].Place, Sealed: true}
	}
	s.FullyDurable = true
	return s.Map(max(s.Size, layout.HeadSize), false)
}

// blockAt is window for a compressed segment.
func (s *Segment) blockAt(offset int) (frames []byte, base int, err error) {
	if frames, base = s.decodedAt(offset); len(frames) > 0 {
		return frames, base, nil
	}
	t := s.blocks.table
	i := t.Find(offset)
	if t == nil {
		return nil, 0, layout.ErrTable
	} else if i == len(t) || offset < t[i].Offset {
		return nil, 0, layout.ErrLength
	}
	frames, err = s.decode(i)
	return frames, t[i].Offset, err
}

// decodedAt is blockAt without decoding: it returns no frames unless the block that was read last holds offset.
func (s *Segment) decodedAt(offset int) (frames []byte, base int) {
	if b := s.blocks.current; b != nil {
		if block := &s.blocks.table[b.number]; block.Offset <= offset && offset < block.End() {
			return b.frames, block.Offset
		}
	}
	return []byte{}, offset
}

// decode returns the frames of block i.
func (s *Segment) decode(i int) ([]byte, error) {
	b := &s.blocks
	if b.inARow++; b.current == nil || i != b.current.number+1 {
		b.inARow, b.ahead = 1, nil
	}
	var next *decodedBlock
	if len(b.ahead) > 0 {
		next, b.ahead[0], b.ahead = b.ahead[0], nil, b.ahead[1:]
	}
	if b.inARow >= readAheadAfter && b.reusable == nil {
		s.decodeAhead(i)
	}
	if next != nil {
		<-next.done
	} else {
		next = s.decodeNow(i)
	}
	if next.err != nil { // it is not kept, so that a second look reads the file again
		b.current, b.ahead = nil, nil
		return nil, next.err
	}
	b.current = next
	return next.frames, nil
}

func (s *Segment) decodeNow(i int) *decodedBlock {
	b, block := &s.blocks, &s.blocks.table[i]
	d := &decodedBlock{number: i}
	if cap(b.stored) > readAheadBytes { // one huge block must not keep its memory
		b.stored = nil
	}
	if b.stored, d.err = s.copyStored(b.stored[:0], block, block); d.err == nil {
		d.frames, d.err = s.DecodeBlock(block, b.stored, b.reusable)
	}
	return d
}

// copyStored appends the compressed bytes of the blocks from first through last to dst, as far as the file has them.
// A bad sector faults here, and so counts as damage, as it does in a plain segment.
func (s *Segment) copyStored(dst []byte, first, last *layout.Block) ([]byte, error) {
	end := min(last.FileOffset+last.StoredSize, len(s.Mem))
	err := sys.Guard(func() { dst = append(dst, s.Mem[min(first.FileOffset, end):end]...) })
	return dst, err
}

// decodeAhead has other goroutines decode the blocks after block i. They never touch the file, so nobody waits for them.
func (s *Segment) decodeAhead(i int) {
	b := &s.blocks
	first := i + 1 + len(b.ahead)
	// Waking another core takes about as long as a block does, so the work is handed out several blocks at a time.
	if first == len(b.table) || b.table[first].Offset-b.table[i].End() > readAheadBytes/2 {
		return
	}
	next := b.table.Find(b.table[i].End() + readAheadBytes)
	if next <= first {
		return
	}
	stored, err := s.copyStored(nil, &b.table[first], &b.table[next-1])
	if err != nil { // the reader meets it again
		return
	}
	header := s.Header
	for n := first; n < next && len(stored) >= b.table[n].StoredSize; n++ {
		block, d := &b.table[n], &decodedBlock{number: n, done: make(chan struct{})}
		own := stored[:block.StoredSize]
		b.ahead, stored = append(b.ahead, d), stored[len(own):]
		go func() {
			defer close(d.done)
			d.frames, d.err = header.DecodeBlock(block, own, nil)
		}()
	}
}

// blockAtStride is CheckEntry for a compressed segment: the first block that starts in stride i, the end frame's aside.
func (s *Segment) blockAtStride(i int) layout.Place {
	s.blocks.inARow = 0 // a look at the index means a move
	t := s.blocks.table
	n := t.Find(i * layout.Stride)
	if n < len(t) && t[n].Offset < i*layout.Stride {
		n++
	}
	if n >= len(t)-1 || t[n].Offset/layout.Stride != i {
		return layout.Place{}
	}
	return t[n].Place
}

// blockAfter is Behind for a compressed segment.
func (s *Segment) blockAfter(p layout.Place) (layout.Place, bool) {
	if t := s.blocks.table; t.Find(p.Offset)+1 < len(t) {
		return t[t.Find(p.Offset)+1].Place, true
	}
	return s.Mark.Place, p.Offset < s.Mark.Offset
}

// blockDamage completes the description of damage at p in a compressed segment.
func (s *Segment) blockDamage(p layout.Place, e *core.DamageError) {
	t := s.blocks.table
	if next, ok := s.blockAfter(p); ok {
		e.Next = next.Index
	}
	if e.Offset = layout.HeadSize; t.Find(p.Offset) < len(t) {
		block := &t[t.Find(p.Offset)]
		e.Offset = int64(block.FileOffset)
		if st, err := s.Stat(); err == nil && st.Size < block.FileOffset+block.StoredSize {
			e.Reason, e.Next = fmt.Sprintf("%s, to %d bytes", CutShort, st.Size), max(p.Index, s.Mark.Index)
		}
	}
}

// CheckTables returns the offset of each damaged copy of a compressed segment's table, or of the header behind them.
func (s *Segment) CheckTables() (damaged []int, err error) {
	t := s.blocks.table
	if t == nil { // reading the first frame reports that
		return nil, nil
	}
	front, back, backAt := encodeTables(&s.Header, t, layout.Mark{Place: t[len(t)-1].Place, Sealed: true})
	for _, part := range []struct {
		offset int
		want   []byte
	}{{layout.HeadSize, front[layout.HeadSize:]}, {backAt, back}} {
		got, err := s.ReadAt(part.offset, len(part.want))
		if err != nil {
			return nil, err
		}
		if string(got) != string(part.want) {
			damaged = append(damaged, part.offset)
		}
	}
	return damaged, nil
}

// FileOffset returns about where in the file the frame at offset lies. That is offset itself unless the segment is compressed.
func (s *Segment) FileOffset(offset int) int {
	t := s.blocks.table
	switch i := t.Find(offset); {
	case !s.Compressed:
		return offset
	case i < len(t):
		return t[i].FileOffset + max(offset-t[i].Offset, 0)*t[i].StoredSize/t[i].Size
	}
	return s.Size
}
