package dump

import (
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/match"
)

// chunk is a run of messages that are written together.
type chunk struct {
	number uint64
	seen   int // messages, kept or not
	bytes  int // what they count towards chunkBytes
	last   core.Position

	// For a worker: copies of the messages, back to back.
	copies []byte
	items  []item

	out       []byte
	kept      int
	marks     []mark // one for each kept message, if the formatter is marking
	ambiguous bool
	done      bool
}

type item struct {
	end  int // in copies
	pos  core.Position
	time time.Time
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
	*c = chunk{copies: c.copies[:0], items: c.items[:0], out: c.out[:0], marks: c.marks[:0]}
}

// formatter filters and formats messages into chunks. Each goroutine needs its own.
type formatter struct {
	filter  *match.Filter
	printer printer
	marking bool
}

func (f *formatter) keeps(msg []byte) bool { return f.filter == nil || f.filter.Keep(msg) }

func (f *formatter) print(c *chunk, pos core.Position, t time.Time, msg []byte) {
	c.out = f.printer.append(c.out, pos, t, msg)
	c.ambiguous = f.printer.ambiguous
	c.kept++
	if f.marking {
		c.marks = append(c.marks, mark{int64(len(c.out)), pos})
	}
}

// work formats the copies in each chunk of todo, and passes it on.
func (f formatter) work(todo <-chan *chunk, finished chan<- *chunk) {
	for c := range todo {
		start := 0
		for i := range c.items {
			it := &c.items[i]
			if msg := c.copies[start:it.end]; f.keeps(msg) {
				f.print(c, it.pos, it.time, msg)
			}
			start = it.end
		}
		finished <- c
	}
}
