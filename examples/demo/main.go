// Command demo shows the rate and the latency between a producer and a tailer in two processes, and then
// a stage that is killed again and again and loses nothing. Last, it looks at the queues with qdump.
package main

import (
	"cmp"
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

// plan is the number of messages in each phase.
type plan struct{ fast, paced, staged int }

func main() {
	var p plan
	flag.IntVar(&p.fast, "fast", 30_000_000, "messages to send at full speed")
	flag.IntVar(&p.paced, "paced", 3_000_000, "messages to send at a million a second")
	flag.IntVar(&p.staged, "staged", 1_200_000, "messages to send through the stage")
	qdump := flag.String("qdump", "qdump", "path of the qdump command")
	parent := flag.String("dir", os.TempDir(), "where to make the queues, which are removed at the end")
	queue := flag.String("produce", "", "be the producer of this `queue`; the demo passes this to its second process")
	stageDir := flag.String("stage", "", "be the stage between the queues in this `directory`; the demo passes this too")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	var err error
	switch {
	case p.fast < 1 || p.paced < 1 || p.staged <= kills:
		err = fmt.Errorf("-fast and -paced must be at least 1, and -staged at least %d", kills+1)
	case *stageDir != "":
		err = answer(ctx, *stageDir)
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
	if qdump, err = filepath.Abs(qdump); err != nil {
		return err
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
	fmt.Fprintln(out, "stage    a third process answers requests from one queue in another")
	if err := showStage(ctx, out, scratch, p.staged); err != nil {
		return err
	}
	for _, args := range [][]string{{"info", "orders"}, {"requests", "answers", "--include", strconv.Itoa(p.staged - 1)}, {"verify", "answers"}} {
		fmt.Fprintf(out, "\n$ qdump %s\n", strings.Join(args, " "))
		cmd := exec.CommandContext(ctx, qdump, args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = scratch, out, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("qdump: %w", err)
		}
	}
	return nil
}

// produceAndTail starts the producer and is the tailer. If either fails, the other stops.
func produceAndTail(ctx context.Context, out io.Writer, dir string, p plan) error {
	producer, err := startChild(ctx, "the producer", "-produce", dir, "-fast", strconv.Itoa(p.fast), "-paced", strconv.Itoa(p.paced))
	if err != nil {
		return err
	}
	defer producer.kill()
	fmt.Fprintf(out, "Process %d appends %d-byte messages in batches; process %d reads and checks each one.\n"+
		"Checksums and background syncs are on, and retention deletes what has been read.\n\n", producer.Process.Pid, len(order(0)), os.Getpid())
	if err = tail(producer.ctx, out, dir, p); err == nil {
		<-producer.ended
	}
	return cmp.Or(context.Cause(producer.ctx), err)
}

// child is this program, running as another process.
type child struct {
	*exec.Cmd
	ctx    context.Context // ends, with the reason, if the process fails
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

func startChild(ctx context.Context, role string, args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{ended: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.Cmd = exec.CommandContext(c.ctx, self, args...)
	c.Stderr = os.Stderr
	if err := c.Start(); err != nil {
		c.cancel(nil)
		return nil, err
	}
	go func() {
		defer close(c.ended)
		if err := c.Wait(); err != nil {
			c.cancel(fmt.Errorf("%s: %w", role, err))
		}
	}()
	return c, nil
}

// kill sends SIGKILL, unless the process has ended, and waits for it.
func (c *child) kill() {
	c.cancel(nil)
	<-c.ended
}
