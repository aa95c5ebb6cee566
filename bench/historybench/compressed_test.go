package historybench

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

var (
	logs    = flag.String("logs", "", "a `pattern` for log files; together they should pass 512 KiB, or zstd finds their repeats")
	textMiB = flag.Int("mib", 200, "how much text to store")
)

const (
	blockSize = 256 << 10
	needle    = "a line that is seldom seen"
)

// sampleText returns the logs, or made-up lines if there are none.
func sampleText(b *testing.B) (text []byte) {
	files, err := filepath.Glob(*logs)
	require.NoError(b, err)
	require.Equal(b, *logs == "", len(files) == 0, "no file matches -logs")
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(b, err)
		text = append(append(text, bytes.TrimSpace(bytes.ReplaceAll(content, []byte("\r"), nil))...), '\n')
	}
	random, at := rand.New(rand.NewPCG(1, 2)), time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	for len(files) == 0 && len(text) < 4<<20 {
		at = at.Add(time.Duration(random.IntN(5e6)))
		text = fmt.Appendf(text, "%s INFO server.http: 10.0.%d.%d GET /api/v1/%s/%d completed with status 200 in %d ms\n",
			at.Format("2006-01-02 15:04:05.000"), random.IntN(4), random.IntN(30), []string{"orders", "users", "items"}[random.IntN(3)], random.IntN(5000), random.IntN(90))
	}
	return append(text, needle+"\n"...)
}

// store is the same text as a zstd file, and as a compressed queue.
type store struct {
	size, lines    int
	text, zst, dir string
	plain, small   int64 // the queue's disk space before and after
	took           time.Duration
}

// newStore fills the queue with qdump append, or else with one Append for each line.
// It keeps no text in memory, since a large heap would spare the reader its garbage collections.
func newStore(b *testing.B, sample []byte, repeats int, qdump string, opts ...appender.Option) store {
	temp, text := b.TempDir(), bytes.Repeat(sample, repeats)
	s := store{text: filepath.Join(temp, "text"), size: len(text), lines: bytes.Count(text, []byte("\n")), zst: filepath.Join(temp, "text.zst"), dir: filepath.Join(temp, "q")}
	require.NoError(b, os.WriteFile(s.text, text, 0o600))
	require.NoError(b, exec.Command("zstd", "-1", "-q", s.text).Run())
	if qdump != "" {
		require.NoError(b, exec.Command(qdump, "append", s.dir, s.text).Run())
	} else {
		a, err := appender.Open(s.dir, opts...)
		require.NoError(b, err)
		for line := range bytes.Lines(text) {
			if _, err := a.Append(line[:len(line)-1]); err != nil {
				b.Fatal(err)
			}
		}
		require.NoError(b, a.Close())
	}
	start := time.Now()
	done, err := queue.Compress(b.Context(), s.dir, 0, nil)
	require.NoError(b, err)
	require.Empty(b, done.Unchanged)
	s.plain, s.small, s.took = done.Before, done.After, time.Since(start)
	return s
}

func (s store) reportSize(b *testing.B) {
	for b.Loop() {
		continue
	}
	info, err := os.Stat(s.zst)
	require.NoError(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(s.small)/float64(info.Size()), "x-zstd-size")
	b.ReportMetric(float64(s.plain)/float64(s.small), "x-smaller")
	b.ReportMetric(float64(s.plain)/1e6/s.took.Seconds(), "MB/s-compressed")
}

// bareDecoder returns a function that decodes blocks of the text with the library alone, into one buffer, and their number.
// They are compressed at the level that segments use, which decodes fastest.
func (s store) bareDecoder(b *testing.B) (decode func(block int), blocks int) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderCRC(false))
	require.NoError(b, err)
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderLowmem(false))
	require.NoError(b, err)
	text, err := os.ReadFile(s.text)
	require.NoError(b, err)
	var stored [][]byte
	for block := range slices.Chunk(text, blockSize) {
		stored = append(stored, encoder.EncodeAll(block, nil))
	}
	debug.FreeOSMemory()
	buffer := make([]byte, 2*blockSize)
	return func(block int) {
		if _, err := decoder.DecodeAll(stored[block], buffer[:0]); err != nil {
			b.Fatal(err)
		}
	}, len(stored)
}

func (s store) raceReading(b *testing.B) {
	decode, blocks := s.bareDecoder(b)
	race(b, s.lines, timed(func() {
		r, err := tailer.Open(s.dir)
		require.NoError(b, err)
		defer r.Close()
		size := 0
		for msg, ok, _ := r.TryNext(); ok; msg, ok, _ = r.TryNext() {
			size += len(msg.Data) + 1
		}
		require.Equal(b, s.size, size)
	}), timed(func() {
		for block := range blocks {
			decode(block)
		}
	}))
}

