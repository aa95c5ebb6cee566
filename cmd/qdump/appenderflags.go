package main

import (
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/roll"
)

// appenderFlags are the roll, size and retention flags of the commands that write to a queue.
type appenderFlags struct {
	flags         *pflag.FlagSet
	segmentSize   int64
	cycle         string
	zone          string
	offset        time.Duration
	mode          string
	anyFS         bool
	retention     roll.Retention
	compressAfter time.Duration
}

func addAppenderFlags(cmd *cobra.Command) *appenderFlags {
	f := cmd.Flags()
	a := &appenderFlags{flags: f, segmentSize: 256 << 20}
	f.Var(sizeValue(&a.segmentSize), "segment-size", "start a new segment at this size, or sooner if a limit needs that")
	f.StringVar(&a.cycle, "roll", "daily", "start a new segment each `cycle`: hourly, daily, weekly, or an age from 1s to 1w")
	f.StringVar(&a.zone, "roll-zone", "UTC", "time `zone` of the cycle, such as Europe/Paris or Local")
	f.Var(ageValue(&a.offset), "roll-offset", "start each cycle this much later, such as 17h")
	f.StringVar(&a.mode, "file-mode", "", "permission `bits` of new files, before the umask (default: as the queue has them, or 640)")
	f.BoolVar(&a.anyFS, "any-file-system", false, "accept a file system that reports itself as a network one, such as 9p")
	addRetentionFlags(f, &a.retention)
	f.BoolVar(&a.retention.Force, "force-retention", false, "let retention delete what a named tailer has yet to read")
	f.Var(ageValue(&a.compressAfter), "compress-after", "compress finished segments once they are this old, such as 1h or 0s")
	completeFlag(cmd, "roll", "hourly", "daily", "weekly")
	return a
}

func addRetentionFlags(f *pflag.FlagSet, r *roll.Retention) {
	f.Var(ageValue(&r.MaxAge), "max-age", "delete messages older than this, such as 7d")
	f.Var(sizeValue(&r.MaxBytes), "max-size", "delete the oldest messages while the queue is larger than this, such as 10G")
	f.BoolVar(&r.Consumed, "consumed", false, "delete segments that every named tailer has committed")
}

// checkRetention refuses a limit of 0, which the library takes for no limit and a user for "keep nothing".
func checkRetention(f *pflag.FlagSet, r roll.Retention) error {
	if f.Changed("max-age") && r.MaxAge == 0 || f.Changed("max-size") && r.MaxBytes == 0 {
		return usagef("--max-age and --max-size must be above 0: leave them out for no limit, or use --max-size 1 to keep the least")
	}
	return nil
}

// options returns the appender's options, or a usage error.
func (a *appenderFlags) options() ([]appender.Option, error) {
	if a.segmentSize < 4<<10 || a.segmentSize > 1<<30 {
		return nil, usagef("--segment-size must be from 4KiB to 1GiB, not %s", humanize.Size(a.segmentSize))
	}
	if err := checkRetention(a.flags, a.retention); err != nil {
		return nil, err
	}
	if a.retention.Force && a.retention.MaxAge == 0 && a.retention.MaxBytes == 0 {
		return nil, usagef("--force-retention needs --max-age or --max-size")
	}
	cycle, err := a.parseCycle()
	if err != nil {
		return nil, err
	}
	opts := []appender.Option{
		appender.WithSegmentSize(a.segmentSize), appender.WithCycle(cycle),
		appender.WithRetention(a.retention), appender.WithLogger(newLogger()),
	}
	if a.flags.Changed("compress-after") {
		opts = append(opts, appender.WithCompressAfter(a.compressAfter))
	}
	if a.anyFS {
		opts = append(opts, appender.WithAnyFileSystem())
	}
	if a.mode != "" {
		mode, err := strconv.ParseUint(a.mode, 8, 9)
		if err != nil || mode&0o600 != 0o600 {
			return nil, usagef("--file-mode %q: write octal bits that let the owner read and write, such as 640", a.mode)
		}
		opts = append(opts, appender.WithFileMode(fs.FileMode(mode)))
	}
	return opts, nil
}

func (a *appenderFlags) parseCycle() (roll.Cycle, error) {
	cycle, named := map[string]roll.Cycle{"hourly": roll.Hourly, "daily": roll.Daily, "weekly": roll.Weekly}[strings.ToLower(a.cycle)]
	if !named {
		period, err := humanize.ParseAge(a.cycle)
		if err != nil {
			return cycle, usagef("--roll %q: write hourly, daily, weekly, or an age such as 10m; to roll by size, use --segment-size", a.cycle)
		}
		cycle = roll.Every(period)
	}
	zone, err := time.LoadLocation(a.zone)
	if err != nil {
		return cycle, usagef("--roll-zone: %w; write a name such as Europe/Paris, UTC or Local", err)
	}
	cycle = cycle.In(zone).Offset(a.offset)
	if err := cycle.Validate(); err != nil {
		return cycle, usagef("--roll: %w", err)
	}
	return cycle, nil
}
