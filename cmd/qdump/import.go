package main

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/queue"
)

func newImportCommand() *cobra.Command {
	var opts chronicle.ImportOptions
	cmd := &cobra.Command{
		Use:   "import CHRONICLE_DIR DIR",
		Short: "Copy a Chronicle Queue directory into a queue",
		Long: `Copy the messages of a Chronicle queue byte for byte, with the time of their
cycle, and the places of its named tailers. CHRONICLE_DIR is only read. Running
it again copies only what is new. When it exits, the copy is safe on disk.`,
		Example: `  qdump import /data/java/orders orders
  qdump import /data/java/orders orders -f   go on as Java writes more`,
		Args:              wantArgs("CHRONICLE_DIR", "DIR"),
		ValidArgsFunction: completeDirs,
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVarP(&opts.Follow, "follow", "f", false, "go on copying messages as they arrive")
	f.Var(indexValue(&opts.From), "from", "leave out the messages before this Chronicle index")
	f.StringVar(&opts.Name, "checkpoint", chronicle.DefaultImportName, "`name` of the checkpoint; one for each source of a queue")
	appenderFlags := addAppenderFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if opts.Appender, err = appenderFlags.options(); err != nil {
			return err
		}
		if !chronicle.IsQueue(args[0]) && chronicle.IsQueue(args[1]) {
			return usagef("the Chronicle queue comes first: qdump import %s %s", quote(args[1]), quote(args[0]))
		}
		return runImport(cmd.Context(), args[0], args[1], opts)
	}
	return cmd
}

func runImport(ctx context.Context, from, to string, opts chronicle.ImportOptions) error {
	ctx = catchSignals(ctx, func() string { return "the last sync; the next run copies again what is lost" })
	stopBar := func() {}
	if !opts.Follow {
		var copied, total atomic.Int64
		opts.Progress = func(n, of uint64) {
			total.Store(int64(of))
			copied.Store(int64(n))
		}
		stopBar = stderr.Progress("importing", func(n int64) string { return humanize.Count(uint64(n)) }, func() (int64, int64) { return copied.Load(), total.Load() })
	}
	done, err := chronicle.Import(ctx, from, to, opts)
	stopBar()
	if err == nil || done.Messages > 0 {
		notef("imported %s to %s", humanize.Plural(done.Messages, "message"), to)
	}
	for _, t := range done.Tailers {
		if t.Err == nil {
			notef("tailer %q reads index %d next", t.Name, t.Next)
		} else {
			notef("tailer %q was not placed: %v\nGive it its place with:  qdump tailers set %s NAME %d", t.Name, t.Err, quote(to), t.Next)
		}
	}
	if errors.Is(err, chronicle.ErrOtherSource) {
		return advised(err, "To add a second source to this queue, give it a name of its own with --checkpoint.")
	}
	// The advice for a failure of the copy is about that queue, not the first argument.
	damage, _ := errors.AsType[*queue.DamageError](err)
	if err != nil && chronicle.IsQueue(from) && !errors.Is(err, queue.ErrUnsupported) && (damage == nil || !chronicle.IsQueue(filepath.Dir(damage.File))) {
		if next := advice(err, to); next != "" {
			return advised(err, "%s", next)
		}
	}
	return err
}
