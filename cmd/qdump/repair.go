package main

import (
	"context"
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/queue"
)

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
	addJSONFlag(cmd, &asJSON)
	return cmd
}
