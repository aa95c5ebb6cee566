package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/sink"
)

var silent = sink.WithLogger(slog.New(slog.DiscardHandler))

// heapMB returns the bytes in heap objects, garbage included.
func heapMB() float64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64()) / 1e6
}

// memory keeps offering messages to a sink whose target is stopped.
func memory() {
	fmt.Fprintln(out, "target stopped, 16 MiB limit\tproducers\toffered\theld\tlive heap MB")
	for _, producers := range []int{1, 8, 256} {
		runtime.GC()
		runtime.GC() // the second empties the pools
		before := heapMB()
		s := must(sink.New(sink.TargetFunc(func(ctx context.Context, _ sink.Batch) error {
			<-ctx.Done()
			return ctx.Err()
		}), silent))
		for _, offer := range []int{1 << 20, 9 << 20} {
			timeEach(producers, offer/producers, func(msg []byte) {
				if err := s.TryEmit(msg); !errors.Is(err, sink.ErrFull) {
					check(err)
				}
			})
			runtime.GC()
			st := s.Stats()
			fmt.Fprintf(out, "Sink.TryEmit\t%d\t%d\t%d\t%.1f\n", producers, st.Accepted+st.Refused, st.Accepted, heapMB()-before)
		}
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.Close(ctx) // it gives up all that it holds
	}
}

// backlog has a Forwarder drain a large queue, once as it is and once as the backlog of an outage.
func backlog() {
	dir, remove := scratch()
	defer remove()
	a := must(appender.Open(dir))
	msgs := messagesOf(0)
	for len(msgs) < 900 {
		msgs = append(msgs, msgs[:variety]...)
	}
	for float64(a.NextIndex()*messageSize) < *backlogGB*1e9 {
		must(a.AppendAll(msgs))
	}
	total := a.NextIndex()
	check(a.Close())

	fmt.Fprintln(out, "Forwarder\tGB\tmessages\tseconds\tns each\tpeak heap MB")
	for _, name := range []string{"live", "resent"} {
		runtime.GC()
		var next uint64
		var peak float64
		down := name == "resent"
		f := must(sink.NewForwarder(dir, name, sink.TargetFunc(func(_ context.Context, b sink.Batch) error {
			if down {
				down = false
				return errors.New("down")
			}
			for _, m := range b.Messages {
				if m.Position.Index != next || m.Data[messageSize-1] != byte(next%variety) {
					log.Fatalf("message %d is wrong or out of order", next)
				}
				next++
			}
			peak = max(peak, heapMB())
			return nil
		}), silent, sink.WithResendQueue()))
		start := time.Now()
		check(f.CatchUp(context.Background()))
		took := time.Since(start)
		check(f.Close(context.Background()))
		if next != total {
			log.Fatalf("%d of %d messages arrived", next, total)
		}
		fmt.Fprintf(out, "%s\t%.1f\t%d\t%.1f\t%.1f\t%.1f\n", name, float64(total*messageSize)/1e9, total, took.Seconds(), float64(took)/float64(total), peak)
	}
}
