package dump

import (
	"slices"
	"strconv"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/tailer"
)

const (
	chunkBytes = 256 << 10
	// messageOverhead makes empty messages fill a chunk too.
	messageOverhead = 48
	// maxInFlight bounds memory, however many workers there are.
	maxInFlight = 32
)

// pipeline gathers messages into chunks, has them formatted, and writes them.
type pipeline struct {
	job       *Job
	out       *outlet
	formatter formatter
	stamped   bool // whether each message's position and time are needed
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
	p.formatter = formatter{filter: j.Filter, printer: printer{format: j.Format}, marking: j.Name != "" || p.left != Unbounded}
	if sp.next != Unbounded {
		p.formatter.printer.indexWidth = len(strconv.FormatUint(max(sp.next, 1)-1, 10))
	}
	p.stamped = j.Name != "" || !j.Format.bare()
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

func (p *pipeline) add(msg *tailer.Message) error {
	// Copies of huge messages would fill memory, so those skip the workers.
	inline := p.todo == nil || len(msg.Data) > chunkBytes
	if inline && p.todo != nil && p.flush() != nil {
		return p.err
	}
	c := p.current
	var t time.Time
	if p.stamped {
		c.last, t = msg.Position(), msg.Time()
	}
	if !inline {
		c.copies = append(c.copies, msg.Data...)
		c.items = append(c.items, item{len(c.copies), c.last, t})
	} else if p.formatter.keeps(msg.Data) {
		p.formatter.print(c, c.last, t, msg.Data)
	}
	c.seen++
	if c.bytes += len(msg.Data) + messageOverhead; c.bytes >= chunkBytes || uint64(c.kept) >= p.left {
		p.submit()
		return p.err
	}
	return nil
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
	if len(c.items) == 0 {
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
		case p.job.Unordered:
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
