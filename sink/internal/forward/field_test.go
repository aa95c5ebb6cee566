package forward

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestResendField(t *testing.T) {
	f := newResendField("r")
	for in, want := range map[string]string{
		`{}`:                                  `{"r":true}`,
		" {\n} \r\n":                          " {\"r\":true\n} \r\n",
		`{"b":1.50,"a":12345678901234567890}`: `{"b":1.50,"a":12345678901234567890,"r":true}`,
		`{ "r" : false , "a":1}`:              `{ "r" : true , "a":1}`,
		`{"r":{"r":[1,"}"]} }`:                `{"r":true }`,
		`{"r":0,"r":1e999}`:                   `{"r":true,"r":true}`,
		`{"\u0072":null}`:                     `{"\u0072":true}`,
		`{"a":{"r":false},"R":"r"}`:           `{"a":{"r":false},"R":"r","r":true}`,
		`{"a":"{"}`:                           `{"a":"{","r":true}`,
		"{\"a\":\"\xff\\n\"}":                 "{\"a\":\"\xff\\n\",\"r\":true}",
	} {
		assert.Equal(t, "before"+want, string(f.appendMarked([]byte("before"), []byte(in))))
	}
	for _, other := range []string{"", "text", `[{"r":false}]`, `"r"`, `{"r":false`, `{"a":1}{"a":2}`, `{r:1}`, "\x00{}"} {
		assert.Equal(t, other, string(f.appendMarked(nil, []byte(other))))
	}
	assert.Equal(t, `{"<a\"b>":true}`, string(newResendField(`<a"b>`).appendMarked(nil, []byte("{}"))))
}

func FuzzResendField(f *testing.F) {
	for _, seed := range []string{`{}`, `{"r":1,"a":{"r":2}}`, `{"\u0072" : [] }`, `[1]`, `{"a":`} {
		f.Add([]byte(seed))
	}
	field := newResendField("r")
	f.Fuzz(func(t *testing.T, msg []byte) {
		marked := field.appendMarked([]byte{}, msg)
		var want, got map[string]json.RawMessage
		if json.Unmarshal(msg, &want) != nil || want == nil {
			require.Equal(t, string(msg), string(marked))
			return
		}
		want["r"] = json.RawMessage("true")
		require.NoError(t, json.Unmarshal(marked, &got))
		require.Equal(t, want, got)
	})
}
