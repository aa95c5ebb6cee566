package codec

import (
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/chronq/chronq/internal/core"
)

// AppendJSON appends one JSON line, with its newline:
//
//	{"epoch":1798895848000,"index":7,"time":"2027-01-02T13:17:28.123Z","text":"hello"}
//
// A message that is not valid UTF-8 has "base64" in the place of "text".
func AppendJSON(dst []byte, pos core.Position, t time.Time, msg []byte) []byte {
	dst = appendEpoch(dst, pos.Epoch)
	dst = strconv.AppendUint(dst, pos.Index, 10)
	return appendMessage(appendTime(dst, t), msg)
}

// JSONEncoder writes what AppendJSON does, but formats the epoch and the time
// only when they change. The zero value is ready to use.
type JSONEncoder struct {
	epoch               uint64
	time                time.Time
	epochText, timeText []byte
}

// Append appends one JSON line, with its newline.
func (e *JSONEncoder) Append(dst []byte, pos core.Position, t time.Time, msg []byte) []byte {
	if pos.Epoch != e.epoch || t != e.time || e.epochText == nil { // != is cheaper than Equal, and a needless refresh is harmless
		e.epoch, e.epochText = pos.Epoch, appendEpoch(e.epochText[:0], pos.Epoch)
		e.time, e.timeText = t, appendTime(e.timeText[:0], t)
	}
	dst = strconv.AppendUint(append(dst, e.epochText...), pos.Index, 10)
	return appendMessage(append(dst, e.timeText...), msg)
}

func appendEpoch(dst []byte, epoch uint64) []byte {
	dst = strconv.AppendUint(append(dst, `{"epoch":`...), epoch, 10)
	return append(dst, `,"index":`...)
}

// appendTime always writes three decimals, so that times sort as text. It adds
// them by hand because package time has a fast path for RFC3339 alone.
func appendTime(dst []byte, t time.Time) []byte {
	dst = t.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339)
	ms := t.Nanosecond() / 1e6
	return append(dst[:len(dst)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z', '"', ',')
}

func appendMessage(dst, msg []byte) []byte {
	out, ok := appendEscaped(append(dst, `"text":"`...), msg)
	if !ok {
		out = base64.StdEncoding.AppendEncode(append(out[:len(dst)], `"base64":"`...), msg)
	}
	return append(out, "\"}\n"...)
}

// appendEscaped appends the inside of a JSON string, or reports that s is not UTF-8.
// Beyond what JSON requires, it escapes what a terminal would obey (DEL and the
// C1 controls) and what some readers take for a line end (U+2028 and U+2029).
func appendEscaped(dst, s []byte) (_ []byte, ok bool) {
	const hex = "0123456789abcdef"
	for i := plainPrefix(s); i < len(s); i += plainPrefix(s[i:]) {
		r, size := utf8.DecodeRune(s[i:])
		if r == utf8.RuneError && size == 1 {
			return dst, false
		}
		if r >= 0xa0 && r != '\u2028' && r != '\u2029' {
			i += size
			continue
		}
		dst = append(dst, s[:i]...)
		s, i = s[i+size:], 0
		switch r {
		case '"', '\\':
			dst = append(dst, '\\', byte(r))
		case '\n':
			dst = append(dst, '\\', 'n')
		case '\r':
			dst = append(dst, '\\', 'r')
		case '\t':
			dst = append(dst, '\\', 't')
		default:
			dst = append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		}
	}
	return append(dst, s...), true
}

// plainPrefix counts the leading bytes that are printable ASCII other than a quote or a backslash.
func plainPrefix(s []byte) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(s); i += 8 {
		// Each term sets the top bit of the bytes it looks for. A borrow or a
		// carry can also mark later bytes, never earlier ones.
		w := binary.LittleEndian.Uint64(s[i : i+8])
		marks := (w - ones*' ') | (w + ones) | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)
		if marks &= tops; marks != 0 {
			return i + bits.TrailingZeros64(marks)/8
		}
	}
	for i < len(s) && s[i] >= ' ' && s[i] < 0x7f && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return i
}
