package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/sink"
)

// durable has each producer wait until its message is on disk before it sends the next.
func durable() {
	contenders := []struct {
		name  string
		total int
		run   func(dir string, producers, each int) time.Duration
	}{
		{"Sink.Emit, Flush", 1 << 17, emitFlush},
		{"write+fdatasync, growing file", 1 << 10, writeSync(false, true)},
		{"write+fdatasync, file written ahead", 1 << 11, writeSync(true, true)},
		{"the same, not taking turns", 1 << 12, writeSync(true, false)},
		{"direct Append, Sync", 1 << 17, appendSync},
	}
	fmt.Fprintln(out, "durable\tproducers\tbest msg/s\tmedian msg/s\tthe sink's median against it")
	for _, producers := range []int{1, 8, 256} {
		rates := make([][]float64, len(contenders))
		for range *rounds {
			for i, c := range contenders {
				dir, remove := scratch()
				each := min(c.total/producers, 512)
				rates[i] = append(rates[i], float64(each*producers)/c.run(dir, producers, each).Seconds())
				remove()
			}
		}
		for i, c := range contenders {
			median := quantile(rates[i], 0.5)
			fmt.Fprintf(out, "%s\t%d\t%.0f\t%.0f\t%.1fx\n", c.name, producers, quantile(rates[i], 1), median, quantile(rates[0], 0.5)/median)
		}
	}
}

func timeEach(producers, each int, put func(msg []byte)) time.Duration {
	return time.Since(together(producers, func(p int) {
		for i, mine := 0, messagesOf(p); i < each; i++ {
			put(mine[i%variety])
		}
	}))
}

func emitFlush(dir string, producers, each int) time.Duration {
	s, ctx := must(sink.Open(dir)), context.Background()
	defer verify(dir, producers, each)
	defer func() { check(s.Close(ctx)) }()
	return timeEach(producers, each, func(msg []byte) {
		check(s.Emit(ctx, msg))
		check(s.Flush(ctx))
	})
}

func appendSync(dir string, producers, each int) time.Duration {
	a := must(appender.Open(dir))
	defer verify(dir, producers, each)
	defer func() { check(a.Close()) }()
	return timeEach(producers, each, func(msg []byte) {
		must(a.Append(msg))
		check(a.Sync())
	})
}

// writeSync makes both calls for each message. A file that was written ahead spares fdatasync
// the journal, and unless the producers take turns the kernel may merge their flushes.
func writeSync(writeAhead, takeTurns bool) func(dir string, producers, each int) time.Duration {
	return func(dir string, producers, each int) time.Duration {
		f := must(os.Create(filepath.Join(dir, "log")))
		defer f.Close()
		for at := 0; writeAhead && at < producers*each*messageSize; at += os.Getpagesize() {
			must(f.WriteAt(make([]byte, os.Getpagesize()), int64(at))) // singly, since a larger folio is written back whole
		}
		check(f.Sync())
		var turn sync.Mutex
		return timeEach(producers, each, func(msg []byte) {
			if takeTurns {
				turn.Lock()
				defer turn.Unlock()
			}
			must(f.Write(msg))
			check(sys.SyncData(f))
		})
	}
}
