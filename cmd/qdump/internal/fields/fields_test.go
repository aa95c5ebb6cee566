package fields

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/typed"
	"github.com/chronq/chronq/typed/protobuf"
)

type example struct {
	description typed.Description
	msg         []byte
	text, json  string
}

func newExample[T any](t *testing.T, of *typed.Type[T], v T, text, json string) example {
	msg, err := of.Marshal(nil, v)
	require.NoError(t, err)
	return example{of.Description(), msg, text, json}
}

func (e example) print(asJSON bool) string {
	p := printer{json: asJSON, layout: &e.description.Layout}
	p.message(e.description.Name, e.msg[typed.HeaderSize:])
	return string(p.out)
}

func examples(t *testing.T) []example {
	type leg struct {
		_     [2]byte
		Price float32
	}
	type order struct {
		ID        uint64 `typed:"id"`
		Delta     int16
		Open      bool
		Sym, Note [6]byte
		Key       [2]byte
		Legs      [2]leg
		Grid      [2][1]float64
	}
	object, err := structpb.NewStruct(map[string]any{"k": []any{true, 1e21}})
	require.NoError(t, err)
	duration := newExample(t, protobuf.Type(2, &durationpb.Duration{}), &durationpb.Duration{Nanos: -5},
		`google.protobuf.Duration seconds=0 nanos=-5 #9=["a b"]`, `{"seconds":0,"nanos":-5,"#9":["a b"]}`)
	duration.msg = protowire.AppendString(protowire.AppendTag(duration.msg, 9, protowire.BytesType), "a b")
	return []example{
		newExample(t, typed.Fixed[order](1, "Order"),
			order{math.MaxUint64, -2, true, [6]byte{'A', 'B'}, [6]byte{'"', 0xe2, 0x80, 0xae, '\n'}, [2]byte{0x1b, 0}, [2]leg{{Price: 0.1}}, [2][1]float64{{math.NaN()}, {1500000}}},
			`Order id=18446744073709551615 Delta=-2 Open=true Sym=AB Note="\"\u202e\n" Key=0x1b00 Legs=[{Price=0.1} {Price=0}] Grid=[[NaN] [1500000]]`,
			`{"id":18446744073709551615,"Delta":-2,"Open":true,"Sym":"AB","Note":"\"\u202e\n","Key":"0x1b00","Legs":[{"Price":0.1},{"Price":0}],"Grid":[["NaN"],[1500000]]}`),
		duration,
		newExample(t, protobuf.Type(3, object), object,
			`google.protobuf.Struct fields=[{key=k value={list_value={values=[{bool_value=true} {number_value=1e+21}]}}}]`,
			`{"fields":[{"key":"k","value":{"list_value":{"values":[{"bool_value":true},{"number_value":1e+21}]}}}]}`),
		newExample(t, protobuf.Type(4, &descriptorpb.GeneratedCodeInfo_Annotation{}),
			&descriptorpb.GeneratedCodeInfo_Annotation{Path: []int32{1, -300}, SourceFile: proto.String("é\x1b"), Semantic: descriptorpb.GeneratedCodeInfo_Annotation_ALIAS.Enum()},
			`google.protobuf.GeneratedCodeInfo.Annotation path=[1 -300] source_file="é\x1b" semantic=ALIAS`,
			`{"path":[1,-300],"source_file":"é\u001b","semantic":"ALIAS"}`),
		{typed.Description{Name: "My\x1bNote", Layout: typed.Layout{Encoding: "text"}}, []byte(typed.Marker + "\x05\x00hi"), `"My\x1bNote" value=hi`, `{"value":"hi"}`},
		{typed.Fixed[leg](6, "Leg").Description(), []byte(typed.Marker + "\x06\x00abc"), `Leg malformed=0x616263`, `{"malformed":"0x616263"}`},
	}
}

func TestMessagesArePrintedByField(t *testing.T) {
	for _, e := range examples(t) {
		assert.Equal(t, e.text, e.print(false))
		assert.Equal(t, e.json, e.print(true))
	}
}

func TestAnyBytesGiveValidJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, e := range examples(t) {
		sound := e.msg
		for range 3000 {
			e.msg = slices.Clone(sound)
			for range 1 + random.IntN(3) {
				e.msg[random.IntN(len(e.msg))] = byte(random.IntN(256))
			}
			if random.IntN(4) == 0 {
				e.msg = append(e.msg[:typed.HeaderSize+random.IntN(len(e.msg)-typed.HeaderSize)], sound[typed.HeaderSize:]...)
			}
			require.True(t, json.Valid([]byte(e.print(true))), "%x gives %s", e.msg, e.print(true))
			require.NotContains(t, e.print(false), "\x1b")
		}
	}
}

// versioned is a protobuf type of which only some fields are described.
type versioned struct {
	typed.Codec[*durationpb.Duration]
	fields int
}

func (v versioned) Layout() typed.Layout {
	l := protobuf.Type(1, &durationpb.Duration{}).Description().Layout
	l.Fields = l.Fields[:v.fields]
	return l
}

func TestACatalogLearnsOfNewTypesAndFields(t *testing.T) {
	dir := testq.Dir(t)
	a, c := testq.Appender(t, dir), NewCatalog(dir)
	require.Nil(t, c.TypeOf([]byte("text")))
	for i, want := range []string{"D seconds=1", "D seconds=1 nanos=2"} {
		_, err := typed.NewWriter(a, typed.New[*durationpb.Duration](1, "D", versioned{fields: i + 1}))
		require.NoError(t, err)
		msg, err := protobuf.Type(1, &durationpb.Duration{}).Marshal(nil, &durationpb.Duration{Seconds: 1, Nanos: int32(2 * i)})
		require.NoError(t, err)
		require.Equal(t, want, string(c.Append(nil, c.TypeOf(msg), msg, false)))
	}
	require.Nil(t, c.TypeOf([]byte(typed.Marker+"\x02\x00")))
	require.NoError(t, c.Err())
}
