// Command demo runs a batch producer and a tailer as two processes, shows their
// rate and latency, and then inspects their queue with qdump.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// plan is the number of messages in each of the two phases.
type plan struct{ fast, paced int }

func main() {
	var p plan
	flag.IntVar(&p.fast, "fast", 5_000_000, "messages to send at full speed")
	flag.IntVar(&p.paced, "paced", 1_000_000, "messages to send at a million a second")
	qdump := flag.String("qdump", "qdump", "path of the qdump command")
	parent := flag.String("dir", os.TempDir(), "where to make the queue, which is removed at the end")
	queue := flag.String("produce", "", "be the producer of this `queue`; the demo passes this to its second process")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	var err error
	switch {
	case p.fast < 1 || p.paced < 1:
		err = errors.New("-fast and -paced must be at least 1")
	case *queue != "":
		err = produce(ctx, *queue, p)
	default:
		err = demo(ctx, os.Stdout, *qdump, *parent, p)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(ctx context.Context, out io.Writer, qdump, parent string, p plan) (err error) {
	if qdump, err = exec.LookPath(qdump); err != nil {
		return fmt.Errorf("build ./cmd/qdump and name it with -qdump: %w", err)
	}
	scratch, err := os.MkdirTemp(parent, "chronq-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	dir := filepath.Join(scratch, "orders")

	if err := produceAndTail(ctx, out, dir, p); err != nil {
		return err
	}
	for _, args := range [][]string{{"info", dir}, {"-n", "3", dir}, {"verify", dir}} {
		fmt.Fprintf(out, "\n$ qdump %s\n", strings.Join(args, " "))
		cmd := exec.CommandContext(ctx, qdump, args...)
		cmd.Stdout, cmd.Stderr = out, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("qdump: %w", err)
		}
	}
	return nil
}

// produceAndTail starts the producer and is the tailer. If either fails, the other stops.
func produceAndTail(ctx context.Context, out io.Writer, dir string, p plan) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	producer := exec.CommandContext(ctx, self, "-produce", dir, "-fast", strconv.Itoa(p.fast), "-paced", strconv.Itoa(p.paced))
	producer.Stderr = os.Stderr
	if err := producer.Start(); err != nil {
		return err
	}
	fmt.Fprintf(out, "Process %d appends %d-byte messages in batches; process %d reads and checks each one.\n\n",
		producer.Process.Pid, len(order(0)), os.Getpid())

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := producer.Wait(); err != nil {
			cancel(fmt.Errorf("the producer: %w", err))
		}
	}()
	if err := tail(ctx, out, dir, p); err != nil {
		cancel(err)
	}
	<-ended
	return context.Cause(ctx)
}
