package fields

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/chronq/chronq/typed"
)

// maxDepth is how deeply messages may be nested, as in protobuf's libraries for C++ and Java.
const maxDepth = 100

// record is one occurrence of a field on the wire.
type record struct {
	number   int32
	wireType protowire.Type
	n        uint64 // the value of a varint, or the bits of a fixed number
	bytes    []byte // the value of anything else
}

// protobufFields writes the fields of an encoded message, and behind them those that are not described, as #NUMBER.
// A field that is absent is left out if its absence means something, and is otherwise written with its zero value.
func (p *printer) protobufFields(fields []typed.Field, b []byte, depth int) {
	var room [16]record
	records := room[:0]
	for p.malformed = p.malformed || depth > maxDepth; len(b) > 0 && !p.malformed; {
		number, wireType, n := protowire.ConsumeTag(b)
		_, b = p.take(b, n)
		r := record{number: int32(number), wireType: wireType}
		b = p.consumeValue(&r, b)
		records = append(records, r)
	}
	if p.malformed {
		return
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.number, b.number) })
	described := 0
	for i := range fields {
		f := &fields[i]
		own := withNumber(records, f.Number)
		described += len(own)
		if len(own) > 0 || !f.Optional {
			p.key(f.Name)
			p.protobufField(f, own, depth)
		}
	}
	for described < len(records) && len(records) > 0 {
		own := withNumber(records, records[0].number)
		records = records[len(own):]
		if slices.ContainsFunc(fields, func(f typed.Field) bool { return f.Number == own[0].number }) {
			described -= len(own)
		} else {
			p.undescribed(own)
		}
	}
}

func withNumber(sorted []record, number int32) []record {
	first, _ := slices.BinarySearchFunc(sorted, number, func(r record, n int32) int { return cmp.Compare(r.number, n) })
	next := first
	for next < len(sorted) && sorted[next].number == number {
		next++
	}
	return sorted[first:next]
}

// consumeValue fills in the value of r from the start of b, and returns the rest of b.
func (p *printer) consumeValue(r *record, b []byte) []byte {
	size := -1
	switch r.wireType {
	case protowire.VarintType:
		r.n, size = protowire.ConsumeVarint(b)
	case protowire.Fixed32Type:
		var n uint32
		n, size = protowire.ConsumeFixed32(b)
		r.n = uint64(n)
	case protowire.Fixed64Type:
		r.n, size = protowire.ConsumeFixed64(b)
	case protowire.BytesType:
		r.bytes, size = protowire.ConsumeBytes(b)
	case protowire.StartGroupType:
		r.bytes, size = protowire.ConsumeGroup(protowire.Number(r.number), b)
	}
	_, b = p.take(b, size)
	return b
}

func wireTypeOf(f *typed.Field) protowire.Type {
	switch f.Type {
	case "fixed32", "sfixed32", "float":
		return protowire.Fixed32Type
	case "fixed64", "sfixed64", "double":
		return protowire.Fixed64Type
	case "string", "bytes", "message":
		return protowire.BytesType
	case "group":
		return protowire.StartGroupType
	}
	return protowire.VarintType
}

// protobufField writes the value that a field's records add up to. A map is a list of keys and values.
func (p *printer) protobufField(f *typed.Field, records []record, depth int) {
	wireType := wireTypeOf(f)
	isMessage := f.Type == "message" || f.Type == "group"
	if !f.Repeated {
		last := record{wireType: wireType}
		for i, r := range records { // a later value replaces an earlier one, but the parts of a message are joined
			if isMessage && i > 0 {
				r.bytes = append(last.bytes, r.bytes...)
			} else {
				r.bytes = slices.Clip(r.bytes) // so that append does not write to the queue
			}
			last = r
		}
		p.protobufValue(f, last, depth)
		return
	}
	p.open('[')
	for _, r := range records {
		if r.wireType != protowire.BytesType || wireType == protowire.BytesType || isMessage {
			p.separate()
			p.protobufValue(f, r, depth)
			continue
		}
		for packed := r.bytes; len(packed) > 0; {
			item := record{wireType: wireType}
			packed = p.consumeValue(&item, packed)
			p.separate()
			p.protobufValue(f, item, depth)
		}
	}
	p.close(']')
}

func (p *printer) protobufValue(f *typed.Field, r record, depth int) {
	if p.malformed = p.malformed || r.wireType != wireTypeOf(f); p.malformed {
		return
	}
	switch f.Type {
	case "message", "group":
		p.open('{')
		p.protobufFields(p.layout.Messages[f.Ref], r.bytes, depth+1)
		p.close('}')
	case "string":
		if utf8.Valid(r.bytes) {
			p.text(string(r.bytes))
		} else {
			p.bytes(r.bytes)
		}
	case "bytes":
		p.bytes(r.bytes)
	case "enum":
		if name, ok := p.layout.Enums[f.Ref][int32(r.n)]; ok {
			p.text(name)
		} else {
			p.unknownField = f.Number
			p.int(int64(int32(r.n)))
		}
	case "bool":
		p.bool(r.n != 0)
	case "float":
		p.float(float64(math.Float32frombits(uint32(r.n))), 32)
	case "double":
		p.float(math.Float64frombits(r.n), 64)
	case "int32", "sfixed32":
		p.int(int64(int32(r.n)))
	case "int64", "sfixed64":
		p.int(int64(r.n))
	case "sint32", "sint64":
		p.int(protowire.DecodeZigZag(r.n))
	default:
		p.uint(r.n)
	}
}

// undescribed writes the records of one field that the description does not have.
func (p *printer) undescribed(records []record) {
	p.unknownField = records[0].number
	p.key("#" + strconv.Itoa(int(records[0].number)))
	p.open('[')
	for _, r := range records {
		p.separate()
		if r.bytes != nil {
			p.textOrBytes(r.bytes)
		} else {
			p.uint(r.n)
		}
	}
	p.close(']')
}
