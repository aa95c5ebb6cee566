package ingest

import (
	"time"
)

// maxBlockLines ends a block that trickles in for ever, long before its size would.
const maxBlockLines = 10_000

// Multiline says how lines are joined into blocks, each of which is one message.
type Multiline struct {
	Rule     Rule
	Timeout  time.Duration // of silence on a stream, after which an open block is emitted
	MaxBytes int           // a line that would take a block past this starts another
}

// joiner gathers lines into blocks. Its results are valid until its next call.
type joiner struct {
	*Multiline
	rule        Rule
	everStarted bool
	text        []byte // the finished blocks of this call, then the open one
	start       int    // of the open block in text
	lines       int    // in the open block
	blocks      [][]byte
}

func (j *joiner) open() bool { return j.lines > 0 }

func (j *joiner) openBytes() int { return len(j.text) - j.start }

func (j *joiner) join(lines [][]byte) [][]byte {
	if j.Multiline == nil {
		return lines
	}
	if !j.everStarted {
		j.rule = j.Rule
	}
	j.reset()
	for _, line := range lines {
		starts := j.rule.starts(line)
		// Lines before the first start stay apart, or a rule that fits no line would glue a whole file together.
		orphan := !j.everStarted
		if starts || orphan || j.lines == maxBlockLines || j.openBytes()+1+len(line) > j.MaxBytes {
			j.finish()
		}
		j.everStarted = j.everStarted || starts
		if j.open() {
			j.text = append(j.text, '\n')
		}
		j.text = append(j.text, line...)
		j.lines++
	}
	return j.blocks
}

func (j *joiner) flush() [][]byte {
	j.reset()
	j.finish()
	return j.blocks
}

func (j *joiner) reset() {
	if j.start > 0 {
		j.text, j.start = append(j.text[:0], j.text[j.start:]...), 0
	}
	j.blocks = j.blocks[:0]
}

func (j *joiner) finish() {
	if j.open() {
		j.blocks = append(j.blocks, j.text[j.start:])
		j.start, j.lines = len(j.text), 0
	}
}
