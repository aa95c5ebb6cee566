package main

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/follow"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/queue"
)

var (
	inputFormats = map[string]ingest.Format{"lines": ingest.Lines, "jsonl": ingest.JSON, "len32": ingest.Len32}
	followStarts = map[string]follow.Start{"saved": follow.Saved, "saved-or-end": follow.SavedOrEnd, "start": follow.Beginning, "end": follow.End}
)

// appendFlags are the flags of qdump append.
type appendFlags struct {
	input, from, multiline, sync, metricsAddr string
	null, follow, withPath, keepTimes, shared bool
	batchSize                                 uint64
	batchTimeout, blockTimeout                time.Duration
	blockBytes                                int64
	appender                                  *appenderFlags
}

func addAppendFlags(cmd *cobra.Command) *appendFlags {
	a := &appendFlags{input: "lines", from: "saved", batchSize: 1000, blockTimeout: 400 * time.Millisecond, blockBytes: 1 << 20}
	f := cmd.Flags()
	f.SortFlags = false
	choiceFlag(cmd, &a.input, "input", "", "format", "lines", "jsonl", "len32")
	f.BoolVarP(&a.null, "null", "z", false, "messages end with a zero byte, not a newline")
	f.BoolVar(&a.keepTimes, "keep-times", false, "with --input jsonl, store each message under its own time")
	f.BoolVarP(&a.follow, "follow", "f", false, "go on reading as files grow and rotate, from where the last run stopped")
	choiceFlag(cmd, &a.from, "from", "", "where to begin in followed files", "saved", "saved-or-end", "start", "end")
	f.BoolVar(&a.withPath, "with-path", false, `store each message as JSON: {"path":"FILE","text":"LINE"}`)
	f.StringVar(&a.multiline, "multiline", "", "join lines by a `rule`: indent, timestamp or regex:PATTERN")
	f.Var(ageValue(&a.blockTimeout), "multiline-timeout", "end an open block after this much silence")
	f.Var(sizeValue(&a.blockBytes), "multiline-max", "end a block at this size")
	completeFlag(cmd, "multiline", "indent", "timestamp", "regex:")
	f.BoolVar(&a.shared, "shared", false, "let other processes with --shared write to the queue at the same time")
	f.Var(countValue(&a.batchSize), "batch-size", "append at most N messages at a time")
	f.Var(ageValue(&a.batchTimeout), "batch-timeout", "let a message wait this long in memory for others to join its batch")
	f.StringVar(&a.sync, "sync", "1s", "`when` to sync: within an age, always (each batch) or exit")
	completeFlag(cmd, "sync", "always", "exit", "1s")
	addMetricsFlag(cmd, &a.metricsAddr)
	a.appender = addAppenderFlags(cmd)
	return a
}

// newJob returns a job that lacks only its writer, or a usage error.
func (a *appendFlags) newJob(f *pflag.FlagSet) (*ingest.Job, error) {
	j := &ingest.Job{Format: inputFormats[a.input], WithPath: a.withPath, KeepTimes: a.keepTimes, Notef: notef}
	joining, largest := f.Changed("multiline"), int64(queue.MaxMessageSize)
	if a.withPath {
		largest = ingest.MaxWithPath
	}
	switch {
	case a.null && j.Format != ingest.Lines:
		return nil, usagef("-z does not go with --input %s", a.input)
	case a.keepTimes && j.Format != ingest.JSON:
		return nil, usagef("--keep-times needs --input jsonl, the one format that has times")
	case a.keepTimes && a.shared:
		return nil, usagef("--keep-times does not go with --shared: old times would mix with the other writers' new ones")
	case f.Changed("from") && !a.follow:
		return nil, usagef("--from needs --follow")
	case a.batchSize == 0 || a.batchSize > 1<<30:
		return nil, usagef("--batch-size must be from 1 to %d", 1<<30)
	case !joining && (f.Changed("multiline-timeout") || f.Changed("multiline-max")):
		return nil, usagef("--multiline-timeout and --multiline-max need --multiline")
	case joining && (a.null || j.Format != ingest.Lines):
		return nil, usagef("--multiline joins lines, and this input holds whole messages")
	case a.blockTimeout == 0:
		return nil, usagef("--multiline-timeout must be above 0")
	case a.blockBytes == 0 || a.blockBytes > largest:
		return nil, usagef("--multiline-max must be from 1 byte to %s", humanize.Size(largest))
	case a.null:
		j.Format = ingest.NUL
	case joining:
		rule, err := ingest.ParseRule(a.multiline)
		if err != nil {
			return nil, usagef("--multiline %q: %w", a.multiline, err)
		}
		j.Multiline = &ingest.Multiline{Rule: rule, Timeout: a.blockTimeout, MaxBytes: int(a.blockBytes)}
	}
	return j, nil
}

// appenderOptions returns the appender's options, or a usage error.
func (a *appendFlags) appenderOptions() ([]appender.Option, error) {
	options, err := a.appender.options()
	sync, syncErr := parseSync(a.sync)
	return append(options, sync), cmp.Or(err, syncErr)
}

func parseSync(when string) (appender.Option, error) {
	switch strings.ToLower(when) {
	case "always":
		return appender.WithSyncEveryAppend(), nil
	case "exit":
		return appender.WithSyncOnRequest(), nil
	}
	interval, err := humanize.ParseAge(when)
	if err != nil || interval == 0 {
		return nil, usagef("--sync %q: write always, exit, or an age such as 100ms", when)
	}
	return appender.WithSyncInterval(interval), nil
}
