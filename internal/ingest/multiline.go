package ingest

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"sync"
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

// Rule tells the lines that start a block from those that continue one. It is
// a value with a cache, so each input works on its own copy.
type Rule struct {
	pattern   *regexp.Regexp // nil: by indentation
	timestamp bool
	lastStamp []byte
}

// ParseRule reads "indent", "timestamp" or "regex:PATTERN".
func ParseRule(s string) (Rule, error) {
	switch pattern, isRegex := strings.CutPrefix(s, "regex:"); {
	case s == "indent":
		return Rule{}, nil
	case s == "timestamp":
		return Rule{pattern: timestampPattern(), timestamp: true}, nil
	case isRegex && pattern != "":
		re, err := regexp.Compile(pattern)
		return Rule{pattern: re}, err
	}
	return Rule{}, errors.New("write indent, timestamp, or regex:PATTERN with a pattern that matches the first line of a message")
}

// timestampPattern treats all digits alike, which Rule.starts relies on.
var timestampPattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		month = `(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`
		clock = `\d\d?:\d\d`
		level = `(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|CRITICAL|FATAL)`
	)
	return regexp.MustCompile(`^(?:\x1b\[[\d;]*m)*(?:<\d+>(?:\d )?|\[?` + level + ` *[]:]? *|[DIWEF], |time=|ts=)?[[("]?(?:` + strings.Join([]string{
		`\d{4}[-/.]\d\d?[-/.]\d\d?`,                                            // 2027-01-31
		`\d\d?[-/.]\d\d?[-/.]\d{2,4},?[T ]+` + clock,                           // 27/01/31 14:05, 1/31/2027 2:05
		`\d{6,8}[T _-](?:\d{6}|` + clock + `)`,                                 // 270131 140500
		`(?:[A-Z][a-z]{2},? )?` + month + ` +\d\d?,? (?:\d{4},? )?` + clock,    // Sun Jan 31 14:05
		`(?:[A-Z][a-z]{2},? )?\d\d?[-/ ]` + month + `[-/ ]\d{2,4}[: ]` + clock, // 31/Jan/2027:14:05
		`(?:[IWEF]\d{4,8} )?` + clock + `:\d\d`,                                // 14:05:00, I0131 14:05:00
		`\d{10}(?:\d{3})?[]. ,:\t]`,                                            // Unix time
	}, "|") + `)|^\[ *\d+\.\d{6}]`) // the kernel's
})

func (r *Rule) starts(line []byte) bool {
	if r.pattern != nil && !r.timestamp {
		return r.pattern.Match(line)
	}
	if len(line) > 0 && (line[0] == ' ' || line[0] == '\t') {
		return false
	}
	if !r.timestamp {
		return !bytes.HasPrefix(line, []byte("Caused by:")) // Java does not indent this part of a trace
	}
	// Stamps in one log differ in little but their digits, and comparing is far cheaper than matching.
	if r.lastStamp != nil && hasPrefixButForDigits(line, r.lastStamp) {
		return true
	}
	stamp := r.pattern.Find(line)
	if stamp != nil {
		r.lastStamp = append(r.lastStamp[:0], stamp...)
	}
	return stamp != nil
}

func hasPrefixButForDigits(s, prefix []byte) bool {
	if len(s) < len(prefix) {
		return false
	}
	for i, b := range prefix {
		if s[i] != b && (s[i]-'0' > 9 || b-'0' > 9) {
			return false
		}
	}
	return true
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
