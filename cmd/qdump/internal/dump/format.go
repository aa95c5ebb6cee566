package dump

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/chronq/chronq/cmd/qdump/internal/fields"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/packed"
)

// Format says how a message is printed.
type Format int

const (
	Lines        Format = iota // the bare message and a newline
	NUL                        // the bare message and a zero byte
	Raw                        // the bare message
	Len32                      // its length, then the message
	Hex                        // a line of hexadecimal
	JSON                       // a JSON line
	TerminalText               // index, time and the escaped message
	TerminalHex                // index, time and size, then rows of offset, bytes and characters
	Fields                     // a line: a typed message by field, and any other bare
	Nothing                    // for counting
)

// TimeLayout is how a summary shows a time to people, in their own zone. A message's time has six more decimals. --since and --until read both.
const TimeLayout = "2006-01-02 15:04:05.000"

// showsTime reports whether the format prints a message's time and position.
func (f Format) showsTime() bool { return f == JSON || f == TerminalText || f == TerminalHex }

// showsFields reports whether the format prints a typed message by field. The others promise its bytes.
func (f Format) showsFields() bool { return f == JSON || f == TerminalText || f == Fields }

// printer formats messages. Each goroutine needs its own.
type printer struct {
	format     Format
	indexWidth int
	labels     []string // for each queue, what names it in this format; nil if messages are not labelled
	json       codec.JSONEncoder
	time       localTime
	// typeKeys is the JSON that leads up to the fields of a message of the type typeName.
	typeName, typeKeys string
	// ambiguous is set once the NUL format has met a message with a zero byte inside.
	ambiguous bool
}

func (p *printer) append(dst []byte, h *heading, msg []byte) []byte {
	if p.labels != nil && p.format != JSON {
		dst = append(dst, p.labels[h.source]...)
	}
	switch p.format {
	case Lines, Fields:
		return codec.AppendLine(dst, msg)
	case NUL:
		p.ambiguous = p.ambiguous || bytes.IndexByte(msg, 0) >= 0
		return append(append(dst, msg...), 0)
	case Raw:
		return append(dst, msg...)
	case Len32:
		return packed.Append(dst, msg)
	case Hex:
		return append(hex.AppendEncode(dst, msg), '\n')
	case JSON:
		if dst = p.json.Append(dst, h.Position, h.time, msg); p.labels != nil {
			dst = closeObject(append(reopenObject(dst), p.labels[h.source]...))
		}
	case TerminalText:
		return append(screen.AppendEscaped(p.appendHeading(dst, h.Index, h.time), msg), '\n')
	case TerminalHex:
		dst = strconv.AppendInt(p.appendHeading(dst, h.Index, h.time), int64(len(msg)), 10)
		return append(append(dst, " B\n"...), hex.Dump(msg)...)
	}
	return dst
}

// appendUnpacked appends each of the packed messages with end behind it, which is one byte or none.
// It returns how many there were, or -1 if the last of them is not whole.
func appendUnpacked(dst, msgs []byte, end string) (_ []byte, count int) {
	const short = 16
	endByte := (end + "\n")[0]
	at := len(dst)
	dst = slices.Grow(dst, len(msgs))[:at+len(msgs)]
	for ; len(msgs) > 0; count++ {
		if len(msgs) < packed.PrefixSize || packed.Length(msgs) > len(msgs)-packed.PrefixSize {
			return dst[:at], -1
		}
		n, msg := packed.Length(msgs), msgs[packed.PrefixSize:]
		if n <= short && len(msg) >= short { // a move of a fixed size needs no call
			*(*[short]byte)(dst[at:]) = [short]byte(msg)
		} else {
			copy(dst[at:], msg[:n])
		}
		dst[at+n] = endByte
		at, msgs = at+n+len(end), msg[n:]
	}
	return dst[:at], count
}

const objectEnd = "}\n"

// reopenObject removes the end of the JSON line that dst ends with, so that more keys can follow.
func reopenObject(dst []byte) []byte { return dst[:len(dst)-len(objectEnd)] }

func closeObject(dst []byte) []byte { return append(dst, objectEnd...) }

// labels returns what names each of the queues in a format, or nil if the format holds nothing but the bytes.
func labels(format Format, paths []string) (labels []string) {
	width := 0
	for _, path := range paths {
		width = max(width, utf8.RuneCountInString(screen.Escape(path)))
	}
	for _, path := range paths {
		switch format {
		case JSON:
			labels = append(labels, `,"queue":`+jsonString(path))
		case TerminalText, TerminalHex:
			labels = append(labels, fmt.Sprintf("%-*s  ", width, screen.Escape(path)))
		case Lines, Fields, Hex:
			labels = append(labels, screen.Escape(path)+"\t")
		}
	}
	return labels
}

func jsonString(s string) string { return string(fields.AppendJSONString(nil, s)) }

// appendTyped is append for a typed message, given its type's name and, if the format shows them, its fields.
func (p *printer) appendTyped(dst []byte, h *heading, msg []byte, name string, byField []byte) []byte {
	switch p.format {
	case TerminalText, Fields:
		return p.append(dst, h, byField)
	case JSON: // the line keeps the bytes, so that qdump append can read it back
		if name != p.typeName {
			p.typeName, p.typeKeys = name, `,"type":`+jsonString(name)+`,"fields":`
		}
		return closeObject(append(append(reopenObject(p.append(dst, h, msg)), p.typeKeys...), byField...))
	}
	return p.append(dst, h, msg)
}

// appendBatch is append for all of b, many times faster for short messages.
// It reports false if the format has no such way, or b does not hold its messages.
func (p *printer) appendBatch(dst []byte, b *batch) (out []byte, ok bool) {
	if p.labels != nil {
		return dst, false
	}
	count := -1
	switch p.format {
	case Nothing:
		return dst, b.isWhole()
	case Len32:
		return append(dst, b.packed...), b.isWhole()
	case Lines:
		out, count = appendUnpacked(dst, b.packed, "\n")
	case Raw:
		out, count = appendUnpacked(dst, b.packed, "")
	case NUL:
		out, count = appendUnpacked(dst, b.packed, "\x00")
		p.ambiguous = p.ambiguous || bytes.Count(out[len(dst):], []byte{0}) > b.count
	}
	return out, count == b.count
}

func (p *printer) appendHeading(dst []byte, index uint64, t time.Time) []byte {
	return append(p.time.append(appendColumn(dst, index, p.indexWidth), t), "  "...)
}

// spaces is as wide as the largest number.
const spaces = "                    "

// appendColumn appends n, aligned to the right of width, and two spaces.
func appendColumn(dst []byte, n uint64, width int) []byte {
	digits := strconv.AppendUint(make([]byte, 0, len(spaces)), n, 10)
	dst = append(dst, spaces[:max(0, width-len(digits))]...)
	return append(append(dst, digits...), "  "...)
}

// localTime writes times to the nanosecond, in the local zone. It formats the date and the time of day only when the second changes.
type localTime struct {
	second int64
	text   []byte
}

func (l *localTime) append(dst []byte, t time.Time) []byte {
	if l.text == nil || t.Unix() != l.second {
		l.second, l.text = t.Unix(), t.Local().AppendFormat(l.text[:0], time.DateTime)
	}
	// The added 1 keeps the leading zeros, and the point takes its place.
	dst = strconv.AppendInt(append(dst, l.text...), 1e9+int64(t.Nanosecond()), 10)
	dst[len(dst)-len(".000000000")] = '.'
	return dst
}
