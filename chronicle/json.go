package chronicle

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/chronq/chronq/internal/codec"
)

const (
	// MaxWireDepth is how deeply the values of a message may be nested for AppendJSON to decode it.
	MaxWireDepth = 100
	// MaxWireSize is the size in bytes of the largest message that AppendJSON decodes.
	MaxWireSize = 128 << 20
)

// AppendJSON decodes a message that was written as BinaryWire, and appends it to dst as one JSON value.
// Nothing marks a message as wire, so it is parsed strictly: for any other bytes, and past the limits above,
// AppendJSON returns dst unchanged and false.
//
//	fields, a map, or a method call     {"name":value,…}; several arguments make an array
//	fields that repeat, or bare values  [{"name":value},value,…]; a message of one bare value is that value
//	a field or a method with a number   {"12":value}
//	a value with its type               {"@com.example.Order":value}
//	bytes, or a block that is not wire  {"@bytes":"base64"}
//	an entry whose key is an object     {"@key":key,"@value":value}
//	times, UUIDs, NaN and infinities    strings
func AppendJSON(dst, msg []byte) (_ []byte, ok bool) {
	if len(msg) == 0 || len(msg) > MaxWireSize {
		return dst, false
	}
	w := jsonWriters.Get().(*jsonWriter)
	w.out, w.items, w.tooDeep = dst, w.items[:0], false
	if ok = w.block(msg, 0) && !w.tooDeep; ok {
		dst = w.out
	}
	w.out = nil
	jsonWriters.Put(w)
	return dst, ok
}

var jsonWriters = sync.Pool{New: func() any { return new(jsonWriter) }}

// jsonWriter turns tokens into JSON. Its methods report false when the tokens are not valid wire.
type jsonWriter struct {
	out     []byte
	items   []item   // the named items of the blocks that are open, innermost last
	names   [][]byte // scratch space for repeats
	text    []byte   // scratch space for converting text
	tooDeep bool
}

// item is where a name and its value lie in the output.
type item struct{ start, value, end int }

// block writes the items of a block with commas between them, and then picks the brackets that suit them.
func (w *jsonWriter) block(wire []byte, depth int) bool {
	start, outer, count := len(w.out), len(w.items), 0
	defer func() { w.items = w.items[:outer] }()
	w.out = append(w.out, '[')
	s := scanner{rest: wire}
	for t := s.next(); t.kind != tokenEnd; t = s.next() {
		// Every ASCII letter is a valid small integer, so plain text would pass for wire without this.
		if depth == 0 && (t.kind == tokenSmallInt || t.kind == tokenBytes) {
			return false
		}
		if count++; count > 1 {
			w.out = append(w.out, ',')
		}
		if !w.item(&s, t, depth) {
			return false
		}
	}
	switch named := w.items[outer:]; {
	case depth == 0 && count == 1 && len(named) == 0:
		w.out = slices.Delete(w.out, start, start+1)
	case len(named) == count && (count > 0 || depth == 0) && !w.repeats(named):
		w.out[start] = '{'
		w.out = append(w.out, '}')
	default:
		w.wrapEach(named)
		w.out = append(w.out, ']')
	}
	return true
}

// item writes a bare value, or a name and its value.
func (w *jsonWriter) item(s *scanner, t *token, depth int) bool {
	start := len(w.out)
	switch t.kind {
	case tokenName:
		if !w.name(t.body) {
			return false
		}
	case tokenNumber:
		if t.integer == -1 {
			w.out = append(w.out, `"history"`...)
		} else {
			w.out = append(strconv.AppendInt(append(w.out, '"'), t.integer, 10), '"')
		}
	case tokenKey:
		if !w.value(s, s.next(), depth) {
			return false
		}
		switch w.out[start] {
		case '{', '[':
			w.out = append(slices.Insert(w.out, start, []byte(`{"@key":`)...), `,"@value":`...)
			ok := w.value(s, s.next(), depth)
			w.out = append(w.out, '}')
			return ok
		case '"':
		default:
			w.out = append(slices.Insert(w.out, start, '"'), '"')
		}
	default:
		return w.value(s, t, depth)
	}
	w.out = append(w.out, ':')
	value := len(w.out)
	ok := w.value(s, s.next(), depth)
	w.items = append(w.items, item{start, value, len(w.out)})
	return ok
}

