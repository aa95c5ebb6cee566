package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
)

// checkChronicle refuses what dump cannot do with a Chronicle queue.
func checkChronicle(f *pflag.FlagSet, dirs []string) error {
	for _, path := range dirs {
		if filepath.Ext(path) == ".cq4" && dump.IsSegment(path) {
			return usagef("%q is one file of a Chronicle queue: give its directory, %s\nTo see one cycle, add --since and --until.", path, quote(filepath.Dir(path)))
		}
	}
	i := slices.IndexFunc(dirs, chronicle.IsQueue)
	if i < 0 {
		return nil
	}
	remedy := fmt.Sprintf("Copy it into chronq first:  qdump import %s DIR", quote(dirs[i]))
	if len(dirs) > 1 {
		return usagef("%q is a Chronicle queue, which cannot be merged with others\n%s", dirs[i], remedy)
	}
	for _, flag := range []string{"name", "durable", "frames", "pace"} {
		if f.Changed(flag) {
			return usagef("--%s does not work on a Chronicle queue\n%s", flag, remedy)
		}
	}
	return nil
}

type chronicleInfoJSON struct {
	Chronicle   int                   `json:"chronicle"`
	RollCycle   string                `json:"roll_cycle"`
	CycleMillis int64                 `json:"cycle_ms"`
	RollEpoch   int64                 `json:"roll_epoch_ms"`
	Messages    uint64                `json:"messages"`
	First       uint64                `json:"first"`
	Next        uint64                `json:"next"`
	FirstTime   string                `json:"first_time,omitempty"`
	LastTime    string                `json:"last_time,omitempty"`
	Files       int                   `json:"files"`
	Bytes       int64                 `json:"bytes"`
	Tailers     []chronicleTailerJSON `json:"tailers"`
}

type chronicleTailerJSON struct {
	Name string `json:"name"`
	Next uint64 `json:"next"`
	Lag  uint64 `json:"lag"`
}

// printChronicleInfo is qdump info for a Chronicle queue. It prints what it can of a damaged one, and then fails.
func printChronicleInfo(dir string, asJSON bool) error {
	s, err := chronicle.Info(dir)
	if s.Version == 0 {
		return err
	}
	cycle := s.RollCycle
	info := chronicleInfoJSON{
		Chronicle: s.Version, RollCycle: cmp.Or(cycle.Name, cycle.Format), CycleMillis: cycle.Length.Milliseconds(), RollEpoch: cycle.Epoch.UnixMilli(),
		Messages: s.Count(0, math.MaxUint64), Files: len(s.Files), Tailers: []chronicleTailerJSON{},
	}
	rows := [][]string{
		{"Queue", dir},
		{"Format", fmt.Sprintf("Chronicle Queue %d", s.Version)},
		{"Roll cycle", fmt.Sprintf("%s (every %s, from %s)", info.RollCycle, humanize.Age(cycle.Length), cycle.Epoch.Format(time.RFC3339))},
	}
	if len(s.Files) == 0 {
		rows = append(rows, []string{"Messages", "0"})
	} else {
		oldest, newest := s.Files[0], s.Files[len(s.Files)-1]
		info.First, info.Next, info.FirstTime, info.LastTime = oldest.First, newest.Next, timeJSON(oldest.Start), timeJSON(newest.Start)
		rows = append(rows,
			[]string{"Messages", fmt.Sprintf("%s (%s)", humanize.Count(info.Messages), humanize.Indexes(info.First, info.Next))},
			[]string{"Oldest cycle", oldest.Start.Local().Format(dump.TimeLayout + " MST")},
			[]string{"Newest cycle", newest.Start.Local().Format(dump.TimeLayout + " MST")})
	}
	for _, f := range s.Files {
		info.Bytes += f.Bytes
	}
	rows = append(rows, []string{"Size", humanize.Size(info.Bytes) + " in " + humanize.Plural(uint64(info.Files), "file")})

	tailers := [][]string{{"TAILER", "NEXT", "LAG"}}
	for _, t := range s.Tailers {
		lag := s.Count(t.Next, math.MaxUint64)
		info.Tailers = append(info.Tailers, chronicleTailerJSON{t.Name, t.Next, lag})
		tailers = append(tailers, []string{t.Name, strconv.FormatUint(t.Next, 10), humanize.Count(lag)})
	}
	switch {
	case asJSON:
		return cmp.Or(printJSON(info), err)
	case len(s.Tailers) == 0:
		return cmp.Or(printf("%s", screen.Table("ll", append(rows, []string{"Tailers", "none named"}))), err)
	}
	return cmp.Or(printf("%s\n%s", screen.Table("ll", rows), screen.Table("lrr", tailers)), err)
}

// chronicleAdvice says what to do about err, which came from giving a Chronicle queue to a command.
func chronicleAdvice(err error, dir string) string {
	if damage, ok := errors.AsType[*queue.DamageError](err); ok && damage.Next > damage.First {
		return fmt.Sprintf("To go on behind the damage, and do without what it hides, add --from %d.", damage.Next)
	}
	if _, openErr := chronicle.Info(dir); openErr == nil && errors.Is(err, queue.ErrNoQueue) {
		return fmt.Sprintf("That is a Chronicle queue, which only dump, info and import read.\nCopy it into chronq with 'qdump import %s DIR'.", quote(dir))
	}
	return ""
}
