package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/match"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
)

type dumpCommand struct {
	job                dump.Job
	from, to, parallel uint64
	include, exclude   []string
	patterns           match.Options
	output             string
	null, count        bool
	frames             bool
}

func newDumpCommand() *cobra.Command {
	d := &dumpCommand{output: "text"}
	cmd := &cobra.Command{
		Use:   "dump DIR...",
		Short: "Print messages (the default command)",
		Long: `Print the messages of a queue, or of one segment file. Several queues are
merged in time order, and each message shows which one it comes from.

On a terminal, text shows each message's index and time, and escapes control
bytes. Piped, it is the bare message and a newline. Only --name writes anything.
Typed messages are shown by field on a terminal, in jsonl, and with -o fields.

A time is RFC 3339, a date (2027-01-31), a time of day (14:05), both, or an age
(15m, 2d). Patterns are Go regular expressions, in which \xa3 is a raw byte.`,
		Example: `  qdump orders -n 20 -f                     the last 20, then each new one
  qdump orders --since 15m --include ERROR  recent errors
  qdump orders --from 100 --to 199 -o jsonl
  qdump orders --name mailer | ./send-mail  go on from the last run
  qdump orders fills -f                     follow two queues as one
  qdump orders --pace=10 | ./engine         replay at ten times the speed`,
		Args:              dumpArgs,
		ValidArgsFunction: completeDirs,
		RunE:              d.run,
	}
	f, j := cmd.Flags(), &d.job
	f.SortFlags = false
	f.BoolVarP(&j.Follow, "follow", "f", false, "go on printing messages as they arrive")
	f.VarP(countValue(&j.Last), "lines", "n", "only the last N that are selected")
	f.VarP(countValue(&j.Limit), "limit", "m", "stop after N messages")
	f.Var(indexValue(&d.from), "from", "start at this index")
	f.Var(indexValue(&d.to), "to", "end with this index")
	f.Var(timeValue(&j.Since), "since", "only what was appended at or after this")
	f.Var(optionalTime(&j.Until, humanize.ParseUntil), "until", "only what was appended at or before this; a date includes its day")
	f.StringArrayVar(&d.include, "include", nil, "only messages that match a `pattern` (repeatable)")
	f.StringArrayVar(&d.exclude, "exclude", nil, "no messages that match a `pattern` (repeatable)")
	f.StringSliceVar(&j.Types, "type", nil, "only typed messages with this `name` or tag (repeatable)")
	f.BoolVarP(&d.patterns.IgnoreCase, "ignore-case", "i", false, "let patterns match either case")
	f.BoolVarP(&d.patterns.Fixed, "fixed-strings", "F", false, "take patterns as plain strings")
	f.BoolVarP(&d.count, "count", "c", false, "print only the number of messages")
	f.BoolVarP(&j.Reverse, "reverse", "r", false, "newest first")
	f.StringVar(&j.Name, "name", "", "resume and commit as this named `tailer`")
	f.BoolVar(&j.DurableOnly, "durable", false, "only messages that would survive a power cut")
	f.BoolVar(&j.WaitForQueue, "wait", false, "wait for a queue that does not exist yet")
	choiceFlag(cmd, &d.output, "output", "o", "format", "text", "jsonl", "fields", "hex", "raw", "len32")
	f.BoolVarP(&d.null, "null", "z", false, "end each message with a zero byte, not a newline")
	f.BoolVar(&j.NoSource, "no-source", false, "with several queues, do not show where a message comes from")
	f.Var(speedValue(&j.Pace), "pace", "pause between messages as when they were appended, or N times as fast")
	f.Lookup("pace").NoOptDefVal = "1"
	f.BoolVar(&j.Wire, "wire", false, "decode Chronicle's BinaryWire to JSON, and filter that")
	f.BoolVar(&d.frames, "frames", false, "list frames: offsets, kinds and checksums")
	f.Var(countValue(&d.parallel), "parallel", "filter and format on N workers; alone, one a core")
	f.Lookup("parallel").NoOptDefVal = strconv.Itoa(runtime.GOMAXPROCS(0))
	f.BoolVar(&j.Unordered, "unordered", false, "with --parallel, print in any order")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("name", completeTailers))
	return cmd
}

func speedValue(p *float64) pflag.Value {
	format := func(speed float64) string { return strconv.FormatFloat(speed, 'g', -1, 64) }
	return parsedValue[float64]{p, "N", parseSpeed, format}
}

func parseSpeed(s string) (float64, error) {
	speed, err := strconv.ParseFloat(strings.TrimRight(strings.TrimSpace(s), "xX"), 64)
	if err != nil || !(speed > 0) {
		return 0, errors.New("write a number above zero, such as 1, 0.5 or 10x")
	}
	return speed, nil
}

