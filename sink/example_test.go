package sink_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/tailer"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func tempDir() string {
	dir, err := os.MkdirTemp("", "chronq")
	check(err)
	return dir
}

// printer is a Target that prints each batch.
var printer = sink.TargetFunc(func(_ context.Context, b sink.Batch) error {
	for _, m := range b.Messages {
		fmt.Printf("%s ", m.Data)
	}
	fmt.Println("resent:", b.Resent)
	return nil
})

// Many goroutines write to one queue.
func ExampleOpen() {
	ctx, dir := context.Background(), tempDir()
	defer os.RemoveAll(dir)

	s, err := sink.Open(dir)
	check(err)
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() { check(s.Emit(ctx, fmt.Appendf(nil, "request %d", i))) })
	}
	wg.Wait()
	check(s.Flush(ctx)) // all of them now survive a power cut
	check(s.Close(ctx))
	fmt.Println(s.Stats().Delivered)
	// Output: 100
}

// A logger writes into a queue. Each line is there when the call returns.
func ExampleSink_Write() {
	dir := tempDir()
	defer os.RemoveAll(dir)

	s, err := sink.Open(dir)
	check(err)
	defer s.Close(context.Background())
	slog.New(slog.NewJSONHandler(s, nil)).Info("started", "port", 8080)

	t, err := tailer.Open(dir)
	check(err)
	defer t.Close()
	for m, err := range t.All() {
		check(err)
		fmt.Printf("%s\n", m.Data[len(m.Data)-28:])
	}
	// Output: "msg":"started","port":8080}
}

func ExampleNew() {
	ctx := context.Background()
	s, err := sink.New(printer, sink.WithBatchSize(3), sink.WithBufferingTime(time.Minute))
	check(err)
	for i := range 7 {
		check(s.Emit(ctx, fmt.Append(nil, i)))
	}
	check(s.Close(ctx))
	// Output:
	// 0 1 2 resent: false
	// 3 4 5 resent: false
	// 6 resent: false
}

// What the first target does not take goes to a second.
func ExampleFallback() {
	ctx := context.Background()
	down := sink.TargetFunc(func(context.Context, sink.Batch) error { return errors.New("connection refused") })
	s, err := sink.New(down,
		sink.WithRetryTime(0),
		sink.WithListener(sink.Fallback(printer, 5*time.Second)),
		sink.WithLogger(slog.New(slog.DiscardHandler)))
	check(err)
	check(s.Emit(ctx, []byte("hello")))
	fmt.Println(s.Close(ctx))
	// Output:
	// hello resent: false
	// sink: messages were given up: connection refused
}

func ExampleSink_Step() {
	ctx := context.Background()
	s, err := sink.New(printer, sink.WithoutWorker())
	check(err)
	defer s.Close(ctx)
	check(s.TryEmit([]byte("hello")))
	fmt.Println(s.Stall())
	fmt.Println(s.Step(ctx))
	// Output:
	// healthy: 1 message pending
	// hello resent: false
	// 1 <nil>
}

// The target fails once, so the messages arrive as resent.
func ExampleForwarder() {
	ctx, dir := context.Background(), tempDir()
	defer os.RemoveAll(dir)
	a, err := appender.Open(dir)
	check(err)
	defer a.Close()
	_, err = a.AppendAll([][]byte{[]byte(`{"n":1}`), []byte(`{"n":2}`)})
	check(err)

	failed := false
	flaky := sink.TargetFunc(func(ctx context.Context, b sink.Batch) error {
		if !failed {
			failed = true
			return errors.New("connection refused")
		}
		return printer(ctx, b)
	})
	f, err := sink.NewForwarder(dir, "uplink", flaky,
		sink.WithResendField("late"), sink.WithLogger(slog.New(slog.DiscardHandler)))
	check(err)
	defer f.Close(ctx)
	check(f.CatchUp(ctx)) // Run would go on waiting for more
	// Output: {"n":1,"late":true} {"n":2,"late":true} resent: true
}
