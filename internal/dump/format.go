package dump

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/screen"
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

func (p *printer) appendHeading(dst []byte, index uint64, t time.Time) []byte {
	digits := strconv.FormatUint(index, 10)
	for range p.indexWidth - len(digits) {
		dst = append(dst, ' ')
	}
	dst = append(append(dst, digits...), "  "...)
	return append(t.Local().AppendFormat(dst, TimeLayout), "  "...)
}
