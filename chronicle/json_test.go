package chronicle_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/chronicle"
)

// wireCases has what the Java program of the fixtures does not write. An empty result means that it is not wire.
var wireCases = map[string]string{
	"\x8f":                                  `{}`,
	"\xc1a\x05":                             `{"a":5}`,
	"\xc2\xe9t\xb1":                         `{"ét":true}`,
	"\xba\x0c\xe1x":                         `{"12":"x"}`,
	"\xbe\x02hi\x8e\x01\x00\x00\x00!\xb0":   `false`,
	"\xc1a\xa1\x01\xe1b":                    `[{"a":1},"b"]`,
	"\xc1a\x92\x80\x00":                     `{"a":-0.01}`,
	"\xc1a\xa9\xff\xff":                     `{"a":65535}`,
	"\xc1a\xbc\x03int":                      `{"a":"int"}`,
	"\xc1a\x80\x02\x87\x00":                 `{"a":{"@bytes":"hwA="}}`,
	"\xbd\x80\x03\xc1k\x01\xe1v":            `{"@key":{"k":1},"@value":"v"}`,
	"\xe3\xed\xa0\xbd":                      `"�"`,
	"\xe4\x1b[2J":                           `"\u001b[2J"`,
	"\xba\x80\x00\x80\x17\x86\x01" + source: `{"history":{"sources":[7,9],"timings":[3]}}`,
	"\xc1a\x8d" + longs:                     `{"a":[5]}`,

	"": "", "hello": "", "été, plain text": "", `{"json":1}`: "", "\xc1a": "", "\xe5cut": "", "\xe1\xff": "", "\x88": "",
	"\xb8\xff\xff\xff\xff\xff\xff\xff\xff\x7f": "", "\x8d\xff\xff\xff\xff\xff\xff\xff\x7f\x00\x00\x00\x00\x00\x00\x00\x00": "",
}

const (
	zeros  = "\x00\x00\x00\x00\x00\x00\x00"
	source = "\x07\x00\x00\x00" + "\x09" + zeros + "\x01" + "\x03" + zeros
	longs  = "\x02" + zeros + "\x01" + zeros + "\x05" + zeros + "\x06" + zeros
)

func TestAppendJSON(t *testing.T) {
	for wire, want := range wireCases {
		got, ok := chronicle.AppendJSON([]byte(">"), []byte(wire))
		require.Equal(t, ">"+want, string(got), "%q", wire)
		require.Equal(t, want != "", ok, "%q", wire)
	}
}

func TestAppendJSONBoundsDepthAndSize(t *testing.T) {
	nested := func(depth int) (wire []byte) {
		for i := depth - 1; i >= 0; i-- {
			wire = le.AppendUint32(append(wire, 0x82), uint32(5*i+1))
		}
		return append(wire, 0xb1)
	}
	got, _ := chronicle.AppendJSON(nil, nested(chronicle.MaxWireDepth))
	require.Equal(t, strings.Repeat("[", 100)+"true"+strings.Repeat("]", 100), string(got))

	tooLarge := make([]byte, chronicle.MaxWireSize+1)
	copy(tooLarge, "\xc1a\x8a")
	for _, wire := range [][]byte{nested(chronicle.MaxWireDepth + 1), nested(1e6), []byte(strings.Repeat("\xb6\x01t", 1e6) + "\xb1"), tooLarge} {
		_, ok := chronicle.AppendJSON(nil, wire)
		require.False(t, ok)
	}
}

func FuzzWire(f *testing.F) {
	for wire := range wireCases {
		f.Add([]byte(wire))
	}
	for msg, err := range open(f, fixture(f, "v4")).All() {
		require.NoError(f, err)
		f.Add([]byte(string(msg.Data)))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		got, ok := chronicle.AppendJSON(nil, wire)
		require.Equal(t, ok, json.Valid(got), "%s", got)
		require.LessOrEqual(t, len(got), 16*len(wire))
	})
}
