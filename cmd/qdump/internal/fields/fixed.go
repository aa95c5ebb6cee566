package fields

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/chronq/chronq/typed"
)

// fixedFields writes the fields of a struct that b begins with, and returns the rest of b.
func (p *printer) fixedFields(fields []typed.Field, b []byte) []byte {
	for i := range fields {
		f, before, opened := &fields[i], len(p.out), p.opened
		p.key(f.Name)
		b = p.fixedValue(f, f.Lengths, b)
		if f.Name == "_" { // padding
			p.out, p.opened = p.out[:before], opened
		}
	}
	return b
}

// fixedValue writes an array of the given lengths or, if there are none, one value of the field's type.
func (p *printer) fixedValue(f *typed.Field, lengths []int, b []byte) []byte {
	switch {
	case len(lengths) == 1 && f.Type == "uint8":
		array, rest := p.take(b, lengths[0])
		if text := bytes.TrimRight(array, "\x00"); isText(text) {
			p.text(string(text))
		} else {
			p.bytes(array)
		}
		return rest
	case len(lengths) > 0:
		p.open('[')
		for i, left := 0, -1; i < lengths[0] && len(b) != left && !p.malformed; i++ { // one element stands for any number that take no bytes
			left = len(b)
			p.separate()
			b = p.fixedValue(f, lengths[1:], b)
		}
		p.close(']')
		return b
	case f.Type == "struct":
		p.open('{')
		b = p.fixedFields(f.Fields, b)
		p.close('}')
		return b
	}
	size := scalarSize(f.Type)
	raw, rest := p.take(b, size)
	var word [8]byte
	copy(word[:], raw)
	switch n, unused := binary.LittleEndian.Uint64(word[:]), 64-8*len(raw); {
	case p.malformed:
	case f.Type == "bool":
		p.bool(n != 0)
	case f.Type == "float32":
		p.float(float64(math.Float32frombits(uint32(n))), 32)
	case f.Type == "float64":
		p.float(math.Float64frombits(n), 64)
	case f.Type[0] == 'u':
		p.uint(n)
	default:
		p.int(int64(n) << unused >> unused)
	}
	return rest
}

// scalarSize returns the size in bytes of a type, or -1 if it does not know the type.
func scalarSize(name string) int {
	switch name {
	case "bool", "int8", "uint8":
		return 1
	case "int16", "uint16":
		return 2
	case "int32", "uint32", "float32":
		return 4
	case "int64", "uint64", "float64":
		return 8
	}
	return -1
}

// take splits n bytes from b. If b does not have them, the message is malformed.
func (p *printer) take(b []byte, n int) (taken, rest []byte) {
	if n < 0 || n > len(b) {
		p.malformed = true
		return nil, nil
	}
	return b[:n], b[n:]
}
