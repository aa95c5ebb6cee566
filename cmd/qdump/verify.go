package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/internal/screen"
	"github.com/chronq/chronq/internal/spell"
	"github.com/chronq/chronq/queue"
)

func newVerifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "verify DIR",
		Short:             "Check every checksum, and list the damage",
		Long:              "Check every frame and index entry of a queue, or of one segment file. It changes\nnothing, works beside a running appender, and exits 1 if it finds damage.",
		Example:           "  qdump verify orders\n  qdump verify orders --json | jq '.damage[].file'",
		Args:              wantArgs("DIR"),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := withProgress(cmd.Context(), "verifying", "the check", func(ctx context.Context, progress func(done, total int64)) (queue.Report, error) {
				return queue.Verify(ctx, args[0], progress)
			})
			if err != nil {
				return err
			}
			if len(r.Damage) == 0 {
				return printReport(r, "ok: ", asJSON)
			}
			// A reader that has gone must not turn damage into success.
			_ = printReport(r, "intact: ", asJSON)
			return advised(fmt.Errorf("found damage in %s", spell.Plural(uint64(len(r.Damage)), "place")),
				"Save what is intact with 'qdump repair %s NEWDIR'.", quote(queueDir(args[0])))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newRepairCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "repair DIR NEWDIR",
		Short: "Copy all that is intact into a new queue",
		Long: `Copy every intact message into a new queue, and leave the original alone.
Messages keep their indexes and named tailers their places; what is lost becomes
a gap, and is listed. It exits 0 once the new queue is complete.`,
		Example:           "  qdump repair orders orders.new\n  mv orders orders.damaged && mv orders.new orders",
		Args:              wantArgs("DIR", "NEWDIR"),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, newDir := args[0], args[1]
			r, err := withProgress(cmd.Context(), "repairing", "the unfinished copy", func(ctx context.Context, progress func(done, total int64)) (queue.Report, error) {
				return queue.Repair(ctx, dir, newDir, progress)
			})
			if errors.Is(err, fs.ErrExist) {
				return advised(err, "Give a NEWDIR that does not exist yet.")
			} else if err != nil {
				return err
			}
			err = printReport(r, "saved: ", asJSON)
			notef("the new queue is in %s, and the original is unchanged\nTo use it, stop the appender and the tailers, and swap the two directories.", quote(newDir))
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// withProgress runs a long job, with a bar, until it ends or a signal comes.
func withProgress(ctx context.Context, label, abandoned string, job func(context.Context, func(done, total int64)) (queue.Report, error)) (queue.Report, error) {
	var done, total atomic.Int64
	defer stderr.Progress(label, spell.Size, func() (int64, int64) { return done.Load(), total.Load() })()
	return job(catchSignals(ctx, func() string { return abandoned }), func(d, t int64) {
		total.Store(t)
		done.Store(d)
	})
}

func printReport(r queue.Report, verdict string, asJSON bool) error {
	if asJSON {
		return printJSON(newReportJSON(r))
	}
	var text strings.Builder
	for _, damage := range r.Damage {
		text.WriteString(screen.Escape(damage.Error()) + "\n")
	}
	for _, gap := range r.Gaps {
		text.WriteString(gap.Error() + "\n")
	}
	return printf("%s%s%s in %s (%s)\n", &text, verdict, spell.Plural(r.Messages, "message"), spell.Plural(uint64(r.Segments), "segment"), spell.Size(r.Bytes))
}

type reportJSON struct {
	Segments int          `json:"segments"`
	Messages uint64       `json:"messages"`
	Bytes    int64        `json:"bytes"`
	Damage   []damageJSON `json:"damage"`
	Gaps     []gapJSON    `json:"gaps"`
}

type damageJSON struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	First  uint64 `json:"first"`
	Next   uint64 `json:"next"`
	Reason string `json:"reason"`
}

type gapJSON struct {
	First    uint64 `json:"first"`
	Next     uint64 `json:"next"`
	Repaired bool   `json:"repaired"`
}

func newReportJSON(r queue.Report) reportJSON {
	out := reportJSON{r.Segments, r.Messages, r.Bytes, []damageJSON{}, []gapJSON{}}
	for _, damage := range r.Damage {
		out.Damage = append(out.Damage, damageJSON(*damage))
	}
	for _, gap := range r.Gaps {
		out.Gaps = append(out.Gaps, gapJSON(*gap))
	}
	return out
}
