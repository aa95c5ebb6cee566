package ingest

import (
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
)

const (
	// maxBlockLines ends a block that trickles in for ever, long before its size would.
	maxBlockLines = 10_000
	// noteCutEvery is the least time between two notes about the cut blocks of one input.
	noteCutEvery = time.Minute
)

// Multiline says how lines are joined into blocks, each of which is one message.
type Multiline struct {
	Rule     Rule
	Timeout  time.Duration // of silence on a stream or in a followed file, after which an open block is stored
	MaxBytes int           // a line that would take a block past this starts another
}

// joiner is the part of a Parser that holds the open block.
type joiner struct {
	rule     Rule
	joining  bool // some line has started a block
	text     buffer
	lines    int
	end      int64 // the offset after the last line
	lastNote time.Time
}

func (p *Parser) join(line []byte) error {
	j, maxBytes := &p.joiner, p.job.Multiline.MaxBytes
	starts := j.rule.starts(line)
	if starts || j.lines == maxBlockLines || len(j.text.b)+1+len(line) > maxBytes {
		if !starts && j.lines > 0 {
			p.noteCutBlock()
		}
		if err := p.storeBlock(); err != nil {
			return err
		}
	}
	// Lines before the first start stay apart, or a rule that fits no line would glue a whole file together.
	if j.joining = j.joining || starts; !j.joining {
		return p.store(line, time.Time{}, p.offset)
	}
	if err := j.text.reserve(1 + len(line)); err != nil {
		return err
	}
	if j.lines > 0 {
		j.text.b = append(j.text.b, '\n')
	}
	j.text.b, j.lines, j.end = append(j.text.b, line...), j.lines+1, p.offset
	return nil
}

func (p *Parser) storeBlock() error {
	j := &p.joiner
	if j.lines == 0 {
		return nil
	}
	err := p.store(j.text.b, time.Time{}, j.end)
	j.text.reset()
	j.lines = 0
	return err
}

func (p *Parser) noteCutBlock() {
	p.job.cutBlocks.Add(1)
	if j := &p.joiner; time.Since(j.lastNote) > noteCutEvery {
		j.lastNote = time.Now()
		p.job.Notef("%s: a block reached its limit at byte %d, with %s in %s; the next lines start another message\n"+
			"If they are entries of their own, --multiline does not know their start: give it a regex:PATTERN.",
			p.Name, p.lineStart, humanize.Plural(uint64(j.lines), "line"), humanize.Size(int64(len(j.text.b))))
	}
}
