package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
)

func newCompressCommand() *cobra.Command {
	var olderThan time.Duration
	cmd := &cobra.Command{
		Use:   "compress DIR",
		Short: "Compress finished segments",
		Long: `Replace each finished segment by a compressed copy, and list them. Everything
reads them as before. It works beside a running appender and its tailers, and
may be stopped at any time. What does not shrink is left as it is.`,
		Example: `  qdump compress logs
  qdump compress logs --older-than 1d`,
		Args:              wantArgs("DIR"),
		ValidArgsFunction: completeDirs,
		RunE:              func(cmd *cobra.Command, args []string) error { return compress(cmd.Context(), args[0], olderThan) },
	}
	cmd.Flags().Var(ageValue(&olderThan), "older-than", "only segments whose newest message is older than this, such as 1d")
	return cmd
}

func compress(ctx context.Context, dir string, olderThan time.Duration) error {
	ctx = catchSignals(ctx, func() string { return "an unfinished copy, which the next run deletes" })
	var looked, total atomic.Int64
	stopBar := stderr.Progress("compressing", func(n int64) string { return humanize.Plural(uint64(n), "segment") },
		func() (int64, int64) { return looked.Load(), total.Load() })
	done, err := queue.Compress(ctx, dir, olderThan, func(n, of int64) {
		total.Store(of)
		looked.Store(n)
	})
	stopBar()

	var list strings.Builder
	for _, file := range done.Files {
		list.WriteString(screen.Escape(file) + "\n")
	}
	if printErr := printf("%s", &list); !errors.Is(printErr, dump.ErrClosedPipe) {
		err = cmp.Or(err, printErr)
	}
	if len(done.Files) > 0 {
		notef("compressed %s from %s to %s", humanize.Plural(uint64(len(done.Files)), "segment"), humanize.Size(done.Before), humanize.Size(done.After))
	}
	switch {
	case len(done.Unchanged) > 0:
		notef("left %s that would not shrink", humanize.Plural(uint64(len(done.Unchanged)), "segment"))
	case err != nil || len(done.Files) > 0:
	case olderThan > 0:
		notef("nothing to compress: no finished segment is both plain and older than %s", humanize.Age(olderThan))
	default:
		notef("nothing to compress: every finished segment is compressed or empty")
	}
	if errors.Is(err, syscall.ENOSPC) {
		return advised(err, "Nothing is lost. Compressing needs room for the copy of one segment:\nfree that much, and run it again.")
	}
	return err
}
