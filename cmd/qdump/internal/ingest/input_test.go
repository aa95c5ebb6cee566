package ingest

import (
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/core"
)

// A fixed seed makes a failure repeat. -rapid.seed=0 picks a new one.
func init() { _ = flag.Set("rapid.seed", "1") }

// recorder is a job that keeps what it emits.
type recorder struct {
	Job
	mu   sync.Mutex
	msgs []string
}

func newRecorder(format Format) *recorder {
	r := &recorder{Job: Job{Format: format, limit: core.MaxMessageSize, Notef: func(string, ...any) {}}}
	r.emit = func(msgs [][]byte) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, msg := range msgs {
			r.msgs = append(r.msgs, string(msg))
		}
		return nil
	}
	return r
}

func (r *recorder) emitted() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.msgs)
}

// feed passes data in pieces of a size, and ends the input.
func (r *recorder) feed(data string, size int) error {
	in := newInput(&r.Job, "in")
	for piece := range slices.Chunk([]byte(data), size) {
		if err := in.feed(piece); err != nil {
			return err
		}
		clear(piece) // the pump uses its buffers again
	}
	return in.end()
}

func (r *recorder) join(t *testing.T, rule string, maxBytes int) *recorder {
	parsed, err := ParseRule(rule)
	require.NoError(t, err)
	r.Multiline = &Multiline{Rule: parsed, Timeout: time.Hour, MaxBytes: maxBytes}
	return r
}

func TestAnyCutOfTheInputGivesTheSameMessages(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
			return s
		}
	}
	encodings := []func(string) string{
		strings.Clone, func(s string) string { return "\ufeff" + s }, utf16(unicode.LittleEndian), utf16(unicode.BigEndian),
	}
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom([]Format{Lines, JSON, NUL, Len32}).Draw(t, "format")
		pieces := map[Format][]string{
			Lines: {"a", "é", "😀", "\u0a0a", "\r-", "\x00"}, NUL: {"a", "\r", "\n", "\xff\xfe"},
			JSON: {"a", "\r\n", "\xff", "\x00"}, Len32: {"a", "\r\n", "\xef\xbb\xbf", "\x00"},
		}[format]
		var want []string
		var data []byte
		for _, parts := range rapid.SliceOf(rapid.SliceOf(rapid.SampledFrom(pieces))).Draw(t, "messages") {
			msg := strings.Join(parts, "")
			want = append(want, msg)
			switch format {
			case Lines:
				data = append(data, msg+rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")...)
			case NUL:
				data = append(data, msg+"\x00"...)
			case JSON:
				data = new(codec.JSONEncoder).Append(data, core.Position{}, time.Time{}, []byte(msg))
			case Len32:
				data = codec.AppendLen32(data, []byte(msg))
			}
		}
		text := string(data)
		if format.isText() {
			text = rapid.SampledFrom(encodings).Draw(t, "encoding")(text)
		}
		r := newRecorder(format)
		require.NoError(t, r.feed(text, rapid.IntRange(1, 200).Draw(t, "size")))
		require.Equal(t, want, r.msgs)
	})
}

func TestOtherBytesAreStoredAsTheyAre(t *testing.T) {
	for data, want := range map[string][]string{
		"\xff":             {"\xff"},
		"\xef\xbb\n\xe9\n": {"\xef\xbb", "\xe9"},
		"\ufeff\xe9\n":     {"\xe9"},
		"a\n\ufeffb\r\r\n": {"a", "\ufeffb\r"},
		"\ufeff":           nil,
	} {
		r := newRecorder(Lines)
		assert.NoError(t, r.feed(data, 1))
		assert.Equal(t, want, r.msgs, "%q", data)
	}
}

func TestALinePastTheLimitKeepsAllBeforeIt(t *testing.T) {
	for format, data := range map[Format]string{
		Lines: "1234\r\n12345\nafter\n",
		NUL:   "1234\x0012345",
		JSON:  `{"text":"\u0031234"}` + "\n" + `{"text":"12345"}`,
		Len32: "\x04\x00\x00\x001234\x05\x00\x00\x00",
	} {
		for size := 1; size <= len(data); size++ {
			r := newRecorder(format)
			r.limit = 4
			err := r.feed(data, size)
			require.ErrorIs(t, err, core.ErrTooLarge)
			require.ErrorContains(t, err, "in, "+format.unit()+" 2:")
			require.Equal(t, []string{"1234"}, r.msgs)
		}
	}
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	r := newRecorder(Lines)
	r.limit = 1 << 20
	assert.ErrorIs(t, r.run(t.Context(), []string{"/dev/zero"}), core.ErrTooLarge)
}