// repeats reports whether two of the items have the same name.
func (w *jsonWriter) repeats(items []item) bool {
	// Most names differ in their length or their last letter, and that is much quicker to see.
	var seen [4]uint64
	alike := false
	for _, it := range items {
		hash := uint8(it.value-it.start)*29 + w.out[it.value-3]
		alike = alike || seen[hash/64]>>(hash%64)&1 != 0
		seen[hash/64] |= 1 << (hash % 64)
	}
	if !alike {
		return false
	}
	w.names = w.names[:0]
	for _, it := range items {
		w.names = append(w.names, w.out[it.start:it.value])
	}
	defer clear(w.names)
	slices.SortFunc(w.names, bytes.Compare)
	return len(slices.CompactFunc(w.names, bytes.Equal)) < len(items)
}

// wrapEach puts braces around each of the items, which makes it an object of its own.
func (w *jsonWriter) wrapEach(items []item) {
	if len(items) == 0 {
		return
	}
	at := items[0].start
	old := bytes.Clone(w.out[at:])
	w.out = w.out[:at]
	for _, it := range items {
		w.out = append(append(w.out, old[:it.start-at]...), '{')
		w.out = append(append(w.out, old[it.start-at:it.end-at]...), '}')
		old, at = old[it.end-at:], it.end
	}
	w.out = append(w.out, old...)
}

func (w *jsonWriter) value(s *scanner, t *token, depth int) bool {
	if w.tooDeep = w.tooDeep || depth > MaxWireDepth; w.tooDeep {
		return false
	}
	switch t.kind {
	case tokenType:
		w.out = append(w.out, '{')
		quote := len(w.out)
		if !w.string(t.body) {
			return false
		}
		w.out = append(slices.Insert(w.out, quote+1, '@'), ':')
		ok := w.value(s, s.next(), depth+1)
		w.out = append(w.out, '}')
		return ok
	case tokenBlock:
		w.nested(t.body, depth+1)
	case tokenBytes:
		w.bytes(t.body)
	case tokenLongs:
		w.longs(t.body[:8*t.integer])
	case tokenHistory:
		w.history(t.body)
	case tokenSmallInt, tokenInt:
		w.out = strconv.AppendInt(w.out, t.integer, 10)
	case tokenFloat:
		w.float(t.float)
	case tokenString:
		return w.string(t.body)
	case tokenUUID:
		high, low := le.Uint64(t.body), le.Uint64(t.body[8:])
		w.out = fmt.Appendf(w.out, `"%08x-%04x-%04x-%04x-%012x"`, high>>32, uint16(high>>16), uint16(high), low>>48, low<<16>>16)
	case tokenFalse:
		w.out = append(w.out, "false"...)
	case tokenTrue:
		w.out = append(w.out, "true"...)
	case tokenNull:
		w.out = append(w.out, "null"...)
	default:
		return false
	}
	return true
}

// nested writes the contents of a nested block. Objects may write anything there, so what is not wire stays bytes.
func (w *jsonWriter) nested(wire []byte, depth int) {
	s := scanner{rest: wire}
	if t := s.next(); len(s.rest) == 0 && (t.kind == tokenBytes || t.kind == tokenLongs || t.kind == tokenHistory) {
		w.value(&s, t, depth) // the block is only a wrapper
		return
	}
	if start := len(w.out); !w.block(wire, depth) && !w.tooDeep {
		w.out = w.out[:start]
		w.bytes(wire)
	}
}

