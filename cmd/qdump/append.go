package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

type appendCommand struct {
	job          ingest.Job
	input        string
	null         bool
	batchSize    uint64
	batchTimeout time.Duration
	multiline    string
	blockTimeout time.Duration
	blockBytes   int64
	sync         string
	appender     *appenderFlags
	sink         atomic.Pointer[sink.Sink] // once it is open
}

func newAppendCommand() *cobra.Command {
	a := &appendCommand{input: "lines", batchSize: 1000, batchTimeout: 200 * time.Millisecond, blockTimeout: 400 * time.Millisecond, blockBytes: 1 << 20}
	cmd := &cobra.Command{
		Use:   "append DIR [FILE...]",
		Short: "Store lines from files or standard input as messages",
		Long: `Store each line as a message, creating the queue if need be. Without a FILE, or
for -, read standard input. When it exits 0, all of it is safe on disk.`,
		Example: `  ./server 2>&1 | qdump append logs --max-size 10G
  qdump append logs --follow --multiline timestamp /var/log/app.log
  qdump orders -o len32 | qdump append copy --input len32`,
		Args: wantArgs("DIR", "[FILE...]"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return completeDirs(cmd, args, typed)
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: a.run,
	}
	f := cmd.Flags()
	f.SortFlags = false
	choiceFlag(cmd, &a.input, "input", "", "format", "lines", "jsonl", "len32")
	f.BoolVarP(&a.null, "null", "z", false, "messages end with a zero byte, not a newline")
	f.BoolVarP(&a.job.Follow, "follow", "f", false, "go on reading as files grow, rotate or are truncated")
	f.Var(countValue(&a.batchSize), "batch-size", "append once N messages wait")
	f.Var(ageValue(&a.batchTimeout), "batch-timeout", "append once a message has waited this long")
	f.StringVar(&a.multiline, "multiline", "", "join lines by a `rule`: indent, timestamp or regex:PATTERN")
	f.Var(ageValue(&a.blockTimeout), "multiline-timeout", "end an open block after this much silence")
	f.Var(sizeValue(&a.blockBytes), "multiline-max", "end a block at this size")
	completeFlag(cmd, "multiline", "indent", "timestamp", "regex:")
	f.StringVar(&a.sync, "sync", "1s", "`when` to sync: within an age, always (each batch) or exit")
	completeFlag(cmd, "sync", "always", "exit", "1s")
	a.appender = addAppenderFlags(cmd)
	return cmd
}

func (a *appendCommand) run(cmd *cobra.Command, args []string) error {
	dir, files := args[0], args[1:]
	if len(files) == 0 {
		files = []string{"-"}
	}
	options, err := a.appender.options()
	sync, syncErr := parseSync(a.sync)
	if err = cmp.Or(err, syncErr, a.fillJob(cmd.Flags())); err != nil {
		return err
	}
	total, err := checkInputs(dir, files, a.job.Follow)
	if err != nil {
		return err
	}
	// A signal ends the reading, never the writing.
	reading := catchSignals(cmd.Context(), a.abandoned)
	s, err := sink.Open(dir, sink.WithAppender(append(options, sync)...), sink.WithLogger(newLogger()),
		sink.WithBatchSize(int(a.batchSize)), sink.WithBufferingTime(a.batchTimeout))
	if errors.Is(err, queue.ErrLocked) {
		return advised(err, "A queue has one appender at a time: stop that one, or use another queue.\n%s", noLockFile)
	} else if err != nil {
		return err
	}
	a.sink.Store(s)
	if slices.Contains(files, "-") && screen.IsTerminal(os.Stdin) {
		notef("type one message a line; Ctrl-D ends")
	}
	stopBar := func() {}
	if total > 0 {
		stopBar = stderr.Progress("appending", humanize.Size, func() (int64, int64) { return a.job.BytesRead(), total })
	}
	err = a.job.Store(reading, files, s, total > 0)
	stopBar()

	stored := s.Stats().Delivered
	if err != nil && !errors.Is(err, context.Canceled) {
		kept := "Nothing was stored."
		if stored > 0 {
			kept = fmt.Sprintf("Stored the %s before it.", humanize.Plural(stored, "message"))
		}
		return advised(err, "%s", strings.TrimSpace(kept+"\n"+inputAdvice(err, dir)))
	}
	if screen.IsTerminal(os.Stderr) {
		notef("appended %s to %s", humanize.Plural(stored, "message"), dir)
	}
	return nil
}

func (a *appendCommand) fillJob(f *pflag.FlagSet) error {
	j := &a.job
	j.Notef = notef
	j.Format = map[string]ingest.Format{"lines": ingest.Lines, "jsonl": ingest.JSON, "len32": ingest.Len32}[a.input]
	joining := f.Changed("multiline")
	switch {
	case a.null && j.Format != ingest.Lines:
		return usagef("-z does not go with --input %s", a.input)
	case a.batchSize == 0 || a.batchSize > 1<<30:
		return usagef("--batch-size must be from 1 to %d", 1<<30)
	case !joining && (f.Changed("multiline-timeout") || f.Changed("multiline-max")):
		return usagef("--multiline-timeout and --multiline-max need --multiline")
	case joining && (a.null || j.Format != ingest.Lines):
		return usagef("--multiline joins lines, and this input holds whole messages")
	case a.blockTimeout == 0:
		return usagef("--multiline-timeout must be above 0")
	case a.blockBytes == 0 || a.blockBytes > queue.MaxMessageSize:
		return usagef("--multiline-max must be from 1 byte to %s", humanize.Size(queue.MaxMessageSize))
	case a.null:
		j.Format = ingest.NUL
	case joining:
		rule, err := ingest.ParseRule(a.multiline)
		if err != nil {
			return usagef("--multiline %q: %w", a.multiline, err)
		}
		j.Multiline = &ingest.Multiline{Rule: rule, Timeout: a.blockTimeout, MaxBytes: int(a.blockBytes)}
	}
	return nil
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

// checkInputs finds a mistyped path before anything is created or stored.
// It returns the size of all the input, or 0 if some of it is a stream.
func checkInputs(dir string, files []string, follow bool) (total int64, err error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return 0, usagef("%q is a file: the queue's directory comes first, as in 'qdump append DIR %s'", dir, quote(dir))
	}
	known := !follow
	var seen []os.FileInfo
	for _, file := range files {
		info, err := os.Stdin.Stat()
		if file != "-" {
			info, err = os.Stat(file)
		}
		if err == nil && info.IsDir() {
			err = fmt.Errorf("%s is a directory, not a file to read", ingest.DisplayName(file))
		}
		if err != nil {
			return 0, advised(err, "Nothing was appended.")
		}
		if follow && slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return 0, usagef("%s is named twice", ingest.DisplayName(file))
		}
		seen = append(seen, info)
		total, known = total+info.Size(), known && info.Mode().IsRegular()
	}
	if !known {
		return 0, nil
	}
	return total, nil
}

func (a *appendCommand) abandoned() string {
	var waiting uint64
	if s := a.sink.Load(); s != nil {
		waiting, _ = s.Backlog()
	}
	text := humanize.Plural(waiting, "message")
	if held := a.job.BytesHeld(); held > 0 {
		text += " and up to " + humanize.Size(held) + " more of input"
	}
	return text
}

func inputAdvice(err error, dir string) string {
	var bad *ingest.InputError
	switch {
	case !errors.As(err, &bad):
		return advice(err, dir)
	case errors.Is(err, codec.ErrNoMessage):
		return "--input jsonl reads what '--output jsonl' wrote.\nTo store any other JSON lines as they are, leave it out."
	case bad.Format == ingest.Len32:
		return "--input len32 reads what '--output len32' wrote:\na 4-byte little-endian length before each message."
	}
	return ""
}
