package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// A fixed seed makes a failure repeat. -rapid.seed=0 picks a new one.
func init() { _ = flag.Set("rapid.seed", "1") }

// recorder is a job that keeps what it stores.
type recorder struct {
	Job
	msgs, notes []string
	times       []time.Time
	appended    func()
}

func newRecorder(format Format) *recorder {
	r := &recorder{Job: Job{Format: format}, appended: func() {}}
	r.Notef = func(format string, args ...any) { r.notes = append(r.notes, fmt.Sprintf(format, args...)) }
	r.Writer = &Writer{MaxCount: 3, MaxBytes: 4096, Append: func(at time.Time, msgs []byte, _ []appender.Checkpoint) error {
		for msg := range packed.All(msgs) {
			r.msgs, r.times = append(r.msgs, string(msg)), append(r.times, at)
		}
		r.appended()
		return nil
	}}
	r.Writer.Start(context.Background())
	return r
}

// feed passes data in pieces of a size, and ends the input.
func (r *recorder) feed(data string, size int) error {
	return feed(r.NewParser("in", Place{}), data, size)
}

func feed(p *Parser, data string, size int) error {
	for piece := range slices.Chunk([]byte(data), size) {
		if err := p.Feed(piece); err != nil {
			return err
		}
		clear(piece) // readers use their buffers again
	}
	return p.End()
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
				data = new(codec.JSONEncoder).Append(data, queue.Position{}, time.Time{}, []byte(msg))
			case Len32:
				data = packed.Append(data, []byte(msg))
			}
		}
		text := string(data)
		if format.IsText() {
			text = rapid.SampledFrom(encodings).Draw(t, "encoding")(text)
		}
		r, size := newRecorder(format), rapid.IntRange(1, 200).Draw(t, "size")
		require.NoError(t, r.feed(text, size))
		require.Equal(t, want, r.msgs)

		// A second parser goes on from the place at which the first was left.
		r = newRecorder(format)
		first := r.NewParser("in", Place{})
		require.NoError(t, first.Feed([]byte(text[:rapid.IntRange(0, len(text)).Draw(t, "cut")])))
		require.NoError(t, feed(r.NewParser("in", first.Place()), text[first.Place().Offset:], size))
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
			require.ErrorIs(t, err, queue.ErrTooLarge)
			require.ErrorContains(t, err, "in, "+format.unit()+" 2:")
			require.Equal(t, []string{"1234"}, r.msgs)
		}
	}
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	r := newRecorder(Lines)
	r.limit = 1 << 20
	assert.ErrorIs(t, r.Read(t.Context(), "/dev/zero", false), queue.ErrTooLarge)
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
		"20270131-4:5:0:215|Step", "2027-1-3 4:5:0", "01-31 14:05:00.811  1702 D", "[10.30 16:49:06] chrome", "1/3 4:05:00", "31 Jan 14:05:00", "4:5:0 x", "27/01/31\u00a014:05",
		"4711 2027-01-31 14:05:00", "[4711] 2027-01-31T14:05:00Z", "4711:M 31 Jan 2027 14:05:00.123 *", "[4711:4712:0131/140500.123:INFO]", "4711 14:05:00",
		"web_1  | 2027-01-31 14:05", "web | Jan 31 14:05:00", "pid=4711 2027-01-31 14:05", "4711|2027-01-31 14:05", "[main] INFO 14:05:00", "worker 2027-01-31 14:05",
		"10.0.0.1 - - [31/Jan/2027:14:05:00 +0000]", "- 1801404300 2027.01.31 R02", `{"time":"2027-01-31T14:05:00Z"}`, "(4711) 01-31 14:05:00", "[4711][14:05:00]",
	} {
		assert.True(t, rule.starts([]byte(line)), line)
	}
	for _, line := range []string{"", "Traceback", "goroutine 1 [running]:", "10.0.0.1:80 refused", "1.2.3", "March on", "404", "failed at 14:05:00",
		"at 14:05:00", "ValueError: 2027-01-31 14:05 is too late", "Caused by: 2027-01-31 14:05", "expires on 2027-01-31 14:05", "aa:bb:12:34:56", "12:34:56:78:9a:bc",
	} {
		assert.False(t, rule.starts([]byte(line)), line)
	}
}

func BenchmarkTimestampRule(b *testing.B) {
	for name, line := range map[string]string{
		"start":        "[worker-4711] 2027-01-31 14:05:00 INFO a line of about the usual length, which starts with a tag and a time",
		"continuation": "java.net.ConnectException: connection to 10.0.0.1:8080 was refused after 3 attempts, so this is given up",
	} {
		b.Run(name, func(b *testing.B) {
			rule, _ := ParseRule("timestamp")
			for text := []byte(line); b.Loop(); {
				rule.starts(text)
			}
		})
	}
}

