package dump

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/chronq/chronq/internal/pace"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

const (
	chunkBytes = 256 << 10
	// messageOverhead makes empty messages fill a chunk too.
	messageOverhead = 48
	maxBatchCount   = chunkBytes / messageOverhead
	// gatherBytes keeps a batch of single messages in the fastest cache.
	gatherBytes = 8 << 10
	// maxInFlight bounds memory, however many workers there are.
	maxInFlight = 32
)

// pipeline gathers messages into chunks, has them formatted, and writes them.
type pipeline struct {
	job       *Job
	out       *committer
	formatter formatter
	gathered  batch // single messages, which are searched and formatted faster together
	current   *chunk
	left      uint64 // messages before the limit
	err       error  // once set, nothing more is written
	warned    bool
	showsTime bool
	direct    bool // gathering would gain nothing, since most messages have times of their own and no scanner or worker wants batches

	pacer   *pace.Pacer     // nil unless the job is a replay
	pausing context.Context // ends a pause of the replay early

	todo, finished chan *chunk // nil without workers
	inFlight       []*chunk    // oldest first
	free           []*chunk

	// Out of order, a chunk can be committed only once all before it are written.
	started, contiguous uint64
	writtenEarly        map[uint64]queue.Position
}

func newPipeline(j *Job, out *committer, sp span) *pipeline {
	p := &pipeline{job: j, out: out, current: new(chunk), showsTime: j.Format.showsTime(), left: j.Limit, writtenEarly: map[uint64]queue.Position{}}
	p.formatter = j.newFormatter()
	if len(j.Others) > 0 && !j.NoSource {
		p.formatter.printer.labels = labels(j.Format, j.paths())
	}
	if j.Reverse {
		p.left, p.formatter.step = min(j.Limit, j.Last), math.MaxUint64
	}
	if p.left == 0 {
		p.err = errDone
	}
	p.formatter.marking = j.Name != "" || p.left != Unbounded
	if sp.next != Unbounded {
		p.formatter.printer.indexWidth = len(strconv.FormatUint(max(sp.next, 1)-1, 10))
	}
	p.direct = p.showsTime && p.formatter.scanner == nil && j.Workers == 0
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

// add takes the next message to be filtered and printed. It may have any index.
func (p *pipeline) add(msg *tailer.Message) error { return p.addFrom(0, msg) }

// addFrom is add for a message from one of several queues.
func (p *pipeline) addFrom(source int, msg *tailer.Message) error {
	if p.pacer != nil {
		if err := p.pause(source, msg); err != nil {
			return err
		}
	}
	if p.direct {
		p.formatter.add(p.current, &heading{msg.Position(), msg.Time(), source}, msg.Data)
		p.added(msg.Position(), 1, len(msg.Data))
		return p.err
	}
	g := &p.gathered
	if g.count == 0 || msg.Index != g.first.Index+uint64(g.count)*p.formatter.step || msg.Epoch != g.first.Epoch || source != g.first.source ||
		len(g.packed)+len(msg.Data) > gatherBytes || p.showsTime && !msg.Time().Equal(g.first.time) {
		p.putGathered()
		g.first = heading{msg.Position(), msg.Time(), source}
		if len(msg.Data) > gatherBytes && p.inline(len(msg.Data)) {
			p.formatter.add(p.current, &g.first, msg.Data)
			p.added(msg.Position(), 1, len(msg.Data))
			return p.err
		}
	}
	g.packed = packed.Append(g.packed, msg.Data)
	g.count++
	return p.err
}

// pause writes what is pending and waits until msg is due in a replay. A message that will not be printed is not waited for.
func (p *pipeline) pause(source int, msg *tailer.Message) error {
	if !p.formatter.keep(source, msg.Data) {
		return nil
	}
	due := p.pacer.Due(msg.Time())
	if time.Until(due) <= 0 {
		return nil
	}
	if err := p.flush(); err != nil {
		return err
	}
	return causeOf(p.pausing, pace.Wait(p.pausing, due))
}

func (p *pipeline) addBatch(b *batch) error {
	p.putGathered()
	p.put(b)
	return p.err
}

// putGathered passes on the messages that add has gathered.
func (p *pipeline) putGathered() {
	if b := p.gathered; b.count > 0 {
		p.gathered = batch{packed: b.packed[:0]}
		p.put(&b)
	}
}

// put formats b into the current chunk, or leaves a copy there for a worker.
func (p *pipeline) put(b *batch) {
	if p.inline(len(b.packed)) {
		p.formatter.addBatch(p.current, b)
	} else {
		c := p.current
		c.copies = append(c.copies, b.packed...)
		c.batches = append(c.batches, batch{b.first, c.copies[len(c.copies)-len(b.packed):], b.count})
	}
	p.added(queue.Position{Epoch: b.first.Epoch, Index: b.first.Index + uint64(b.count-1)*p.formatter.step}, b.count, len(b.packed))
}

// inline reports whether to format size more bytes on this goroutine. If so, nothing is left with the workers.
func (p *pipeline) inline(size int) bool {
	if p.todo != nil && size > chunkBytes { // copies of huge messages would fill memory
		_ = p.flush() // its error stays in p.err
	}
	return p.todo == nil || size > chunkBytes
}

func (p *pipeline) added(last queue.Position, count, size int) {
	c := p.current
	c.last = last
	c.seen += count
	if c.bytes += size + count*messageOverhead; c.bytes >= chunkBytes || uint64(c.kept) >= p.left {
		p.submit()
	}
}

// flush writes all that has been added.
func (p *pipeline) flush() error {
	if p.putGathered(); p.current.seen > 0 {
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
	return p.out.commitDelivered()
}
