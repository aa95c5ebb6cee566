package dump

import (
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/match"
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

// formatter filters and formats messages into chunks. Each goroutine needs its own.
type formatter struct {
	filter  *match.Filter
	scanner *match.Scanner
	printer printer
	marking bool
	step    uint64 // from one index to the next: 1, or with Reverse -1, by overflow
}

func (j *Job) newFormatter() formatter {
	return formatter{filter: j.Filter, scanner: j.Filter.NewScanner(), printer: printer{format: j.Format}, step: 1}
}

// keep reports whether a message of the given queue passes the filter.
func (f *formatter) keep(_ int, msg []byte) bool { return f.filter == nil || f.filter.Keep(msg) }

func (f *formatter) add(c *chunk, h *heading, msg []byte) {
	if !f.keep(h.source, msg) {
		return
	}
	c.out = f.printer.append(c.out, h, msg)
	c.ambiguous = f.printer.ambiguous
	c.kept++
	if f.marking {
		c.marks = append(c.marks, mark{int64(len(c.out)), h.Position})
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
	pos, at := b.first, 0
	for candidate := -1; at < len(b.packed); pos.Index += f.step {
		if f.scanner != nil && candidate < at {
			if candidate = f.scanner.Next(at); candidate == len(b.packed) {
				return
			}
		}
		msg, _, ok := packed.Cut(b.packed[at:])
		if !ok {
			break
		}
		if at += packed.PrefixSize + len(msg); at > candidate {
			f.add(c, &pos, msg)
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
