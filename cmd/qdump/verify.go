package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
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
			return advised(fmt.Errorf("found damage in %s", humanize.Plural(uint64(len(r.Damage)), "place")),
				"Save what is intact with 'qdump repair %s NEWDIR'.", quote(queueDir(args[0])))
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}
