package ingest

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"sync"
)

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

// A timestamp has at least stampDigits digits, and ends within the first stampWithin bytes of its line.
const stampDigits, stampWithin = 4, 96

// timestampPattern treats all digits alike, which Rule.starts relies on.
var timestampPattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		month = `(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`
		clock = `\d\d?:\d\d`
		level = `(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|CRITICAL|FATAL)`
	)
	// With one anchor around all of it, the engine tries no other start.
	return regexp.MustCompile(`^(?:(?:\x1b\[[\d;]*m)*(?:<\d+>(?:\d )?|\[?` + level + ` *[]:]? *|[DIWEF], |time=|ts=)?[[("]?(?:` + strings.Join([]string{
		`\d{4}[-/.]\d\d?[-/.]\d\d?`,                                            // 2027-01-31
		`\d\d?[-/.]\d\d?[-/.]\d{2,4},?[T ]+` + clock,                           // 27/01/31 14:05, 1/31/2027 2:05
		`\d{6,8}[T _-](?:\d{6}|` + clock + `)`,                                 // 270131 140500
		`(?:[A-Z][a-z]{2},? )?` + month + ` +\d\d?,? (?:\d{4},? )?` + clock,    // Sun Jan 31 14:05
		`(?:[A-Z][a-z]{2},? )?\d\d?[-/ ]` + month + `[-/ ]\d{2,4}[: ]` + clock, // 31/Jan/2027:14:05
		`(?:[IWEF]\d{4,8} )?` + clock + `:\d\d`,                                // 14:05:00, I0131 14:05:00
		`\d{10}(?:\d{3})?[]. ,:\t]`,                                            // Unix time
	}, "|") + `)|\[ *\d+\.\d{6}])`) // the kernel's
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
	// The engine's time grows with the whole line, wherever the match fails.
	head := line[:min(len(line), stampWithin)]
	if !hasDigits(head, stampDigits) {
		return false
	}
	stamp := r.pattern.Find(head)
	if stamp != nil {
		r.lastStamp = append(r.lastStamp[:0], stamp...)
	}
	return stamp != nil
}

func hasDigits(s []byte, n int) bool {
	for i := 0; i < len(s) && n > 0; i++ {
		if s[i]-'0' <= 9 {
			n--
		}
	}
	return n == 0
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
