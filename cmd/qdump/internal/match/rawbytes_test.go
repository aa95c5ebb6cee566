package match

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPatternsMatchRawBytes(t *testing.T) {
	msgs := []string{"\xa35", "£5", "\xe9k", "\xc9K", "é", `\xa3`, "\x00\xff\xfe"}
	for text, want := range map[string][]string{
		`\xa3`:            {"\xa35", "£5"}, // £ is c2 a3
		`^\xA3\d`:         {"\xa35"},
		`^\243`:           {"\xa35"},
		"^\xa3.":          {"\xa35"},
		`\x{a3}`:          {"£5"},
		`\\xa3`:           {`\xa3`},
		`\Q\xa3\E`:        {`\xa3`},
		`(?i)\xe9K`:       {"\xe9k"},
		`(?i)\xc9|\xfe`:   {"\xc9K", "\x00\xff\xfe"},
		`^\xc3.$`:         {"é"},
		`^[\x80-\xff]+$`:  {"é"},
		`^[^\xa0-\xff]+$`: {`\xa3`},
		`\x00\xff{1}\xfe`: {"\x00\xff\xfe"},
	} {
		f, err := New([]string{text}, nil, Options{})
		require.NoError(t, err, text)
		var kept []string
		for _, msg := range msgs {
			if f.Keep([]byte(msg)) {
				kept = append(kept, msg)
			}
		}
		assert.Equal(t, want, kept, text)
	}
}

func TestBytesAndCharactersDoNotMix(t *testing.T) {
	for text, advice := range map[string]string{`ü\xa3`: `\xc3\xbc for ü`, `\xa3\pL`: `\pL`, `[\x{100}\xff]`: `\x{100}`, "\xa3\\pL": `\pL`} {
		_, err := New([]string{text}, nil, Options{})
		assert.ErrorContains(t, err, advice, text)
	}
}
