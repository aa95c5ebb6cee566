package protobuf_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/tailer"
	"github.com/chronq/chronq/typed"
	"github.com/chronq/chronq/typed/protobuf"
)

func TestAGeneratedMessageComesBack(t *testing.T) {
	dir, objects := testq.Dir(t), protobuf.Type(7, &structpb.Struct{})
	w, err := typed.NewWriter(testq.Appender(t, dir), objects)
	require.NoError(t, err)
	full, err := structpb.NewStruct(map[string]any{"a": 1.5, "b": []any{"x", map[string]any{"c": nil}}})
	require.NoError(t, err)
	want := []*structpb.Struct{full, {}, full}
	for _, v := range want {
		_, err := w.Append(v)
		require.NoError(t, err)
	}
	var got []*structpb.Struct
	r, err := typed.NewReader(dir, typed.On(objects, func(_ tailer.Message, v *structpb.Struct) error { got = append(got, v); return nil }))
	require.NoError(t, err)
	in := testq.Tailer(t, dir, tailer.ZeroCopy())
	for msg, err := range in.All() {
		require.NoError(t, err)
		require.NoError(t, r.Handle(msg))
	}
	require.NoError(t, in.Close()) // the values must not point into the mapping
	require.Len(t, got, len(want))
	for i := range want {
		require.True(t, proto.Equal(want[i], got[i]))
	}
}

// order returns an empty message of one version of shop.Order, given its fields and those of shop.Leg.
func order(t *testing.T, fields, legFields string) *dynamicpb.Message {
	var file descriptorpb.FileDescriptorProto
	require.NoError(t, prototext.Unmarshal([]byte(`name: "shop.proto" package: "shop" syntax: "proto3"
		message_type { name: "Order" field { name: "leg" number: 9 type: TYPE_MESSAGE type_name: "Leg" } `+fields+` }
		message_type { name: "Leg" `+legFields+` }`), &file))
	d, err := protodesc.NewFile(&file, nil)
	require.NoError(t, err)
	return dynamicpb.NewMessage(d.Messages().Get(0))
}

func TestFieldsMayComeAndGoButNotChange(t *testing.T) {
	const (
		id    = `field { name: "id" number: 1 type: TYPE_UINT64 }`
		note  = `field { name: "note" number: 2 type: TYPE_STRING }`
		price = `field { name: "price" number: 1 type: TYPE_DOUBLE }`
	)
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	oldest := protobuf.Type(1, order(t, id, ""))
	for _, version := range []*dynamicpb.Message{order(t, id, ""), order(t, id+note, price), order(t, id, ""), order(t, `field { name: "key" number: 1 type: TYPE_UINT64 }`, "")} {
		w, err := typed.NewWriter(a, protobuf.Type(1, version))
		require.NoError(t, err)
		if version.Descriptor().Fields().ByName("note") != nil {
			require.NoError(t, prototext.Unmarshal([]byte(`id: 5 note: "new" leg { price: 2 }`), version))
			_, err = w.Append(version)
			require.NoError(t, err)
		}
	}
	require.Len(t, a.Checkpoints(), 3, "each version is stored once")
	old, err := oldest.Unmarshal([]byte(testq.ReadAll(t, dir)[0]))
	require.NoError(t, err)
	require.EqualValues(t, 5, old.Get(old.Descriptor().Fields().ByName("id")).Uint())

	types, err := typed.Descriptions(dir)
	require.NoError(t, err)
	var names []string
	for _, f := range append(types[0].Fields, types[0].Messages["shop.Leg"]...) {
		names = append(names, f.Name)
	}
	require.Equal(t, []string{"key", "note", "leg", "price"}, names)

	for why, version := range map[string]*dynamicpb.Message{
		"field id is uint64 in the queue, and string here":          order(t, `field { name: "id" number: 1 type: TYPE_STRING }`, ""),
		"field id is uint64 in the queue, and repeated uint64 here": order(t, `field { name: "id" number: 1 type: TYPE_UINT64 label: LABEL_REPEATED }`, ""),
		"field id has number 1 in the queue, and 3 here":            order(t, `field { name: "id" number: 3 type: TYPE_UINT64 }`, ""),
		"field size is string in the queue, and int32 here":         order(t, `field { name: "size" number: 2 type: TYPE_INT32 }`, ""),
		"field leg.price is double in the queue, and int64 here":    order(t, id, `field { name: "price" number: 1 type: TYPE_INT64 }`),
	} {
		_, err := typed.NewWriter(a, protobuf.Type(1, version))
		require.ErrorIs(t, err, typed.ErrIncompatible)
		require.ErrorContains(t, err, why)
		_, err = typed.NewReader(dir, typed.On(protobuf.Type(1, version), nil))
		require.ErrorContains(t, err, why)
	}
}
