package codec

import (
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/chronq/chronq/queue"
)

// JSONEncoder writes JSON lines:
//
//	{"epoch":1798895848000,"index":7,"time":"2027-01-02T13:17:28.123456789Z","text":"hello"}
//
// A message that is not valid UTF-8 has "base64" in the place of "text". The encoder
// formats the epoch and the second only when they change. The zero value is ready to use.
type JSONEncoder struct {
	epoch               uint64
	second              int64
	nanos               int
	epochText, timeText []byte
}

// Append appends one JSON line, with its newline.
func (e *JSONEncoder) Append(dst []byte, pos queue.Position, t time.Time, msg []byte) []byte {
	if pos.Epoch != e.epoch || t.Unix() != e.second || e.epochText == nil {
		e.epoch, e.second, e.nanos = pos.Epoch, t.Unix(), t.Nanosecond()
		e.epochText = append(strconv.AppendUint(append(e.epochText[:0], `{"epoch":`...), pos.Epoch, 10), `,"index":`...)
		e.timeText = append(AppendTime(append(e.timeText[:0], `,"time":"`...), t), `",`...)
	} else if t.Nanosecond() != e.nanos {
		e.nanos = t.Nanosecond()
		putDigits(e.timeText[len(e.timeText)-len(`123456789Z",`):][:9], e.nanos)
	}
	dst = strconv.AppendUint(append(dst, e.epochText...), pos.Index, 10)
	return appendMessage(append(dst, e.timeText...), msg)
}

// AppendTime appends t in UTC, always with nine decimals, so that times sort as text. It adds
// them by hand because package time has a fast path for RFC3339 alone.
func AppendTime(dst []byte, t time.Time) []byte {
	dst = t.UTC().AppendFormat(dst, time.RFC3339)
	dst = append(dst[:len(dst)-1], ".000000000Z"...)
	putDigits(dst[len(dst)-10:][:9], t.Nanosecond())
	return dst
}

// putDigits fills b with n in decimal, with leading zeros.
func putDigits(b []byte, n int) {
	for i := len(b) - 1; i >= 0; i, n = i-1, n/10 {
		b[i] = byte('0' + n%10)
	}
}

// AppendWithPath appends a JSON object with a path and a message, and no newline:
//
//	{"path":"/var/log/app.log","text":"hello"}
func AppendWithPath(dst []byte, path string, msg []byte) []byte {
	dst, _ = appendEscaped(append(dst, `{"path":"`...), []byte(strings.ToValidUTF8(path, "\ufffd")))
	dst = appendMessage(append(dst, `",`...), msg)
	return dst[:len(dst)-1]
}

func appendMessage(dst, msg []byte) []byte {
	out, ok := appendEscaped(append(dst, `"text":"`...), msg)
	if !ok {
		out = base64.StdEncoding.AppendEncode(append(out[:len(dst)], `"base64":"`...), msg)
	}
	return append(out, "\"}\n"...)
}

// appendEscaped appends the inside of a JSON string, or reports that s is not UTF-8.
// Beyond what JSON requires, it escapes DEL, the C1 controls and hidden characters.
func appendEscaped(dst, s []byte) (_ []byte, ok bool) {
	for i := plainPrefix(s); i < len(s); i += plainPrefix(s[i:]) {
		r, size := utf8.DecodeRune(s[i:])
		if r == utf8.RuneError && size == 1 {
			return dst, false
		}
		if bare(r) {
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
			dst = appendCodeUnits(dst, r)
		}
	}
	return append(dst, s...), true
}

// EscapeHidden takes what package json wrote, and adds the escapes that a message's text would get beyond those.
func EscapeHidden(doc []byte) (out []byte) {
	for _, r := range string(doc) {
		if r < 0x7f || bare(r) {
			out = utf8.AppendRune(out, r)
		} else {
			out = appendCodeUnits(out, r)
		}
	}
	return out
}

func appendCodeUnits(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	for _, u := range utf16.AppendRune(make([]uint16, 0, 2), r) {
		dst = append(dst, '\\', 'u', hex[u>>12], hex[u>>8&15], hex[u>>4&15], hex[u&15])
	}
	return dst
}

// bare reports whether r is beyond ASCII, and needs no escape.
func bare(r rune) bool { return r >= 0xa0 && !hidden(r) }

// hidden reports whether r ends a line for some readers, or is invisible or changes the direction
// of text in a terminal. Joiners are left alone: they are part of emoji and of several scripts.
func hidden(r rune) bool {
	if 0xad < r && r < 0x600 || 0x2070 <= r && r < 0xfe00 { // most of the world's text, without a search
		return false
	}
	return r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Join_Control, r)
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
