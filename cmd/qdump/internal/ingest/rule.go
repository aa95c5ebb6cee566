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
	// recent holds the starts of some lines that had a timestamp, up to its end.
	recent [8]string
	oldest int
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

// A timestamp ends within the first stampWithin bytes of its line.
const stampWithin = 96

// timestampPattern treats all digits alike, which Rule.starts relies on.
var timestampPattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		month   = `(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`
		weekday = `(?:[A-Z][a-z]{2,8},? )?`
		clock   = `\d\d?:\d\d?`
		seconds = clock + `:\d\d?`
		date    = `\d{4}[-/.]\d\d?[-/.]\d\d?`
		unix    = `\d{10}(?:\d{3}){0,3}`
		level   = `(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|CRITICAL|FATAL)`

		// A lead may stand right before any timestamp: colours, a level, a key, a bracket.
		lead = `(?:\x1b\[[\d;]*m)*(?:<\d+>(?:\d )?|\[?` + level + ` *[]:]? *|[DIWEF], |\{?"?(?:@?time(?:stamp)?|ts|t|date)"?[=:] ?)?[[("]?`
		// A tag is a word that no sentence has: it holds a digit, or is in brackets, in capitals or a separator.
		// "4711", "[main]", "4711:M", "web-1 |" and "10.0.0.1 - -" are tags, and "failed at" is not.
		tag  = `(?:(?:[^ \t]*\d[^ \t]*|\[[^]]*]|[A-Z]+|[-|])[ \t]+|\[[^]]*]|[\w.-]*\d[,;]|[\w.-]+\|)`
		name = `[a-z][\w.-]*:? +`
	)
	dateAndClock := strings.Join([]string{
		date + `[T _:,-]+` + clock,                                       // 2027-01-31 14:05
		`\d\d?[-/.]\d\d?[-/.]\d{2,4},?[T ]+` + clock,                     // 27/01/31 14:05, 1/31/2027 2:05
		`\d\d?[-/.]\d\d?[T ]+` + seconds,                                 // 01-31 14:05:00
		`\d{6,8}[T _-](?:\d{6}|` + clock + `)`,                           // 270131 140500, 20270131-4:5
		`\d{4}(?:/\d{6}|[ -]` + seconds + `)`,                            // 0131/140500
		weekday + month + `[ -]+\d\d?,? (?:\d{4},? )?` + clock,           // Sun Jan 31 14:05
		weekday + `\d\d?[-/ ]` + month + `(?:[-/ ]\d{2,4})?[: ]` + clock, // 31/Jan/2027:14:05, 31 Jan 14:05
		`\d{4}[-/ ]` + month + `[-/ ]+\d\d? ` + clock,                    // 2027-Jan-31 14:05
		unix + ` ` + date,
	}, "|")
	// The less a timestamp says, the less may stand before it. With one anchor around all of it, the engine tries no other start.
	return regexp.MustCompile(`^(?:` + strings.Join([]string{
		lead + `(?:` + date + `|` + unix + `[]. ,:|\t])`,
		`\[ *\d+\.\d{6}]`, // the kernel's
		tag + `{0,2}` + lead + seconds + `(?:[^\d:]|:\d{3}|$)`,
		`(?:` + name + `)?` + tag + `{0,4}(?:\[?(?:\d+:){1,2})?` + lead + `(?:` + dateAndClock + `)`,
	}, "|") + `)`)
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
	for _, stamp := range &r.recent {
		if stamp != "" && hasPrefixButForDigits(line, stamp) {
			return true
		}
	}
	// The engine's time grows with the whole line, wherever the match fails.
	head := line[:min(len(line), stampWithin)]
	if !mayHoldStamp(head) {
		return false
	}
	stamp := r.pattern.Find(bytes.ReplaceAll(head, []byte("\u00a0"), []byte(" ")))
	if stamp != nil {
		r.recent[r.oldest], r.oldest = string(stamp), (r.oldest+1)%len(r.recent)
	}
	return stamp != nil
}

// mayHoldStamp spares most lines of a trace the pattern, which takes microseconds. Every timestamp
// has a clock such as 4:05, the start of a date such as 2027-, or six digits in a row.
func mayHoldStamp(s []byte) bool {
	digits, afterHour := 0, false
	for _, c := range s {
		if c-'0' <= 9 {
			digits++
			continue
		}
		if digits >= 6 || digits == 4 && (c == '-' || c == '/' || c == '.') || afterHour && (digits == 1 || digits == 2) {
			return true
		}
		digits, afterHour = 0, digits > 0 && c == ':'
	}
	return digits >= 6 || afterHour && (digits == 1 || digits == 2)
}

func hasPrefixButForDigits(s []byte, prefix string) bool {
	if len(s) < len(prefix) {
		return false
	}
	for i := range len(prefix) {
		if b := prefix[i]; s[i] != b && (s[i]-'0' > 9 || b-'0' > 9) {
			return false
		}
	}
	return true
}
