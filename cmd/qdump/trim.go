package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
	var dryRun, deadLetters bool
	cmd := &cobra.Command{
		Use:   "trim DIR",
		Short: "Delete old messages",
		Long: `Delete the oldest messages as far as any of the limits asks, and list the files.
Trim stops at what a named tailer has yet to read, and leaves the segment that
an appender is writing. If it cannot reach a limit, it says why and exits 1.
It works beside a running appender, and on a full disk.`,
		Example: `  qdump trim orders --max-age 7d --dry-run
  qdump trim orders --max-size 10G
  qdump trim orders --consumed
  qdump trim orders --dead-letters --max-age 30d`,
		Args:              wantArgs("DIR"),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkRetention(cmd.Flags(), keep); err != nil {
				return err
			}
			if !keep.Enabled() {
				return usagef("say what to delete: --max-age, --max-size or --consumed")
			}
			if deadLetters {
				return trimDeadLetters(args[0], keep, dryRun)
			}
			return trim(args[0], keep, dryRun)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	addRetentionFlags(f, &keep)
	f.BoolVarP(&dryRun, "dry-run", "n", false, "only say what would be deleted")
	f.BoolVar(&keep.Force, "force", false, "also delete what a named tailer has yet to read")
	f.BoolVar(&deadLetters, "dead-letters", false, "trim each queue under DIR/dead, and not DIR itself")
	return cmd
}

func trimDeadLetters(dir string, keep roll.Retention, dryRun bool) error {
	s, err := queue.Info(dir)
	if err == nil && len(s.DeadLetters) == 0 {
		notef("nothing to delete: %s has no dead letters", quote(dir))
	}
	for _, dead := range s.DeadLetters {
		err = cmp.Or(err, trim(dead.Dir, keep, dryRun))
	}
	return err
}

func trim(dir string, keep roll.Retention, dryRun bool) error {
	run, deleted, lost := queue.Trim, "deleted", "lost"
	if dryRun {
		run, deleted, lost = queue.PlanTrim, "would delete", "would lose"
	}
	t, err := run(dir, keep)
	var list strings.Builder
	for _, file := range slices.Concat(t.Files, t.CutFiles) {
		list.WriteString(screen.Escape(file) + "\n")
	}
	if printErr := printf("%s", &list); !errors.Is(printErr, dump.ErrClosedPipe) { // that must not hide a trim that was held back
		err = cmp.Or(err, printErr)
	}
	what := deletedText(t)
	if what != "" {
		notef("%s %s", deleted, what)
	}
	if len(t.HeldBy) > 0 && keep.Force {
		notef("%s %s unread messages", tailersText(t.HeldBy), lost)
	}
	switch {
	case err != nil:
		return err
	case t.Unmet != "":
		return fmt.Errorf("%s is still past its limit: %s", quote(dir), t.Unmet)
	case len(t.HeldBy) > 0 && !keep.Force:
		return heldBack(dir, keep, t.HeldBy)
	case what != "":
	case keep.Consumed:
		notef("nothing to delete: no finished segment is past a limit or committed by a named tailer")
	default:
		notef("nothing to delete: no finished segment is past a limit")
	}
	return nil
}

// deletedText says what a trim deleted, or returns "" if that was nothing.
func deletedText(t queue.Trimmed) string {
	var parts []string
	if len(t.Files) > 0 {
		parts = append(parts, humanize.Plural(uint64(len(t.Files)), "segment"))
	}
	if t.Shortened != "" {
		parts = append(parts, "the older part of "+quote(t.Shortened))
	}
	if len(t.CutFiles) > 0 {
		parts = append(parts, humanize.Plural(uint64(len(t.CutFiles)), "torn tail"))
	}
	if len(parts) == 0 {
		return ""
	}
	text := strings.Join(parts, " and ") + ": " + humanize.Size(t.Bytes)
	if t.Next > t.First {
		text += ", " + humanize.Indexes(t.First, t.Next)
	}
	return text
}

// heldBack fails only if the tailers keep the queue over a limit. To stop at them is all that --consumed asks.
func heldBack(dir string, keep roll.Retention, names []string) error {
	if keep.Consumed {
		keep.Consumed = false
		var overLimit queue.Trimmed
		var err error
		if keep.Enabled() {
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