// dumpArgs explains a number after a flag that takes none there.
func dumpArgs(cmd *cobra.Command, args []string) error {
	isNumber := func(arg string) bool {
		_, notNumber := parseSpeed(arg)
		_, notFile := os.Stat(arg)
		return (notNumber == nil || arg == "0") && notFile != nil
	}
	if i := slices.IndexFunc(args, isNumber); i >= 0 && len(args) > 1 {
		if cmd.Flags().Changed("count") {
			return fmt.Errorf("--count takes no number: to stop after %s messages, use --limit", args[i])
		}
		for _, flag := range []string{"pace", "parallel"} {
			if cmd.Flags().Changed(flag) {
				return fmt.Errorf("write --%s=%s", flag, args[i])
			}
		}
	}
	return wantArgs("DIR", "[DIR...]")(cmd, args)
}

func (d *dumpCommand) run(cmd *cobra.Command, args []string) error {
	j := &d.job
	j.Path, j.Others = args[0], args[1:]
	if err := d.check(cmd.Flags()); err != nil {
		return err
	}
	if err := d.fillJob(cmd.Flags()); err != nil {
		return err
	}
	if d.frames {
		return j.Frames()
	}
	ctx := catchSignals(cmd.Context(), func() string { return humanize.Plural(j.Unwritten(), "message") + " read and not written" })

	// Into a pipe, the next command may be writing to the same terminal.
	stopBar := func() {}
	if info, err := os.Stdout.Stat(); !j.Follow && j.Pace == 0 && (d.count || err == nil && info.Mode().IsRegular()) {
		stopBar = stderr.Progress("reading", func(n int64) string { return humanize.Count(uint64(n)) }, j.Progress)
	}
	err := j.Run(ctx)
	stopBar()
	if failed, ok := errors.AsType[*dump.SourceError](err); ok {
		if next := advice(err, failed.Path); next != "" {
			return advised(err, "%s", next)
		}
	}
	// A count of part of the selection would be a wrong count. Following ends no other way, though.
	if d.count && (err == nil || j.Follow && errors.Is(err, context.Canceled)) {
		_, err = fmt.Fprintln(stdout, j.Printed())
	}
	return err
}

func (d *dumpCommand) check(f *pflag.FlagSet) error {
	j := &d.job
	switch {
	case f.Changed("name") && j.Name == "":
		return usagef("--name is empty")
	case f.Changed("to") && d.from > d.to:
		return usagef("--from %d is after --to %d; for newest first, add --reverse", d.from, d.to)
	case j.Since != nil && j.Until != nil && j.Since.After(*j.Until):
		return usagef("--since (%s) is after --until (%s)", j.Since.Format(time.RFC3339), j.Until.Format(time.RFC3339))
	case f.Changed("parallel") && d.parallel == 0:
		return usagef("--parallel needs at least 1 worker")
	case j.Unordered && d.parallel == 0:
		return usagef("--unordered needs --parallel")
	case d.null && d.output != "text":
		return usagef("-z goes only with --output text: %s marks the ends of messages its own way", d.output)
	case d.frames && d.output != "text" && d.output != "jsonl":
		return usagef("--frames prints text or jsonl, not %s", d.output)
	}
	for _, flag := range []string{"from", "to", "name", "frames"} {
		if len(j.Others) > 0 && f.Changed(flag) {
			return usagef("--%s is about one queue, and %d were given", flag, 1+len(j.Others))
		}
	}
	return cmp.Or(
		checkChronicle(f, append([]string{j.Path}, j.Others...)),
		refuseWith(f, "pace", "a replay prints each message in its turn", "reverse", "count", "frames", "parallel"),
		refuseWith(f, "reverse", "new messages arrive at the other end", "follow"),
		refuseWith(f, "name", "that would commit past messages it never printed\nUse --limit for the next few, or 'qdump tailers set' to move a tailer.", "lines", "from", "since", "reverse", "count"),
		refuseWith(f, "frames", "it takes only --from, --to and --output", "follow", "lines", "limit", "since", "until", "include", "exclude", "type", "count", "reverse", "name", "durable", "wait", "null", "parallel", "wire"),
	)
}

func (d *dumpCommand) fillJob(f *pflag.FlagSet) (err error) {
	j := &d.job
	j.Out, j.Notef, j.Format, j.Workers = stdout, notef, d.format(), int(min(d.parallel, 1024))
	if j.Next = dump.Unbounded; f.Changed("to") && d.to < dump.Unbounded {
		j.Next = d.to + 1
	}
	if f.Changed("from") {
		j.First = &d.from
	}
	if !f.Changed("lines") {
		j.Last = dump.Unbounded
	}
	if !f.Changed("limit") {
		j.Limit = dump.Unbounded
	}
	if j.Filter, err = match.New(d.include, d.exclude, d.patterns); err != nil {
		return usagef("%w\nTo search for it as a plain string, add -F.", err)
	}
	return nil
}

func (d *dumpCommand) format() dump.Format {
	terminal := screen.IsTerminal(os.Stdout)
	switch {
	case d.count:
		return dump.Nothing
	case terminal && (d.output == "text" || d.output == "fields"):
		return dump.TerminalText
	case terminal && d.output == "hex":
		return dump.TerminalHex
	case d.null:
		return dump.NUL
	}
	return map[string]dump.Format{"text": dump.Lines, "jsonl": dump.JSON, "fields": dump.Fields, "hex": dump.Hex, "raw": dump.Raw, "len32": dump.Len32}[d.output]
}
