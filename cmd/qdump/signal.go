package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/stream"
)

const stillFinishing = "still finishing; signal again to quit at once"

// echoWithin is how soon the same signal counts as the first one again. timeout(1) sends one to its command and one to the process group.
const echoWithin = 100 * time.Millisecond

// caught is the first signal that arrived, or 0.
var caught atomic.Int32

// catchSignals returns a context that the first SIGINT or SIGTERM cancels; the
// command then flushes and returns. A second signal ends the process at once,
// saying what abandoned returns, such as "12 messages". That runs on another goroutine.
func catchSignals(ctx context.Context, abandoned func() string) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		first := (<-signals).(syscall.Signal)
		firstAt := time.Now()
		caught.Store(int32(first))
		cancel()
		slow := time.AfterFunc(time.Second, func() { notef(stillFinishing) })
		sig := (<-signals).(syscall.Signal)
		if sig == first && time.Since(firstAt) < echoWithin {
			sig = (<-signals).(syscall.Signal)
		}
		slow.Stop()
		exit := func() { os.Exit(exitSignal + int(sig)) }
		// Standard error may be the very pipe that is stuck, or become so before the note is out.
		if time.AfterFunc(5*time.Second, exit); stream.HasRoom(os.Stderr) {
			notef("quit at once, abandoning %s", abandoned())
		}
		exit()
	}()
	return ctx
}
