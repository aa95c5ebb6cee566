package dump

import (
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/match"
	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
)

// batch is consecutive messages of one time, each behind its length, as they lie in a frame.
// With Reverse, their indexes count down.
type batch struct {
	first  core.Position
	millis int64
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
			_, after, ok := layout.CutPrefixed(rest)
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

// chunk is a run of messages that are written together.
type chunk struct {
	number uint64
	seen   int // messages, kept or not
	bytes  int // what they count towards chunkBytes
	last   core.Position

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
	pos core.Position
}

func (c *chunk) reset() {
	// One huge message must not keep its memory for the rest of the run.
	if cap(c.out) > 16*chunkBytes {
		c.out = nil
	}
	*c = chunk{batches: c.batches[:0], copies: c.copies[:0], out: c.out[:0], marks: c.marks[:0]}
}

// formatter filters and formats messages into chunks. Each goroutine needs its own.
type formatter struct {
	filter  *match.Filter
	scanner *match.Scanner
	printer printer
	marking bool
	step    uint64 // from one index to the next: 1, or with Reverse -1, by overflow
}

func (f *formatter) add(c *chunk, pos core.Position, t time.Time, msg []byte) {
	if f.filter != nil && !f.filter.Keep(msg) {
		return
	}
	c.out = f.printer.append(c.out, pos, t, msg)
	c.ambiguous = f.printer.ambiguous
	c.kept++
	if f.marking {
		c.marks = append(c.marks, mark{int64(len(c.out)), pos})
	}
}

func (f *formatter) addBatch(c *chunk, b *batch) {
	if f.filter == nil && !f.marking {
		if out, ok := f.printer.appendBatch(c.out, b); ok {
			c.out, c.kept, c.ambiguous = out, c.kept+b.count, f.printer.ambiguous
			return
		}
	}
	if f.scanner != nil {
		f.scanner.Reset(b.packed)
	}
	pos, t, at := b.first, time.UnixMilli(b.millis), 0
	for candidate := -1; at < len(b.packed); pos.Index += f.step {
		if f.scanner != nil && candidate < at {
			if candidate = f.scanner.Next(at); candidate == len(b.packed) {
				return
			}
		}
		msg, _, ok := layout.CutPrefixed(b.packed[at:])
		if !ok {
			break
		}
		if at += layout.PrefixSize + len(msg); at > candidate {
			f.add(c, pos, t, msg)
		}
	}
	c.malformed = c.malformed || at != len(b.packed) || pos.Index != b.first.Index+uint64(b.count)*f.step
}

// work formats each chunk of todo, and passes it on.
func (f formatter) work(todo <-chan *chunk, finished chan<- *chunk) {
	f.scanner = f.filter.NewScanner()
	for c := range todo {
		for i := range c.batches {
			f.addBatch(c, &c.batches[i])
		}
		finished <- c
	}
}
