package tailer_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/tailer"
)

// BenchmarkRead reads 3 million messages of 64 bytes from the page cache, with a new tailer each time.
func BenchmarkRead(b *testing.B) {
	const count = 3_000_000
	for _, frames := range []struct {
		name string
		size int
	}{{"single", 1}, {"batches", 1000}, {"small batches", 4}} {
		dir := filepath.Join(b.TempDir(), "q")
		a := testq.Appender(b, dir, appender.WithPageCache(16<<30))
		batch := make([][]byte, frames.size)
		for i := range batch {
			batch[i] = binary.LittleEndian.AppendUint64(make([]byte, 56), 1<<56|1)
		}
		var err error
		for i := 0; i < count && err == nil; i += frames.size {
			if frames.size == 1 {
				_, err = a.Append(batch[0])
			} else {
				_, err = a.AppendAll(batch)
			}
		}
		require.NoError(b, err)
		require.NoError(b, a.Close())
		for _, way := range []struct {
			name string
			read func(*tailer.Tailer) int
			opts []tailer.Option
		}{{"TryNext", readByTryNext, nil}, {"RestOfBatch", readByBatch, nil}, {"All", readByAll, nil}, {"ZeroCopy", readByAll, []tailer.Option{tailer.ZeroCopy()}}} {
			b.Run(frames.name+"/"+way.name, func(b *testing.B) {
				for b.Loop() {
					r := testq.Tailer(b, dir, way.opts...)
					require.Equal(b, count, way.read(r))
					require.NoError(b, r.Close())
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/msg")
			})
		}
	}
}

func readByTryNext(r *tailer.Tailer) (sum int) {
	for {
		msg, ok, _ := r.TryNext()
		if !ok {
			return sum
		}
		sum += int(msg.Data[0] + msg.Data[63])
	}
}

func readByBatch(r *tailer.Tailer) (sum int) {
	for {
		msg, ok, _ := r.TryNext()
		if !ok {
			return sum
		}
		sum += int(msg.Data[0] + msg.Data[63])
		rest, _ := r.RestOfBatch()
		for data := range packed.All(rest) {
			sum += int(data[0] + data[63])
		}
	}
}

func readByAll(r *tailer.Tailer) (sum int) {
	for msg, err := range r.All() {
		if err == nil {
			sum += int(msg.Data[0] + msg.Data[63])
		}
	}
	return sum
}

// BenchmarkStalls reports the medians of a tailer's two slowest reads: the one that
// unmaps a huge page behind it, and the one that goes on from a segment of 256 MiB to the next.
func BenchmarkStalls(b *testing.B) {
	const size, each, segments = 4000, 65_000, 5
	for _, deleted := range []bool{false, true} {
		b.Run(fmt.Sprintf("deleted=%v", deleted), func(b *testing.B) {
			dir := filepath.Join(b.TempDir(), "q")
			a := testq.Appender(b, dir)
			r := testq.Tailer(b, dir)
			msg := make([]byte, size)
			appendAndRead := func() time.Duration {
				_, err := a.Append(msg)
				start := time.Now()
				if _, ok, readErr := r.TryNext(); !ok {
					b.Fatal(err, readErr)
				}
				return time.Since(start)
			}
			var steps, rolls []time.Duration
			for range segments {
				for range each / 500 {
					var slowest time.Duration
					for range 500 {
						slowest = max(slowest, appendAndRead())
					}
					steps = append(steps, slowest)
				}
				require.NoError(b, a.Roll())
				if require.NoError(b, a.Sync()); deleted {
					require.NoError(b, os.Remove(testq.Segments(b, dir)[0]))
				}
				rolls = append(rolls, appendAndRead())
			}
			b.ReportMetric(median(steps), "µs/step")
			b.ReportMetric(median(rolls), "µs/roll")
		})
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2]) / 1e3
}