// raceMoving compares a move to a random message with the decoding of two random blocks.
func (s store) raceMoving(b *testing.B) {
	const moves = 500
	decode, blocks := s.bareDecoder(b)
	r, err := tailer.Open(s.dir)
	require.NoError(b, err)
	defer r.Close()
	race(b, moves, timed(func() {
		for range moves {
			index := rand.Uint64N(uint64(s.lines))
			err := r.MoveTo(index)
			if msg, _, _ := r.TryNext(); err != nil || msg.Index != index {
				b.Fatal(index, err)
			}
		}
	}), timed(func() {
		for range 2 * moves {
			decode(rand.IntN(blocks))
		}
	}))
}

func BenchmarkCompressed(b *testing.B) {
	sample, qdump := sampleText(b), buildQdump(b)
	repeats := max(*textMiB<<20/len(sample), 1)
	b.Run("qdump append", func(b *testing.B) {
		s := newStore(b, sample, repeats, qdump)
		b.Run("size", s.reportSize)
		b.Run("read", s.raceReading)
		b.Run("read on one core", func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			s.raceReading(b)
		})
		b.Run("move", s.raceMoving)
		b.Run("search", func(b *testing.B) {
			out := filepath.Join(b.TempDir(), "out")
			search := func(args ...string) func() time.Duration {
				return timed(func() {
					runTo(b, out, exec.Command(args[0], args[1:]...))
					found, _ := os.ReadFile(out)
					require.Equal(b, strings.Repeat(needle+"\n", repeats), string(found))
				})
			}
			race(b, s.lines, search(qdump, s.dir, "--include", needle), search("zstdgrep", "-F", needle, s.zst))
		})
	})
	b.Run("single appends", func(b *testing.B) {
		s := newStore(b, sample, repeats, "")
		b.Run("size", s.reportSize)
		b.Run("read", s.raceReading)
		b.Run("move", s.raceMoving)
	})
	// A log that is written slowly has a time of its own on each line, whose nanoseconds do not compress.
	b.Run("single appends 1 ms apart", func(b *testing.B) {
		start, elapsed := time.Now(), new(atomic.Int64)
		clock := func() time.Time { return start.Add(time.Duration(elapsed.Add(rand.Int64N(2e6)))) }
		b.Run("size", newStore(b, sample, repeats/8+1, "", appender.WithClock(clock)).reportSize)
	})
}

// BenchmarkCompressedInBackground times each Append at a million a second, across rolls, with compression and without.
// An empty loop shows the stalls of the machine itself.
func BenchmarkCompressedInBackground(b *testing.B) {
	const count = 4_000_000
	lines, times := bytes.Split(sampleText(b), []byte("\n")), make([]time.Duration, count)
	paced := func(work func(line []byte)) (p50, p999, p9999 time.Duration) {
		runtime.GC()
		start := time.Now()
		for i := range times {
			before := time.Since(start)
			for before < time.Duration(i)*time.Microsecond {
				before = time.Since(start)
			}
			work(lines[i%len(lines)])
			times[i] = time.Since(start) - before
		}
		slices.Sort(times)
		return times[count/2], times[count-count/1000], times[count-count/10_000]
	}
	results := map[string][]time.Duration{}
	measure := func(name string, work func([]byte)) {
		p50, p999, p9999 := paced(work)
		for unit, took := range map[string]time.Duration{"p50": p50, "p99.9": p999, "p99.99": p9999} {
			results[name+"-"+unit+"-ns"] = append(results[name+"-"+unit+"-ns"], took)
		}
	}
	for b.Loop() {
		measure("empty", func([]byte) {})
		for name, opts := range map[string][]appender.Option{"off": nil, "on": {appender.WithCompressAfter(0)}} {
			dir := b.TempDir()
			a, err := appender.Open(dir, append(opts, appender.WithSegmentSize(64<<20))...)
			require.NoError(b, err)
			measure(name, func(line []byte) {
				if _, err := a.Append(line); err != nil {
					b.Fatal(err)
				}
			})
			require.NoError(b, a.Close())
			first, _ := filepath.Glob(filepath.Join(dir, "*1-*.cq"))
			info, err := os.Stat(first[0])
			require.NoError(b, err)
			require.Equal(b, name == "on", info.Size() < 32<<20, "whether it compressed")
			require.NoError(b, os.RemoveAll(dir))
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, times := range results {
		b.ReportMetric(median(times), unit)
	}
}
