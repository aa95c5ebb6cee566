package dump

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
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
	Nothing                    // for counting
)

// TimeLayout is how times are shown to people, in their own zone. --since and --until read it back.
const TimeLayout = "2006-01-02 15:04:05.000"

// printer formats messages. Each goroutine needs its own.
type printer struct {
	format     Format
	indexWidth int
	json       codec.JSONEncoder
	time       localTime
	// ambiguous is set once the NUL format has met a message with a zero byte inside.
	ambiguous bool
}

func (p *printer) append(dst []byte, pos core.Position, t time.Time, msg []byte) []byte {
	switch p.format {
	case Lines:
		return codec.AppendLine(dst, msg)
	case NUL:
		p.ambiguous = p.ambiguous || bytes.IndexByte(msg, 0) >= 0
		return append(append(dst, msg...), 0)
	case Raw:
		return append(dst, msg...)
	case Len32:
		return codec.AppendLen32(dst, msg)
	case Hex:
		return append(hex.AppendEncode(dst, msg), '\n')
	case JSON:
		return p.json.Append(dst, pos, t, msg)
	case TerminalText:
		return append(screen.AppendEscaped(p.appendHeading(dst, pos.Index, t), msg), '\n')
	case TerminalHex:
		dst = strconv.AppendInt(p.appendHeading(dst, pos.Index, t), int64(len(msg)), 10)
		return append(append(dst, " B\n"...), hex.Dump(msg)...)
	}
	return dst
}

// appendBatch is append for all of b, many times faster for short messages.
// It reports false if the format has no such way, or b does not hold its messages.
func (p *printer) appendBatch(dst []byte, b *batch) (out []byte, ok bool) {
	count := -1
	switch p.format {
	case Nothing:
		return dst, layout.AddsUp(b.packed, uint64(b.count))
	case Len32:
		return append(dst, b.packed...), layout.AddsUp(b.packed, uint64(b.count))
	case Lines:
		out, count = codec.AppendUnpacked(dst, b.packed, "\n")
	case Raw:
		out, count = codec.AppendUnpacked(dst, b.packed, "")
	case NUL:
		out, count = codec.AppendUnpacked(dst, b.packed, "\x00")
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

// localTime writes times in TimeLayout, and formats one only when it changes.
type localTime struct {
	last time.Time
	text []byte
}

func (l *localTime) append(dst []byte, t time.Time) []byte {
	if l.text == nil || !t.Equal(l.last) {
		l.last, l.text = t, t.Local().AppendFormat(l.text[:0], TimeLayout)
	}
	return append(dst, l.text...)
}
