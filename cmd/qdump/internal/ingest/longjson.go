package ingest

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"unicode/utf8"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/queue"
)

// maxOtherFields bounds what a long JSON line may hold beside its message.
const maxOtherFields = 16 << 20

// longJSON decodes the message of a JSON line as it arrives, since the line may be six times as long
// as the message. It keeps the rest of the line, with an empty string in the message's place, so
// that package codec can check it in the end.
type longJSON struct {
	unread  []byte
	message buffer
	rest    []byte

	depth      int
	inString   bool
	lastString int    // where the latest string starts in rest
	field      string // "text" or "base64" while inside the message
	decoded    []byte // text that is not yet in message
}

// write takes the next part of the line.
func (l *longJSON) write(data []byte, atEnd bool) error {
	const lookAhead = len(`\ud83d\ude00`)
	l.unread = append(l.unread, data...)
	text := l.unread
	for len(text) > lookAhead || atEnd && len(text) > 0 {
		if !l.inString {
			l.structure(text[0])
			text = text[1:]
			continue
		}
		stop := len(text)
		if !atEnd {
			stop -= lookAhead
		}
		n, closed := stringPart(text, stop)
		if l.field == "" {
			l.rest = append(l.rest, text[:n]...)
		} else if err := l.decode(text[:n], closed); err != nil {
			return err
		}
		if text = text[n:]; closed {
			l.rest, text, l.inString, l.field = append(l.rest, '"'), text[1:], false, ""
		}
	}
	l.unread = append(l.unread[:0], text...)
	if len(l.rest) > maxOtherFields {
		return fmt.Errorf(`%w: a line holds at most %s beside its "text" or "base64"`, queue.ErrTooLarge, humanize.Size(maxOtherFields))
	}
	return nil
}

// structure takes a byte that is outside all strings.
func (l *longJSON) structure(c byte) {
	switch c {
	case '{', '[':
		l.depth++
	case '}', ']':
		l.depth--
	case '"':
		key, isValue := bytes.CutSuffix(bytes.TrimSpace(l.rest[l.lastString:]), []byte(":"))
		if key = bytes.TrimSpace(key); isValue && l.depth == 1 && (string(key) == `"text"` || string(key) == `"base64"`) {
			l.field = string(key[1 : len(key)-1])
			l.message.reset()
		}
		l.inString, l.lastString = true, len(l.rest)
	}
	l.rest = append(l.rest, c)
}

// stringPart measures the inside of a string, up to its closing quote or to the first end of a character from stop on.
func stringPart(text []byte, stop int) (n int, closed bool) {
	for n < stop {
		switch {
		case text[n] == '"':
			return n, true
		case text[n] >= utf8.RuneSelf:
			_, size := utf8.DecodeRune(text[n:])
			n += size
		case text[n] != '\\':
			n++
		case !bytes.HasPrefix(text[n:], []byte(`\u`)):
			n += len(`\n`)
		case isSurrogate(text[n:], "89abAB") && isSurrogate(text[n+6:], "cdefCDEF"):
			n += len(`\ud83d\ude00`)
		default:
			n += len(`\u00e9`)
		}
	}
	return min(n, len(text)), false
}

// isSurrogate reports whether text starts with an escape from \uD000 up whose second digit is one of these.
func isSurrogate(text []byte, digits string) bool {
	return len(text) >= 6 && text[0] == '\\' && text[1] == 'u' && text[2]|' ' == 'd' && bytes.ContainsAny(text[3:4], digits)
}

func (l *longJSON) decode(part []byte, isLast bool) (err error) {
	if l.decoded, err = codec.AppendUnquoted(l.decoded, part); err != nil {
		return err
	}
	if l.field == "text" {
		err, l.decoded = l.message.add(l.decoded), l.decoded[:0]
		return err
	}
	l.decoded = bytes.ReplaceAll(bytes.ReplaceAll(l.decoded, []byte("\n"), nil), []byte("\r"), nil)
	whole := len(l.decoded)
	if !isLast {
		whole -= whole % 4
	}
	if err := l.message.reserve(whole); err != nil {
		return err
	}
	if l.message.b, err = base64.StdEncoding.AppendDecode(l.message.b, l.decoded[:whole]); err != nil {
		return fmt.Errorf(`the field "base64": %w`, err)
	}
	l.decoded = l.decoded[whole:]
	return nil
}
