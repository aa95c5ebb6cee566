package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrNoMessage reports valid JSON that is not a line of JSONEncoder's.
var ErrNoMessage = errors.New(`the object has no "text" or "base64" field`)

// errNotUTF8 is for bytes that package json would silently replace with U+FFFD.
var errNotUTF8 = errors.New("bad JSON: not valid UTF-8")

// DecodeJSON appends to dst the message in a line that JSONEncoder wrote.
// Fields other than "text" and "base64" are ignored.
func DecodeJSON(dst, line []byte) ([]byte, error) {
	if !utf8.Valid(line) {
		return dst, errNotUTF8
	}
	if out, ok := decodeUsual(dst, line); ok {
		return out, nil
	}
	var fields map[string]json.RawMessage // a struct would take "Text" for "text"
	err := json.Unmarshal(line, &fields)
	var record struct{ Text, Base64 *string }
	wrongType, isWrong := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isWrong:
		return dst, fmt.Errorf("expected a JSON object, found %s", wrongType.Value)
	case err != nil:
		return dst, fmt.Errorf("bad JSON: %w", err)
	case fields["text"] != nil && json.Unmarshal(fields["text"], &record.Text) != nil:
		return dst, errors.New(`the field "text" is not a string`)
	case fields["base64"] != nil && json.Unmarshal(fields["base64"], &record.Base64) != nil:
		return dst, errors.New(`the field "base64" is not a string`)
	case record.Text != nil && record.Base64 != nil:
		return dst, errors.New(`the object has both a "text" and a "base64" field`)
	case record.Text != nil:
		return append(dst, *record.Text...), nil
	case record.Base64 == nil:
		return dst, ErrNoMessage
	}
	out, err := base64.StdEncoding.AppendDecode(dst, []byte(*record.Base64))
	if err != nil {
		return dst, fmt.Errorf(`the field "base64": %w`, err)
	}
	return out, nil
}

// DecodeTime returns the "time" of a line that DecodeJSON has accepted.
func DecodeTime(line []byte) (time.Time, error) {
	text, ok := skipToTime(line)
	if text = text[:plainPrefix(text)]; !ok || len(text) < len("2027-01-31T14:05:00Z") {
		var fields map[string]json.RawMessage
		var value string
		if json.Unmarshal(line, &fields) != nil || json.Unmarshal(fields["time"], &value) != nil {
			return time.Time{}, errors.New(`the object has no string in a "time" field`)
		}
		text = []byte(value)
	}
	spelled := strings.Replace(strings.ToUpper(string(text)), " ", "T", 1)
	t, err := time.Parse(time.RFC3339Nano, spelled)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", spelled) // as strftime writes a zone
	}
	if err != nil {
		return t, fmt.Errorf("the time %.40q is not written like 2027-01-31T14:05:00.123Z, with a zone", text)
	}
	if t.Unix() < 0 || t.After(time.Unix(0, math.MaxInt64)) {
		return t, fmt.Errorf("the time %q is not between 1970 and 2262", text)
	}
	return t.UTC(), nil
}

// AppendUnquoted appends the text that the inside of a JSON string stands for.
func AppendUnquoted(dst, inside []byte) ([]byte, error) {
	if !utf8.Valid(inside) {
		return dst, errNotUTF8
	}
	if out, ok := appendUnescaped(dst, inside); ok {
		return out, nil
	}
	var text string
	if err := json.Unmarshal(fmt.Appendf(nil, `"%s"`, inside), &text); err != nil {
		return dst, fmt.Errorf("bad JSON: %w", err)
	}
	return append(dst, text...), nil
}

// skipToTime returns a line from the inside of its time on, if it starts exactly as JSONEncoder's lines do.
func skipToTime(line []byte) (_ []byte, ok bool) {
	for _, field := range [...]string{`{"epoch":`, `,"index":`} {
		if line, ok = bytes.CutPrefix(line, []byte(field)); !ok {
			return nil, false
		}
		digits := 0
		for digits < len(line) && line[digits]-'0' <= 9 {
			digits++
		}
		if digits == 0 || digits > 1 && line[0] == '0' {
			return nil, false
		}
		line = line[digits:]
	}
	return bytes.CutPrefix(line, []byte(`,"time":"`))
}

// decodeUsual reads a line exactly as JSONEncoder lays it out, many times faster
// than package json. It leaves any other line, and any rarer escape, to that.
func decodeUsual(dst, line []byte) (_ []byte, ok bool) {
	line, hasTime := skipToTime(line)
	line, hasEnd := bytes.CutSuffix(line[plainPrefix(line):], []byte(`"}`))
	if !hasTime || !hasEnd {
		return nil, false
	}
	if text, ok := bytes.CutPrefix(line, []byte(`","text":"`)); ok {
		return appendUnescaped(dst, text)
	}
	if text, ok := bytes.CutPrefix(line, []byte(`","base64":"`)); ok && plainPrefix(text) == len(text) {
		out, err := base64.StdEncoding.AppendDecode(dst, text)
		return out, err == nil
	}
	return nil, false
}

// appendUnescaped appends the inside of a JSON string, unless it is wrong or has a rare escape.
func appendUnescaped(dst, text []byte) (_ []byte, ok bool) {
	const escapes, escaped = `"\nrt`, "\"\\\n\r\t"
	for len(text) > 0 {
		n := plainPrefix(text)
		for n < len(text) && text[n] >= utf8.RuneSelf {
			n++
		}
		switch {
		case n > 0:
			dst, text = append(dst, text[:n]...), text[n:]
		case len(text) < 2 || text[0] != '\\':
			return nil, false
		case text[1] == 'u' && len(text) >= 6:
			r, err := strconv.ParseUint(string(text[2:6]), 16, 16)
			if err != nil || utf16.IsSurrogate(rune(r)) {
				return nil, false
			}
			dst, text = utf8.AppendRune(dst, rune(r)), text[6:]
		default:
			i := strings.IndexByte(escapes, text[1])
			if i < 0 {
				return nil, false
			}
			dst, text = append(dst, escaped[i]), text[2:]
		}
	}
	return dst, true
}
