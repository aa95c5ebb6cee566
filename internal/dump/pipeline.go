package dump

import (
	"slices"
	"strconv"
	"time"

	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/core"
)

const (
	chunkBytes = 256 << 10
	// messageOverhead makes empty messages fill a chunk too.
	messageOverhead = 48
	mostAtOnce      = chunkBytes / messageOverhead
	// maxInFlight bounds memory, however many workers there are.
	maxInFlight = 32
)

// pipeline gathers messages into chunks, has them formatted, and writes them.
type pipeline struct {
	job       *Job
	out       *outlet
	formatter formatter
	current   *chunk
	left      uint64 // messages before the limit
	err       error  // once set, nothing more is written
	warned    bool

	todo, finished chan *chunk // nil without workers
	inFlight       []*chunk    // oldest first
	free           []*chunk

	// Out of order, a chunk can be committed only once all before it are written.
	started, contiguous uint64
	writtenEarly        map[uint64]core.Position
}

func newPipeline(j *Job, out *outlet, sp span) *pipeline {
	p := &pipeline{job: j, out: out, current: new(chunk), left: j.Limit, writtenEarly: map[uint64]core.Position{}}
	if j.Reverse {
		p.left = min(j.Limit, j.Last)
	}
	if p.left == 0 {
		p.err = errDone
	}
	p.formatter = formatter{filter: j.Filter, scanner: j.Filter.NewScanner(), printer: printer{format: j.Format}, marking: j.Name != "" || p.left != Unbounded}
	if sp.next != Unbounded {
		p.formatter.printer.indexWidth = len(strconv.FormatUint(max(sp.next, 1)-1, 10))
	}
	if j.Workers > 0 {
		depth := min(4*j.Workers, maxInFlight)
		p.todo, p.finished = make(chan *chunk, depth), make(chan *chunk, depth)
		for range min(j.Workers, depth) {
			go p.formatter.work(p.todo, p.finished)
		}
	}
	return p
}

func (p *pipeline) close() {
	if p.todo != nil {
		close(p.todo)
	}
}

func (p *pipeline) add(pos core.Position, t time.Time, msg []byte) error {
	if c, inline := p.chunkFor(len(msg)); inline {
		p.formatter.add(c, pos, t, msg)
	} else {
		start := len(c.copies)
		c.copies = codec.AppendLen32(c.copies, msg)
		c.batches = append(c.batches, batch{pos, t, c.copies[start:], 1})
	}
	return p.added(pos, 1, len(msg))
}

func (p *pipeline) addBatch(b *batch) error {
	if c, inline := p.chunkFor(len(b.packed)); inline {
		p.formatter.addBatch(c, b)
	} else {
		start := len(c.copies)
		c.copies = append(c.copies, b.packed...)
		c.batches = append(c.batches, batch{b.first, b.time, c.copies[start:], b.count})
	}
	return p.added(core.Position{Epoch: b.first.Epoch, Index: b.first.Index + uint64(b.count) - 1}, b.count, len(b.packed))
}

// chunkFor returns the chunk for size more bytes, and whether to format them on this goroutine.
func (p *pipeline) chunkFor(size int) (c *chunk, inline bool) {
	if p.todo != nil && size > chunkBytes { // copies of huge messages would fill memory
		_ = p.flush() // its error stays in p.err
	}
	return p.current, p.todo == nil || size > chunkBytes
}

func (p *pipeline) added(last core.Position, count, size int) error {
	c := p.current
	c.last = last
	c.seen += count
	if c.bytes += size + count*messageOverhead; c.bytes >= chunkBytes || uint64(c.kept) >= p.left {
		p.submit()
	}
	return p.err
}

// flush writes all that has been added.
func (p *pipeline) flush() error {
	if p.current.seen > 0 {
		p.submit()
	}
	for len(p.inFlight) > 0 && p.err == nil {
		p.collect()
	}
	return p.err
}

// submit sends the current chunk on its way, and starts another.
func (p *pipeline) submit() {
	c := p.current
	c.number = p.started
	p.started++
	p.job.unwritten.Add(int64(c.seen))
	if len(c.batches) == 0 {
		p.write(c)
	} else if p.err == nil {
		p.inFlight = append(p.inFlight, c)
		p.todo <- c
		for (len(p.inFlight) == cap(p.todo) || len(p.finished) > 0) && p.err == nil {
			p.collect()
		}
	}
	if n := len(p.free) - 1; n >= 0 {
		p.current, p.free = p.free[n], p.free[:n]
	} else {
		p.current = new(chunk)
	}
}

// collect waits for one chunk from the workers, and writes what may then be written.
func (p *pipeline) collect() {
	(<-p.finished).done = true
	for i := 0; i < len(p.inFlight); {
		switch c := p.inFlight[i]; {
		case c.done:
			p.inFlight = slices.Delete(p.inFlight, i, i+1)
			p.write(c)
		case p.job.Unordered && p.left == Unbounded: // a limit must keep the first messages, not the quickest
			i++
		default:
			return
		}
	}
}

func (p *pipeline) write(c *chunk) {
	if p.err == nil {
		p.err = p.deliver(c)
	}
	p.job.unwritten.Add(-int64(c.seen))
	p.job.scanned.Add(int64(c.seen))
	c.reset()
	p.free = append(p.free, c)
}

func (p *pipeline) deliver(c *chunk) error {
	if c.malformed {
		return malformed(p.job.Path, c.last.Index)
	}
	atLimit := uint64(c.kept) >= p.left
	if atLimit {
		c.kept, c.marks = int(p.left), c.marks[:p.left]
		c.out = c.out[:c.marks[c.kept-1].end]
	} else if p.left != Unbounded {
		p.left -= uint64(c.kept)
	}
	if c.ambiguous && !p.warned {
		p.warned = true
		p.job.Notef("a message holds a zero byte, so -z makes it look like two; --output len32 or jsonl keeps it whole")
	}

	var marks []mark
	if c.number == p.contiguous {
		marks = c.marks
	}
	if err := p.out.write(c.out, marks); err != nil {
		return err
	}
	p.job.printed.Add(int64(c.kept))
	if atLimit {
		return errDone
	}
	p.writtenEarly[c.number] = c.last
	for pos, ok := p.writtenEarly[p.contiguous]; ok; pos, ok = p.writtenEarly[p.contiguous] {
		delete(p.writtenEarly, p.contiguous)
		p.contiguous++
		p.out.cover(pos)
	}
	return p.out.settle()
}
