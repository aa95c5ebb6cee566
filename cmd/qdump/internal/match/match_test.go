package match

import (
	"bytes"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A fixed seed makes a failure repeat. -rapid.seed=0 picks a new one.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestIncludeAndExclude(t *testing.T) {
	for _, c := range []struct {
		include, exclude []string
		opts             Options
		want             string
	}{
		{include: []string{"a.c"}, want: "abc a.c"},
		{include: []string{"a.c"}, opts: Options{Fixed: true}, want: "a.c"},
		{include: []string{"abc"}, opts: Options{IgnoreCase: true}, want: "abc ABC"},
		{include: []string{"^a", "B"}, exclude: []string{`\.`}, want: "abc ABC"},
		{exclude: []string{"c", "C"}, want: "x\xffy"},
		{include: []string{"\xffy"}, want: "x\xffy"},
		{include: []string{""}, exclude: []string{"x"}, want: "abc a.c ABC"},
	} {
		f, err := New(c.include, c.exclude, c.opts)
		require.NoError(t, err)
		var kept []string
		for _, msg := range []string{"abc", "a.c", "ABC", "x\xffy"} {
			if f.Keep([]byte(msg)) {
				kept = append(kept, msg)
			}
		}
		assert.Equal(t, c.want, strings.Join(kept, " "), "%+v", c)
	}
	_, err := New(nil, []string{"a("}, Options{})
	assert.ErrorContains(t, err, "missing closing )")
}

func TestPlainWordsSkipTheRegexpEngine(t *testing.T) {
	for _, text := range []string{"timeout", `10\.0\.0\.1`, "ERROR|WARN", "(?i)error"} {
		p, err := compile(text, Options{})
		require.NoError(t, err)
		assert.Nil(t, p.re, text)
	}
}

func TestShortcutsAgreeWithRegexp(t *testing.T) {
	atoms := []string{"a", "b", "ab", "Ab", "k", "s", "é", "@", `\x{fffd}`, ".", "^", "$", "[ab]", "|", "|", "*", "+", "?", "{2}", "{0,2}", "(a|bk)", "(ab)", "(?i)", "(?i:ks)", `\b`}
	pieces := []string{"a", "b", "A", "B", "k", "K", "\u212a", "s", "ſ", "é", "É", "@", "`", "\xff", "\n", strings.Repeat("-", 40)}
	join := func(t *rapid.T, from []string, most int) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(from), 0, most).Draw(t, "pieces"), "")
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			text := join(t, atoms, 5)
			re, err := regexp.Compile(text)
			if err != nil {
				continue
			}
			f, err := New([]string{text}, nil, Options{})
			require.NoError(t, err)
			for range 20 {
				msg := []byte(join(t, pieces, 8))
				require.Equal(t, re.Match(msg), f.Keep(msg), "%q on %q", text, msg)
			}
		}
	})
}

func TestFindPairAgreesWithItsPortableTwin(t *testing.T) {
	for _, text := range []string{"q", "qz", "ezeeeeeq"} {
		for _, fold := range []bool{false, true} {
			l := newLiteral(text, fold)
			for size := len(text); size < 300; size++ {
				// The literal also lies just past the end, where no search may look.
				for at := 0; at <= size; at++ {
					s := bytes.Repeat([]byte("-"), size+len(text))
					copy(s[at:], text)
					places, want := size-len(text)+1, at
					if at >= places {
						want = -1
					}
					if got, twin := findPair(s[:size], places, &l.pair), findPairPortable(s[:size], places, &l.pair); got != want || twin != want {
						t.Fatalf("%q at %d of %d: got %d, and %d from the twin", text, at, size, got, twin)
					}
				}
			}
		}
	}
}

func BenchmarkLiteral(b *testing.B) {
	var lines [][]byte
	for i := range 4096 {
		lines = append(lines, fmt.Appendf(nil, "081109 %d INFO dfs.DataNode: %s", i, strings.Repeat("served the block ", 1+i*i%7)))
	}
	l, text := newLiteral("exception", false), []byte("exception")
	b.Run("pair", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			l.index(lines[i%4096])
		}
	})
	b.Run("portable", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			findPairPortable(lines[i%4096], len(lines[i%4096])-len(text)+1, &l.pair)
		}
	})
	b.Run("bytes.Contains", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			bytes.Contains(lines[i%4096], text)
		}
	})
}