func TestMultilineRules(t *testing.T) {
	for rule, want := range map[string][]string{
		"indent":      {" stray", "a\n b\n\tc\nCaused by: d", "", "e"},
		"timestamp":   {"banner", "more", "12:00:01 a\nb\n\n 12:00:02 quoted", "12:00:03 c\n12:00:xx no"},
		`regex:^\[|!`: {"[a\nb", "c!"},
	} {
		data := strings.ReplaceAll(strings.Join(want, "\n"), "\n", "\r\n")
		for size := 1; size <= len(data); size++ {
			r := newRecorder(Lines).join(t, rule, 100)
			require.NoError(t, r.feed(data, size))
			require.Equal(t, want, r.msgs)
		}
	}
}

func TestTimestampSpellings(t *testing.T) {
	rule, err := ParseRule("timestamp")
	require.NoError(t, err)
	for _, line := range []string{
		"2027-01-31T14:05:00Z", "2027/01/31 14:05:00", "[2027-01-31 14:05:00,123]", "27/01/31 14:05:00", "270131 140500 148",
		"1/31/2027 2:05:00 PM", "[Sun Jan 31 14:05:00 2027]", "Jan  3 14:05:00 host", "Jan 31, 2027 2:05:00 PM", "31-Jan-2027 14:05:00",
		"[31/Jan/2027:14:05:00 +0000]", "14:05:00.123 [main]", "I0131 14:05:00.123456", "1801404300.123 x", "[   12.345678] usb",
		"<34>1 2027-01-31T14:05:00Z", "ERROR 2027-01-31 14:05", "[INFO] 2027-01-31", "Jan 3 4:05", "\x1b[38;2;255;255;255m\x1b[1m[CRITICAL] [Sun, September 30, 2027 14:05]", "\x1b[2m14:05:00", "time=2027-01-31T14:05:00Z",
	} {
		assert.True(t, rule.starts([]byte(line)), line)
	}
	for _, line := range []string{"", "Traceback", "goroutine 1 [running]:", "10.0.0.1:80 refused", "1.2.3", "March on", "404", "failed at 14:05:00"} {
		assert.False(t, rule.starts([]byte(line)), line)
	}
}

func TestBlocksAreCapped(t *testing.T) {
	r := newRecorder(Lines).join(t, "indent", 7)
	require.NoError(t, r.feed("a\n b\n c\n d\n e\n far too long\n f", 100))
	assert.Equal(t, []string{"a\n b\n c", " d\n e", " far too long", " f"}, r.msgs)

	r = newRecorder(Lines).join(t, "indent", 1<<20)
	require.NoError(t, r.feed("a\n"+strings.Repeat(" \n", maxBlockLines), 4096))
	assert.Equal(t, []string{"a" + strings.Repeat("\n ", maxBlockLines-1), " "}, r.msgs)
}

func TestAStopInsideAFileEndsOnAWholeLine(t *testing.T) {
	const line = "a line of thirty-one bytes ...."
	file := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(file, []byte(strings.Repeat(line+"\r\n", 100_000)), 0o600))
	ctx, stop := context.WithCancel(t.Context())
	r := newRecorder(Lines)
	record := r.emit
	r.emit = func(msgs [][]byte) error {
		stop()
		return record(msgs)
	}
	require.ErrorIs(t, r.run(ctx, []string{file, file}), context.Canceled)
	assert.Less(t, len(r.msgs), 100_000)
	assert.Equal(t, []string{line}, slices.Compact(r.msgs))
	assert.Zero(t, r.BytesHeld())
}

func TestAStopTakesTheRestOfTheLineFromAPipeAndNoMore(t *testing.T) {
	pipe, w, err := os.Pipe()
	require.NoError(t, err)
	src, err := newStream(pipe)
	require.NoError(t, err)
	defer src.close()
	_, err = w.WriteString("lf\nnext\n")
	require.NoError(t, errors.Join(err, w.Close()))
	r := newRecorder(Lines)
	in := newInput(&r.Job, "in")
	require.NoError(t, in.feed([]byte("ha")))

	stopped, stop := context.WithCancel(t.Context())
	stop()
	require.ErrorIs(t, r.interrupt(stopped, src, in), context.Canceled)
	assert.Equal(t, []string{"half"}, r.msgs)
	rest, err := io.ReadAll(pipe)
	require.NoError(t, err)
	assert.Equal(t, "next\n", string(rest))
}
