package dump

import (
	"time"

	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// heading is what is known about a message apart from its bytes.
type heading struct {
	queue.Position
	time   time.Time
	source int // which of the job's queues it comes from
}

// batch is consecutive messages of one queue, each behind its length, as they lie in a frame.
// They share one time, unless the format prints no times. With Reverse, their indexes count down.
type batch struct {
	first  heading
	packed []byte
	count  int
}

// cut removes and returns the first messages of b: at most count of them, and
// as many as fit in size bytes but at least one. It fails if they are not there.
func (b *batch) cut(count, size int) (head batch, ok bool) {
	head = *b
	if b.count > count || len(b.packed) > size {
		head.count = 0
		rest := b.packed
		for head.count < min(count, b.count) {
			_, after, ok := packed.Cut(rest)
			if !ok {
				return head, false
			}
			if head.count > 0 && len(b.packed)-len(after) > size {
				break
			}
			rest, head.count = after, head.count+1
		}
		head.packed = b.packed[:len(b.packed)-len(rest)]
	}
	b.first.Index += uint64(head.count)
	b.packed, b.count = b.packed[len(head.packed):], b.count-head.count
	return head, true
}

// isWhole reports whether b holds exactly the messages that it should.
func (b *batch) isWhole() bool {
	count, ok := packed.Count(b.packed)
	return ok && count == b.count
}

// chunk is a run of messages that are written together.
type chunk struct {
	number uint64
	seen   int // messages, kept or not
	bytes  int // what they count towards chunkBytes
	last   queue.Position

	// For a worker: the batches, and the copies of their bytes.
	batches []batch
	copies  []byte

	out       []byte
	kept      int
	marks     []mark // one for each kept message, if the formatter is marking
	ambiguous bool
	malformed bool // a batch did not hold its messages
	done      bool
}

// mark says that the output up to end accounts for every message through pos.
type mark struct {
	end int64
	pos queue.Position
}

func (c *chunk) reset() {
	// One huge message must not keep its memory for the rest of the run.
	if cap(c.out) > 16*chunkBytes {
		c.out = nil
	}
	*c = chunk{batches: c.batches[:0], copies: c.copies[:0], out: c.out[:0], marks: c.marks[:0]}
}
