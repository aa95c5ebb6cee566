// Command bench measures chronq against its speed targets, beside its peers.
// Run it with -list to see the rows and contenders; README.md gives the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/load"
)

type config struct {
	rows, contenders      string
	dir, tmpfs, logs      string
	out, docs, profile    string
	runs, rounds          int
	scale                 float64
	duration, idle, limit time.Duration
	dropCaches            bool
}

// prepare makes the output directories, and checks the others before a long run can trip on them.
func (c *config) prepare() (err error) {
	if c.out, err = filepath.Abs(c.out); err != nil {
		return err
	}
	for _, dir := range []string{c.out, cmp.Or(c.profile, c.out)} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	c.dir = cmp.Or(c.dir, c.out)
	if err := inScratch(c.dir, func(string) error { return nil }); err != nil {
		return fmt.Errorf("-dir: %w", err)
	}
	if c.docs != "" {
		if _, err := os.Stat(filepath.Join(c.docs, docsPage)); err != nil {
			return fmt.Errorf("-docs: %w", err)
		}
	}
	if c.logs != "" {
		if _, err := load.Logs(c.logs); err != nil {
			return fmt.Errorf("-logs: %w", err)
		}
	}
	return nil
}

// parent returns the directory in which to make queues.
func (c *config) parent(inMemory bool) string {
	if inMemory {
		return c.tmpfs
	}
	return c.dir
}

func main() {
	err := runAsChild()
	if errors.Is(err, errNotChild) {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = runCommand(ctx, os.Args[1:], os.Stdout)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runCommand(ctx context.Context, args []string, out io.Writer) error {
	var c config
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&c.rows, "rows", "burst,long,latency,costs", "rows or groups of rows to measure, with commas between")
	flags.StringVar(&c.contenders, "contenders", "go", "contenders, with commas between; or go, java, all")
	flags.StringVar(&c.dir, "dir", "", "directory on the file system to measure, if not -out; what is put there is removed")
	flags.StringVar(&c.tmpfs, "tmpfs", "/dev/shm", "a tmpfs directory, for the tmpfs rows and for Aeron")
	flags.StringVar(&c.logs, "logs", "", "directory of *.log files whose lines the wide rows also use")
	flags.StringVar(&c.out, "out", "out", "directory for the JSON and the plots")
	flags.StringVar(&c.profile, "profile", "", "directory for a CPU profile of each Go process")
	flags.IntVar(&c.runs, "runs", 3, "runs of a contender in a row, in each round of a burst")
	flags.IntVar(&c.rounds, "rounds", 0, "rounds through all the contenders; 0 lets each row choose")
	flags.DurationVar(&c.duration, "duration", 0, "length of a latency run; 0 lets each row choose")
	flags.DurationVar(&c.idle, "idle", 2*time.Second, "least pause before a long or latency run; 0 for none at all")
	flags.DurationVar(&c.limit, "limit", 0, "stop after this long, and report the rows that are finished")
	flags.BoolVar(&c.dropCaches, "drop-caches", false, "empty the machine's page cache first; needs root")
	flags.StringVar(&c.docs, "docs", "", "directory whose performance.md and plots get the figures")
	flags.Float64Var(&c.scale, "scale", 1, "multiplies every message count and volume")
	list := flags.Bool("list", false, "list the rows and contenders")
	_ = flags.Parse(args) // exits on an error
	switch {
	case *list:
		return printList(out)
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: choose rows with -rows", flags.Arg(0))
	case c.runs < 1 || !(c.scale > 0):
		return errors.New("-runs and -scale must be above zero")
	case c.rounds < 0 || c.duration < 0 || c.idle < 0 || c.limit < 0:
		return errors.New("-rounds, -duration, -idle and -limit cannot be negative")
	}
	return measure(ctx, c, args, out)
}

func printList(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "row\tgroup\t")
	for _, r := range rows {
		fmt.Fprintf(w, "%s\t%s\t%s\n", r.name, r.group, r.about)
	}
	fmt.Fprintln(w, "\ncontender\tgroup\t")
	for _, c := range contender.All {
		fmt.Fprintf(w, "%s\t%s\t%s\n", c.Name, groupOf(c), c.Guarantees)
	}
	return w.Flush()
}
