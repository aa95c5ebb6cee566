package chronicle_test

import (
	"archive/zip"
	"encoding/json"
	"hash/crc32"
	"io"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/chronicle"
)

// fixtureFile holds queues that testdata/java/Interop.java wrote. TestWriteFixtures makes it.
const fixtureFile = "testdata/fixtures.zip"

var fixtures = []string{"v5", "v5-epoch", "v5-large", "v5-unpadded", "v4"}

// fixture unpacks one queue, and the file beside it that says what Java's tailer read.
func fixture(t testing.TB, name string) string {
	archive, err := zip.OpenReader(fixtureFile)
	require.NoError(t, err)
	defer archive.Close()
	dir := filepath.Join(t.TempDir(), name)
	files, err := fs.Sub(archive, name)
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(dir, files))
	listing, err := fs.ReadFile(archive, name+".txt")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+".txt", listing, 0o600))
	return dir
}

func cycleFiles(t testing.TB, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "*.cq4"))
	require.NoError(t, err)
	return files
}

// seen is a message, as far as Java's listing describes it.
type seen struct {
	Index     uint64
	UnixMilli int64
	Length    int
	Checksum  uint32
}

func see(r *chronicle.Reader, m chronicle.Message) seen {
	return seen{m.Index, r.TimeOf(m.Index).UnixMilli(), len(m.Data), crc32.ChecksumIEEE(m.Data)}
}

// listing is what Java's own tailer read from a queue.
type listing struct {
	messages []seen
	json     []string       // for each message; "-" for raw bytes
	tailers  map[string]int // how many messages each has read
}

func readListing(t testing.TB, dir string) listing {
	text, err := os.ReadFile(dir + ".txt")
	require.NoError(t, err)
	number := func(s string) uint64 {
		n, err := strconv.ParseUint(s, 10, 64)
		require.NoError(t, err)
		return n
	}
	l := listing{tailers: map[string]int{}}
	for line := range strings.Lines(string(text)) {
		f := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
		if f[0] == "tailer" {
			l.tailers[f[1]] = int(number(f[2]))
			continue
		}
		l.messages = append(l.messages, seen{number(f[1]), int64(number(f[2])), int(number(f[3])), uint32(number(f[4]))})
		l.json = append(l.json, f[5])
	}
	require.NotEmpty(t, l.messages)
	return l
}

func open(t testing.TB, dir string) *chronicle.Reader {
	r, err := chronicle.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// readAll returns the messages up to the end of the queue or the first error.
func readAll(r *chronicle.Reader) (all []seen, _ error) {
	for msg, err := range r.All() {
		if err != nil {
			return all, err
		}
		all = append(all, see(r, msg))
	}
	return all, nil
}

// jsonTokens makes JSON comparable. It keeps the order of keys and every digit of an integer.
func jsonTokens(t testing.TB, text string) (tokens []any) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	for {
		token, err := d.Token()
		if err == io.EOF {
			return tokens
		}
		require.NoError(t, err, text)
		if n, ok := token.(json.Number); ok {
			exact, _ := new(big.Rat).SetString(string(n))
			if token, _ = n.Float64(); exact.IsInt() && exact.Num().IsInt64() {
				token = exact.Num().Int64()
			}
		}
		tokens = append(tokens, token)
	}
}

// requireSameAsJava checks every way of reading the queue against the listing that Java left beside it.
func requireSameAsJava(t *testing.T, dir string) {
	want, r := readListing(t, dir), open(t, dir)
	got, err := readAll(r)
	require.NoError(t, err)
	require.Equal(t, want.messages, got)
	end := r.NextIndex()

	r.MoveTo(0)
	for _, text := range want.json {
		msg, _, _ := r.TryNext()
		decoded, ok := chronicle.AppendJSON(nil, msg.Data)
		require.Equal(t, text != "-", ok, "%x should be %s", msg.Data, text)
		if ok {
			require.Equal(t, jsonTokens(t, text), jsonTokens(t, string(decoded)), "%x", msg.Data)
		}
	}

	for i := 0; i < len(got); i += 1 + len(got)/200 {
		// The index after a cycle's last message leads to the first of the next cycle.
		for _, index := range []uint64{got[i].Index, got[max(i-1, 0)].Index + uint64(min(i, 1))} {
			r.MoveTo(index)
			msg, _, err := r.TryNext()
			require.NoError(t, err)
			require.Equal(t, got[i], see(r, msg))
		}
	}

	require.NoError(t, r.MoveToEnd())
	require.Equal(t, end, r.NextIndex())
	for _, count := range []int{len(got), len(got) / 2} {
		r.MoveTo(got[count-1].Index + 1)
		var back []seen
		for msg, err := range r.Backward() {
			require.NoError(t, err)
			back = append(back, see(r, msg))
		}
		slices.Reverse(back)
		require.Equal(t, got[:count], back)
	}

	s, err := chronicle.Info(dir)
	require.NoError(t, err)
	require.EqualValues(t, len(got), s.Count(0, end))
	tailers := map[string]int{}
	for _, named := range s.Tailers {
		tailers[named.Name] = int(s.Count(0, named.Next))
	}
	require.Equal(t, want.tailers, tailers)
}
