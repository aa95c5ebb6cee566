package fields

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/typed"
)

// printer writes one message. As text it looks like this, with quotes only where they are needed:
//
//	Order id=7 symbol=ACME note="two words" legs=[{price=1.5} {price=2}]
type printer struct {
	out    []byte
	json   bool
	layout *typed.Layout

	opened       bool  // nothing follows the last bracket yet
	malformed    bool  // the bytes do not fit the layout
	unknownField int32 // the number of a protobuf field that the layout does not have, or 0
}

func (p *printer) message(name string, value []byte) {
	if p.json {
		p.open('{')
	} else {
		p.text(name)
	}
	start := len(p.out)
	switch p.layout.Encoding {
	case typed.EncodingFixed:
		p.malformed = len(p.fixedFields(p.layout.Fields, value)) > 0 || p.malformed
	case typed.EncodingProtobuf:
		p.protobufFields(p.layout.Fields, value, 0)
	default:
		p.key("value")
		p.textOrBytes(value)
	}
	if p.malformed {
		p.out, p.opened = p.out[:start], p.json
		p.key("malformed")
		p.bytes(value)
	}
	if p.json {
		p.close('}')
	}
}

func (p *printer) open(bracket byte)  { p.out, p.opened = append(p.out, bracket), true }
func (p *printer) close(bracket byte) { p.out, p.opened = append(p.out, bracket), false }

// separate begins the next item of an object or a list.
func (p *printer) separate() {
	switch {
	case p.opened:
		p.opened = false
	case p.json:
		p.out = append(p.out, ',')
	default:
		p.out = append(p.out, ' ')
	}
}

func (p *printer) key(name string) {
	p.separate()
	p.text(name)
	if p.json {
		p.out = append(p.out, ':')
	} else {
		p.out = append(p.out, '=')
	}
}

// text writes valid UTF-8 so that neither a terminal nor a reader of the line can take it for anything else.
func (p *printer) text(s string) {
	switch word := isWord(s); {
	case word && p.json:
		p.out = append(append(append(p.out, '"'), s...), '"')
	case word:
		p.out = append(p.out, s...)
	case p.json:
		p.out = AppendJSONString(p.out, s)
	default:
		p.out = strconv.AppendQuote(p.out, s)
	}
}

// AppendJSONString appends s in quotes, with the escapes that the text of a message gets.
func AppendJSONString(dst []byte, s string) []byte {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string cannot fail
	return append(dst, codec.EscapeHidden(bytes.TrimSpace(quoted.Bytes()))...)
}

func isWord(s string) bool {
	for i := range len(s) {
		switch c := s[i]; c {
		case '"', '\\', '=', '[', ']', '{', '}':
			return false
		default:
			if c <= ' ' || c >= 0x7f {
				return false
			}
		}
	}
	return s != ""
}

// bytes writes 0x and the bytes in hexadecimal.
func (p *printer) bytes(b []byte) {
	p.quoteInJSON()
	p.out = hex.AppendEncode(append(p.out, "0x"...), b)
	p.quoteInJSON()
}

func (p *printer) quoteInJSON() {
	if p.json {
		p.out = append(p.out, '"')
	}
}

// textOrBytes writes b as text if it is UTF-8 without control bytes other than white space.
func (p *printer) textOrBytes(b []byte) {
	if isText(b) {
		p.text(string(b))
	} else {
		p.bytes(b)
	}
}

func isText(b []byte) bool {
	return utf8.Valid(b) && !bytes.ContainsFunc(b, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' })
}

func (p *printer) int(n int64)   { p.out = strconv.AppendInt(p.out, n, 10) }
func (p *printer) uint(n uint64) { p.out = strconv.AppendUint(p.out, n, 10) }
func (p *printer) bool(b bool)   { p.out = strconv.AppendBool(p.out, b) }

// float writes the shortest digits that read back as f. JSON has no numbers for NaN and the infinities, so there they are strings.
func (p *printer) float(f float64, bits int) {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		p.text(strconv.FormatFloat(f, 'g', -1, bits))
	case size != 0 && (size < 1e-6 || size >= 1e21):
		p.out = strconv.AppendFloat(p.out, f, 'e', -1, bits)
	default:
		p.out = strconv.AppendFloat(p.out, f, 'f', -1, bits)
	}
}