func TestBlocksAreCapped(t *testing.T) {
	r := newRecorder(Lines).join(t, "indent", 7)
	require.NoError(t, r.feed("a\n b\n c\n d\n e\n far too long\n f", 100))
	assert.Equal(t, []string{"a\n b\n c", " d\n e", " far too long", " f"}, r.msgs)
	require.Len(t, r.notes, 1)
	assert.Contains(t, r.notes[0], "in: a block reached its limit at byte 8, with 3 lines")
	assert.EqualValues(t, 3, r.CutBlocks())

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
	r.appended = stop
	require.ErrorIs(t, r.Read(ctx, file, false), context.Canceled)
	assert.Less(t, len(r.msgs), 100_000)
	assert.Equal(t, []string{line}, slices.Compact(r.msgs))
	assert.Zero(t, r.BytesHeld())
}

func TestAStopTakesTheRestOfTheLineFromAPipeAndNoMore(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	pipe, err := os.OpenFile(fifo, os.O_RDWR, 0)
	require.NoError(t, err)
	defer pipe.Close()
	_, err = pipe.WriteString("first\nha")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	r := newRecorder(Lines)
	r.appended = func() {
		if len(r.msgs) == 1 {
			stop()
			_, err = pipe.WriteString("lf\nnext\n")
		}
	}
	require.ErrorIs(t, r.Read(ctx, fifo, false), context.Canceled)
	assert.Equal(t, []string{"first", "half"}, r.msgs)
	rest := make([]byte, 100)
	n, readErr := pipe.Read(rest)
	require.NoError(t, errors.Join(err, readErr))
	assert.Equal(t, "next\n", string(rest[:n]))
}

func TestALongJSONLineIsDecodedAsPackageJSONDoes(t *testing.T) {
	padding := `{"pad":"` + strings.Repeat(" ", heapBytes) + `",`
	for _, rest := range []string{
		`"text" : "a\"\\\/\b\né世😀\u00e9\ud83d\ude00\ud83d x\ude00\ud83d\ud83d\ude00 and more text","after":{"text":"no"}}`,
		`"a\"text":"no","list":["text",{"text":"no"}],"base64":"YQpi\r\n\/w=="}` + "\r",
		`"t\u0065xt":"the key has an escape"}`,
		`"text":""}`,
	} {
		var want struct {
			Text   string
			Base64 []byte
		}
		require.NoError(t, json.Unmarshal([]byte("{"+rest), &want))
		for size := 1; size < 8; size++ {
			r := newRecorder(JSON)
			p := r.NewParser("in", Place{})
			require.NoError(t, p.Feed([]byte(padding)))
			require.NoError(t, feed(p, rest+"\n", size))
			require.Equal(t, []string{want.Text + string(want.Base64)}, r.msgs)
		}
	}
	for rest, want := range map[string]string{
		`"text":"open`: "bad JSON", `"text":"\x"}`: "bad JSON", "\"text\":\"\xff\"}": "UTF-8", `"base64":"YQ"}`: "illegal base64",
		`"text":"a","base64":"YQ=="}`: "both", `"text":"too long"}`: "too large", `"text":"\u12`: "bad JSON",
	} {
		r := newRecorder(JSON)
		r.limit = 4
		assert.ErrorContains(t, r.feed(padding+rest, ChunkBytes), want, rest)
	}
}

func TestSkippedLinesLeaveTheOthersAlone(t *testing.T) {
	for format, data := range map[Format]string{
		Lines: "a\nfar too long\nb\n",
		JSON:  `{"text":"a"}` + "\n{\n" + `{"text":"b"}`,
		Len32: "\x01\x00\x00\x00a\x06\x00\x00\x00123456\x01\x00\x00\x00b",
	} {
		for size := 1; size <= len(data); size++ {
			r, skipped := newRecorder(format), 0
			r.limit = 4
			p := r.NewParser("in", Place{})
			p.Skip = func(*InputError) { skipped++ }
			require.NoError(t, feed(p, data, size))
			require.Equal(t, []string{"a", "b"}, r.msgs)
			require.Equal(t, 1, skipped)
		}
	}
}

func TestLeadingZerosDoNotShiftUTF16(t *testing.T) {
	for encoding, text := range map[Encoding]string{Bytes: "a\u0100\n", UTF16LE: "a\x00\x00\x01\n\x00", UTF16BE: "\x00a\x01\x00\x00\n"} {
		for size := 1; size < 8; size++ {
			r := newRecorder(Lines)
			p := r.NewParser("in", Place{Encoding: encoding})
			p.SkipZeros = true
			require.NoError(t, feed(p, "\x00\x00\x00\x00"+text, size))
			require.Equal(t, []string{"a\u0100"}, r.msgs)
		}
	}
}