func (w *jsonWriter) bytes(b []byte) {
	w.out = append(base64.StdEncoding.AppendEncode(append(w.out, `{"@bytes":"`...), b), `"}`...)
}

func (w *jsonWriter) longs(b []byte) {
	w.out = append(w.out, '[')
	for i := 0; i < len(b); i += 8 {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.out = strconv.AppendInt(w.out, int64(le.Uint64(b[i:])), 10)
	}
	w.out = append(w.out, ']')
}

// history writes the compact form of a message's history the way Java writes the long form: each source's id and then its index.
func (w *jsonWriter) history(b []byte) {
	n := int(b[0])
	ids, indexes, timings := b[1:], b[1+4*n:], b[2+12*n:]
	w.text = w.text[:0]
	for i := range n {
		w.text = append(le.AppendUint64(w.text, uint64(int32(le.Uint32(ids[4*i:])))), indexes[8*i:][:8]...)
	}
	w.out = append(w.out, `{"sources":`...)
	w.longs(w.text)
	w.out = append(w.out, `,"timings":`...)
	w.longs(timings)
	w.out = append(w.out, '}')
}

func (w *jsonWriter) float(f float64) {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		w.out = append(w.out, `"NaN"`...)
	case math.IsInf(f, 1):
		w.out = append(w.out, `"Infinity"`...)
	case math.IsInf(f, -1):
		w.out = append(w.out, `"-Infinity"`...)
	case f == 1<<63: // Java finds that its largest long survives a round trip through a float, and writes it as one
		w.out = strconv.AppendInt(w.out, math.MaxInt64, 10)
	case f == math.Trunc(f) && size <= 1<<63: // it may have been a long, so every digit counts
		w.out = strconv.AppendInt(w.out, int64(f), 10)
	case size < 1e-6 || size >= 1e21:
		w.out = strconv.AppendFloat(w.out, f, 'e', -1, 64)
	default:
		w.out = strconv.AppendFloat(w.out, f, 'f', -1, 64)
	}
}

// name writes a name, which has one byte for each character. One with a control character is taken for raw bytes.
func (w *jsonWriter) name(latin1 []byte) (ok bool) {
	if !slices.ContainsFunc(latin1, func(c byte) bool { return c < '0' || c > 'z' || c == '\\' }) { // nothing to escape
		w.out = append(append(append(w.out, '"'), latin1...), '"')
		return true
	}
	w.text = w.text[:0]
	for _, c := range latin1 {
		if c < ' ' {
			return false
		}
		w.text = utf8.AppendRune(w.text, rune(c))
	}
	w.out, ok = codec.AppendJSONString(w.out, w.text)
	return ok
}

// string writes text. Java encodes each half of a surrogate pair by itself, which is not valid UTF-8, so those are joined.
func (w *jsonWriter) string(s []byte) (ok bool) {
	start := len(w.out)
	if w.out, ok = codec.AppendJSONString(w.out, s); ok {
		return true
	}
	for w.text = w.text[:0]; len(s) > 0; {
		if first := surrogate(s); first == 0 {
			w.text, s = append(w.text, s[0]), s[1:]
		} else if r := utf16.DecodeRune(first, surrogate(s[3:])); r != utf8.RuneError {
			w.text, s = utf8.AppendRune(w.text, r), s[6:]
		} else {
			w.text, s = utf8.AppendRune(w.text, utf8.RuneError), s[3:]
		}
	}
	w.out, ok = codec.AppendJSONString(w.out[:start], w.text)
	return ok
}

// surrogate returns the half of a surrogate pair that s starts with, or 0.
func surrogate(s []byte) rune {
	if len(s) < 3 || s[0] != 0xed || s[1]&0xe0 != 0xa0 || s[2]&0xc0 != 0x80 {
		return 0
	}
	return 0xd000 | rune(s[1]&0x3f)<<6 | rune(s[2]&0x3f)
}
