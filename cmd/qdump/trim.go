package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

func newTrimCommand() *cobra.Command {
	var keep roll.Retention
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "trim DIR",
		Short: "Delete old segments",
		Long: `Delete the oldest segments that any of the limits gives up, and list them. The
newest always stays. Trim stops at what a named tailer has yet to read, and then
exits 1. It works beside a running appender, and on a full disk.`,
		Example: `  qdump trim orders --max-age 7d --dry-run
  qdump trim orders --max-size 10G
  qdump trim orders --consumed`,
		Args:              wantArgs("DIR"),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkRetention(cmd.Flags(), keep); err != nil {
				return err
			}
			if !hasLimit(keep) {
				return usagef("say what to delete: --max-age, --max-size or --consumed")
			}
			return trim(args[0], keep, dryRun)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	addRetentionFlags(f, &keep)
	f.BoolVarP(&dryRun, "dry-run", "n", false, "only say what would be deleted")
	f.BoolVar(&keep.Force, "force", false, "also delete what a named tailer has yet to read")
	return cmd
}

func trim(dir string, keep roll.Retention, dryRun bool) error {
	run, deleted, lost := queue.Trim, "deleted", "lost"
	if dryRun {
		run, deleted, lost = queue.PlanTrim, "would delete", "would lose"
	}
	t, err := run(dir, keep)
	var list strings.Builder
	for _, file := range t.Files {
		list.WriteString(screen.Escape(file) + "\n")
	}
	if printErr := printf("%s", &list); !errors.Is(printErr, dump.ErrClosedPipe) { // that must not hide a trim that was held back
		err = cmp.Or(err, printErr)
	}
	if len(t.Files) > 0 {
		notef("%s %s: %s, %s", deleted, humanize.Plural(uint64(len(t.Files)), "segment"), humanize.Size(t.Bytes), humanize.Indexes(t.First, t.Next))
	}
	switch {
	case err != nil:
		return err
	case len(t.HeldBy) > 0 && keep.Force:
		notef("%s %s unread messages", tailersText(t.HeldBy), lost)
	case len(t.HeldBy) > 0:
		return heldBack(dir, keep, t.HeldBy)
	case len(t.Files) == 0 && keep.Consumed:
		notef("nothing to delete: no finished segment is past a limit or committed by a named tailer")
	case len(t.Files) == 0:
		notef("nothing to delete: no finished segment is past a limit")
	}
	return nil
}

// heldBack fails only if the tailers keep the queue over a limit. To stop at them is all that --consumed asks.
func heldBack(dir string, keep roll.Retention, names []string) error {
	if keep.Consumed {
		keep.Consumed = false
		var overLimit queue.Trimmed
		var err error
		if hasLimit(keep) {
			overLimit, err = queue.PlanTrim(dir, keep)
		}
		if len(overLimit.HeldBy) == 0 {
			notef("kept what %s has yet to read", tailersText(names))
			return err
		}
	}
	return advised(fmt.Errorf("the trim is held back by %s", tailersText(names)),
		"See how far behind it is:  qdump tailers %s\nIf it is gone for good:    qdump tailers rm %[1]s %s\nTo delete what it has not read, add --force.", quote(dir), quote(names[0]))
}

func tailersText(names []string) string {
	noun := "tailer"
	if len(names) > 1 {
		noun = "tailers"
	}
	return fmt.Sprintf(`%s "%s"`, noun, strings.Join(names, `", "`))
}

func hasLimit(r roll.Retention) bool { return r.MaxAge > 0 || r.MaxBytes > 0 || r.Consumed }
