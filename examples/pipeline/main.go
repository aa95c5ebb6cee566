// Command pipeline is a chain of services, each a process of its own:
//
//	gateway 0 ─┐
//	           ├─ orders ── engine ── reports ── audit ── ledger
//	gateway 1 ─┘
//
// The gateways share one queue, through sinks. The engine and the audit are stages. Any of them may be killed and started
// again at any time, and the ledger still gets exactly one line for each request.
//
// Without a role, the command runs them all, checks the ledger and prints the latency of each hop:
//
//	go run ./examples/pipeline -dir /tmp/shop
//	qdump /tmp/shop/orders /tmp/shop/reports /tmp/shop/ledger -n 9
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/chronq/chronq/tailer"
)

var roles = []string{"gateway0", "gateway1", "engine", "audit"}

// config is the same for all the processes.
type config struct {
	dir      string
	requests uint64 // from each gateway
	pause    time.Duration
}

func (c config) queue(name string) string { return filepath.Join(c.dir, name) }

func main() {
	var c config
	role := flag.String("role", "", fmt.Sprint("be only one of ", roles))
	flag.StringVar(&c.dir, "dir", "", "the directory of the queues; by default a temporary one")
	flag.Uint64Var(&c.requests, "requests", 2000, "how many requests each gateway sends")
	flag.DurationVar(&c.pause, "pause", time.Millisecond, "the pause between a gateway's requests")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch *role {
	case "":
		err = runAll(ctx, c)
	case "gateway0":
		err = gateway(ctx, c, 0)
	case "gateway1":
		err = gateway(ctx, c, 1)
	case "engine":
		err = engine(ctx, c)
	case "audit":
		err = audit(ctx, c)
	default:
		err = fmt.Errorf("the role must be one of %v", roles)
	}
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(*role, " ", err)
	}
}

// command returns this program in one role. The end of ctx asks it to stop.
func command(ctx context.Context, c config, role string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], "-role", role, "-dir", c.dir, "-requests", strconv.FormatUint(c.requests, 10), "-pause", c.pause.String())
	cmd.Stderr = os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

func runAll(ctx context.Context, c config) (err error) {
	if c.dir == "" {
		if c.dir, err = os.MkdirTemp("", "chronq-pipeline-"); err != nil {
			return err
		}
		defer os.RemoveAll(c.dir)
	}
	if err := runUntilDone(ctx, c); err != nil {
		return err
	}
	return check(os.Stdout, c)
}

// runUntilDone runs every role until the ledger is complete or one of them fails.
func runUntilDone(ctx context.Context, c config) error {
	var processes sync.WaitGroup
	defer processes.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, role := range roles {
		processes.Go(func() {
			if err := command(ctx, c, role).Run(); err != nil {
				stop(fmt.Errorf("%s: %w", role, err))
			}
		})
	}
	if err := awaitLedger(ctx, c); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func awaitLedger(ctx context.Context, c config) error {
	t, err := tailer.Open(c.queue("ledger"), tailer.WaitForQueue(ctx), tailer.Poll(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer t.Close()
	for err == nil && t.NextIndex() < gateways*c.requests {
		_, err = t.Next(ctx)
	}
	return err
}
