package tailer_test

import (
	"encoding/binary"
	"path/filepath"
	"testing"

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
