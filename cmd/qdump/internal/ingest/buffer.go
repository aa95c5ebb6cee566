package ingest

import (
	"fmt"

	"github.com/edsrzf/mmap-go"

	"github.com/chronq/chronq/queue"
)

// heapBytes is the most that a buffer takes from Go's heap.
const heapBytes = 2 << 20

// buffer is a byte slice that can grow to the size of the largest message and use no more memory than
// that. On the heap, growing would leave several times as much garbage behind. So a large buffer is an
// anonymous mapping, which takes memory only where it is written, and gives it back in reset.
type buffer struct {
	b      []byte
	mapped mmap.MMap // nil while b is on the heap
}

// reserve makes room for n more bytes.
func (b *buffer) reserve(n int) error {
	if len(b.b)+n <= cap(b.b) {
		return nil
	}
	return b.grow(len(b.b) + n)
}

func (b *buffer) grow(size int) error {
	if size <= heapBytes {
		b.b = append(make([]byte, 0, min(2*size, heapBytes)), b.b...)
		return nil
	}
	mapped, err := mmap.MapRegion(nil, size+queue.MaxMessageSize, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return fmt.Errorf("no memory for a long message: %w", err)
	}
	n := copy(mapped, b.b)
	b.reset()
	b.b, b.mapped = mapped[:n], mapped
	return nil
}

func (b *buffer) add(data []byte) error {
	err := b.reserve(len(data))
	if err == nil {
		b.b = append(b.b, data...)
	}
	return err
}

// reset empties the buffer. No slice of it may be used afterwards.
func (b *buffer) reset() { b.dropFirst(len(b.b)) }

// dropFirst removes the first n bytes. No earlier slice of the buffer may be used afterwards.
func (b *buffer) dropFirst(n int) {
	if b.mapped == nil {
		b.b = append(b.b[:0], b.b[n:]...)
		return
	}
	b.b = append([]byte(nil), b.b[n:]...)
	_ = b.mapped.Unmap() // it fails only for a wrong address
	b.mapped = nil
}
