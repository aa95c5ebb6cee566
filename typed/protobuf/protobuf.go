// Package protobuf makes protobuf messages into types of package typed. It is a package of its own so that other programs do not link protobuf.
//
// A type's name is its message's full name. Its fields may be added, removed and renamed. Giving a field another type or number is incompatible.
package protobuf

import (
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/chronq/chronq/typed"
)

// Type returns the type of the messages that are like example, as in Type(1, &pb.Order{}). A Reader gives each handler a new message, which it may keep.
func Type[T proto.Message](tag uint16, example T) *typed.Type[T] {
	messageType := example.ProtoReflect().Type()
	return typed.New[T](tag, string(messageType.Descriptor().FullName()), codec[T]{messageType})
}

type codec[T proto.Message] struct{ messageType protoreflect.MessageType }

func (codec[T]) MaxSize(v T) int { return proto.Size(v) }

func (codec[T]) Encode(dst []byte, v T) (int, error) {
	out, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(dst[:0], v) // MaxSize has just measured it
	if len(out) > len(dst) {
		return 0, errors.New("the message grew while it was being written")
	}
	if len(out) > 0 && &out[0] != &dst[0] { // for messages without generated code, the library may use memory of its own
		copy(dst, out)
	}
	return len(out), err
}

func (c codec[T]) Decode(src []byte) (T, error) {
	v := c.messageType.New().Interface().(T)
	return v, proto.Unmarshal(src, v)
}

func (c codec[T]) Layout() typed.Layout {
	l := typed.Layout{Encoding: typed.EncodingProtobuf, Messages: map[string][]typed.Field{}, Enums: map[string]map[int32]string{}}
	l.Fields = describe(&l, c.messageType.Descriptor())
	return l
}

// describe returns the fields of a message, and adds the messages and enums that they refer to.
func describe(l *typed.Layout, message protoreflect.MessageDescriptor) (fields []typed.Field) {
	for i := range message.Fields().Len() {
		d := message.Fields().Get(i)
		f := typed.Field{
			Name: string(d.Name()), Type: d.Kind().String(), Number: int32(d.Number()),
			Repeated: d.Cardinality() == protoreflect.Repeated, Optional: d.HasPresence(),
		}
		switch {
		case d.Message() != nil:
			f.Ref = string(d.Message().FullName())
			if _, seen := l.Messages[f.Ref]; !seen {
				l.Messages[f.Ref] = nil // for it may contain itself
				l.Messages[f.Ref] = describe(l, d.Message())
			}
		case d.Enum() != nil:
			f.Ref = string(d.Enum().FullName())
			names := map[int32]string{}
			for values, j := d.Enum().Values(), 0; j < values.Len(); j++ {
				number := values.Get(j).Number()
				names[int32(number)] = string(values.ByNumber(number).Name()) // the first of several aliases
			}
			l.Enums[f.Ref] = names
		}
		fields = append(fields, f)
	}
	return fields
}
