package typed

import (
	"cmp"
	"fmt"
	"reflect"
	"unsafe"
)

// Fixed returns a type for a struct of fixed size, which is written and read without allocating. The tag, the name and the
// struct's fields must never change once a queue has seen them: to add a field, make a new type with a new tag.
//
// The fields may be bools, integers of a stated size, floats, and arrays and structs of those. They are stored as package encoding/binary
// stores them: little-endian and without padding. A struct that has no padding in memory either is copied in one piece, which is fastest.
// A field is described by its Go name, or by the name in a tag such as `typed:"price"`. qdump prints a byte array as text if it is that.
//
// Fixed panics if T is not such a struct, or the name is empty.
func Fixed[T any](tag uint16, name string) *Type[T] {
	goType := reflect.TypeFor[T]()
	if goType.Kind() != reflect.Struct {
		panic(fmt.Sprintf("typed: %v is not a struct", goType))
	}
	layout := &fixedLayout{}
	t := newType[T](tag, name, Layout{Encoding: EncodingFixed, Fields: describeStruct(goType, goType.String())})
	layout.add(goType, 0)
	layout.plain = layout.size == int(goType.Size()) && len(layout.bools) == 0 && layout.size > 0
	t.fixed = layout
	return t
}

// describeStruct returns the fields of a struct. path names the struct in a panic.
func describeStruct(t reflect.Type, path string) (fields []Field) {
	for goField := range t.Fields() {
		f, element := Field{Name: cmp.Or(goField.Tag.Get("typed"), goField.Name)}, goField.Type
		for ; element.Kind() == reflect.Array; element = element.Elem() {
			f.Lengths = append(f.Lengths, element.Len())
		}
		switch f.Type = element.Kind().String(); element.Kind() {
		case reflect.Struct:
			f.Fields = describeStruct(element, path+"."+goField.Name)
		case reflect.Bool, reflect.Float32, reflect.Float64,
			reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		default:
			panic(fmt.Sprintf("typed: %s.%s is a %v, which has no fixed size: use bools, floats, integers such as int64, and arrays such as [8]byte",
				path, goField.Name, goField.Type))
		}
		fields = append(fields, f)
	}
	return fields
}

// fixedLayout says how to copy a struct between memory and a message. Like the queue's own format, it assumes a little-endian processor.
type fixedLayout struct {
	size  int       // in a message
	plain bool      // a message's bytes are the struct's, whatever they are
	runs  []byteRun // the parts between padding
	bools []int     // offsets in memory
}

// byteRun is bytes that follow each other both in memory and in a message.
type byteRun struct{ offset, size int }

// add adds a value that lies at an offset in the struct.
func (l *fixedLayout) add(t reflect.Type, offset int) {
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			l.add(f.Type, offset+int(f.Offset))
		}
	case reflect.Array:
		for i := range t.Len() {
			l.add(t.Elem(), offset+i*int(t.Elem().Size()))
		}
	default:
		if t.Kind() == reflect.Bool {
			l.bools = append(l.bools, offset)
		}
		if last := len(l.runs) - 1; last < 0 || l.runs[last].offset+l.runs[last].size != offset {
			l.runs = append(l.runs, byteRun{offset: offset})
		}
		l.runs[len(l.runs)-1].size += int(t.Size())
		l.size += int(t.Size())
	}
}

func (l *fixedLayout) encode(value, memory []byte) {
	for _, run := range l.runs {
		value = value[copy(value, memory[run.offset:][:run.size]):]
	}
}

func (l *fixedLayout) decode(memory, value []byte) {
	for _, run := range l.runs {
		value = value[copy(memory[run.offset:][:run.size], value):]
	}
	for _, offset := range l.bools { // compiled code relies on a bool being 0 or 1
		memory[offset] = min(memory[offset], 1)
	}
}

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }
