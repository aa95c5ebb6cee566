package forward

import (
	"bytes"
	"encoding/json"
)

const jsonSpace = " \t\r\n"

// resendField sets one top-level field of JSON objects to true.
type resendField struct {
	name   string
	quoted []byte
}

// newResendField returns nil for an empty name.
func newResendField(name string) *resendField {
	if name == "" {
		return nil
	}
	var quoted bytes.Buffer
	e := json.NewEncoder(&quoted)
	e.SetEscapeHTML(false)
	_ = e.Encode(name) // a string always encodes
	return &resendField{name: name, quoted: bytes.TrimSpace(quoted.Bytes())}
}

// appendMarked appends msg to dst, with the field set if msg is a JSON object. No other byte changes.
func (f *resendField) appendMarked(dst, msg []byte) []byte {
	if !bytes.HasPrefix(bytes.TrimLeft(msg, jsonSpace), []byte("{")) || !json.Valid(msg) {
		return append(dst, msg...)
	}
	// Without its name, or an escape that could spell it, there is no need to walk the members.
	if bytes.Contains(msg, []byte(f.name)) || bytes.IndexByte(msg, '\\') >= 0 {
		if marked, found := f.replace(dst, msg); found {
			return marked
		}
	}
	members := bytes.TrimRight(msg[:bytes.LastIndexByte(msg, '}')], jsonSpace)
	dst = append(dst, members...)
	if members[len(members)-1] != '{' {
		dst = append(dst, ',')
	}
	dst = append(append(dst, f.quoted...), ":true"...)
	return append(dst, msg[len(members):]...)
}

// replace sets the field wherever the valid object msg has it. If the name occurs twice, parsers differ on which one counts.
func (f *resendField) replace(dst, msg []byte) (marked []byte, found bool) {
	d := json.NewDecoder(bytes.NewReader(msg))
	_, _ = d.Token() // the opening brace
	var value json.RawMessage
	copied := 0
	for d.More() {
		key, err := d.Token()
		if err != nil || d.Decode(&value) != nil {
			break
		}
		if key == f.name {
			end := int(d.InputOffset())
			dst = append(append(dst, msg[copied:end-len(value)]...), "true"...)
			copied, found = end, true
		}
	}
	if !found {
		return dst, false
	}
	return append(dst, msg[copied:]...), true
}
