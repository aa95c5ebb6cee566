package codec

import (
	"bytes"
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chronq/chronq/queue"
)

// A fixed seed makes a failure repeat. -rapid.seed=0 picks a new one.
func init() { _ = flag.Set("rapid.seed", "1") }

var noon = time.Date(2027, 1, 2, 13, 0, 5, 7_900_000, time.FixedZone("", 3600))

func TestLine(t *testing.T) {
	assert.Equal(t, "xab\n", string(AppendLine([]byte("x"), []byte("ab"))))
}

func TestJSONLine(t *testing.T) {
	for msg, want := range map[string]string{
		"":                       `"text":""`,
		"a \"b\" \\ <c>\r\n\t":   `"text":"a \"b\" \\ <c>\r\n\t"`,
		"é世\ufffd":               "\"text\":\"é世\ufffd\"",
		"\x1b[m\x7f\u009b\u2028": `"text":"\u001b[m\u007f\u009b\u2028"`,
		"\u202e\u200b\U000e0041": `"text":"\u202e\u200b\udb40\udc41"`,
		"👩\u200d🚀":               "\"text\":\"👩\u200d🚀\"",
		"a\nb\xff":               `"base64":"YQpi/w=="`,
	} {
		got := new(JSONEncoder).Append([]byte(">"), queue.Position{Epoch: 3, Index: 7}, noon, []byte(msg))
		assert.Equal(t, `>{"epoch":3,"index":7,"time":"2027-01-02T12:00:05.007900000Z",`+want+"}\n", string(got))
	}
}

func TestEscapeHidden(t *testing.T) {
	const text = "\\\u202e é\x7f\u009b\U000e0041\n"
	doc, err := json.MarshalIndent([]string{text}, "", " ")
	require.NoError(t, err)
	doc = EscapeHidden(doc)
	assert.Equal(t, "[\n "+`"\\\u202e é\u007f\u009b\udb40\udc41\n"`+"\n]", string(doc))
	var back []string
	require.NoError(t, json.Unmarshal(doc, &back))
	assert.Equal(t, []string{text}, back)
}

func TestNoFormatCharacterButAJoinerIsLeftBare(t *testing.T) {
	for r := rune(0xa0); r <= unicode.MaxRune; r++ {
		if want := unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp) && r != '\u200c' && r != '\u200d'; want != hidden(r) {
			t.Errorf("%U: hidden is %v", r, !want)
		}
	}
}

func TestPlainPrefixStopsAtEachSpecialByte(t *testing.T) {
	for b := range 256 {
		for at := range 19 {
			s := bytes.Repeat([]byte("~"), 19)
			s[at] = byte(b)
			want := len(s)
			if b < ' ' || b >= 0x7f || b == '"' || b == '\\' {
				want = at
			}
			require.Equal(t, want, plainPrefix(s), "byte %#x at %d", b, at)
		}
	}
}

func TestJSONRoundTrip(t *testing.T) {
	var encoder JSONEncoder
	text := rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })
	rapid.Check(t, func(t *rapid.T) {
		msg := rapid.OneOf(text, rapid.SliceOf(rapid.Byte())).Draw(t, "msg")
		pos := queue.Position{Epoch: rapid.Uint64Max(1).Draw(t, "epoch"), Index: rapid.Uint64().Draw(t, "index")}
		at := noon.Add(time.Duration(rapid.IntRange(0, 3).Draw(t, "step")) * 499_999_999)

		line := new(JSONEncoder).Append(nil, pos, at, msg)
		require.Equal(t, line, encoder.Append(nil, pos, at, msg))
		require.True(t, json.Valid(line))
		require.Equal(t, utf8.Valid(msg), bytes.Contains(line, []byte(`"text":`)))
		back, err := DecodeJSON(nil, line)
		require.NoError(t, err)
		require.Equal(t, string(msg), string(back))
	})
}

func TestTheQuickDecoderAcceptsOnlyWhatPackageJSONDoes(t *testing.T) {
	for _, msg := range []string{"a \"é\" \\ \r\n\t\x1b\u202e", "\xffbinary"} {
		line := new(JSONEncoder).Append(nil, queue.Position{Epoch: 10, Index: 7}, noon, []byte(msg))
		line = line[:len(line)-1]
		_, ok := decodeUsual(nil, line)
		require.True(t, ok)
		for at := range line {
			for _, replacement := range []string{"", `"`, `\`, "0", "u", "+", "_", "\t", "\r", "d8", `","text":"`} {
				changed := []byte(string(line[:at]) + replacement + string(line[at+1:]))
				if got, ok := decodeUsual(nil, changed); ok && utf8.Valid(changed) {
					var want struct {
						Text   string
						Base64 []byte
					}
					require.NoError(t, json.Unmarshal(changed, &want), "%s", changed)
					require.Equal(t, want.Text+string(want.Base64), string(got), "%s", changed)
				}
			}
		}
	}
}

func TestDecodeJSONSaysWhatIsWrong(t *testing.T) {
	for line, want := range map[string]string{
		`{"text":"a"`:                "bad JSON",
		"{\"text\":\"\xff\"}":        "UTF-8",
		`{"text":1}`:                 `"text" is not a string`,
		`["a"]`:                      "found array",
		`{"msg":"a"}`:                `no "text" or "base64"`,
		`{"text":"a","base64":"YQ"}`: "both",
		`{"base64":"!"}`:             "illegal base64",
	} {
		_, err := DecodeJSON(nil, []byte(line))
		assert.ErrorContains(t, err, want, line)
	}
}

func BenchmarkJSONEncoder(b *testing.B) {
	msg := []byte(strings.Repeat("a line of a log ", 7) + "again")
	var encoder JSONEncoder
	var out []byte
	b.SetBytes(int64(len(msg)))
	for i := uint64(1e7); b.Loop(); i++ {
		out = encoder.Append(out[:0], queue.Position{Epoch: 1, Index: i}, noon, msg)
	}
}
