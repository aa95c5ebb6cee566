package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/internal/screen"
	"github.com/chronq/chronq/internal/spell"
	"github.com/chronq/chronq/queue"
)

func newInfoCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info DIR",
		Short: "Show a queue's range, size and tailers",
		Long:  "Show a queue's range and size, and how far behind each named tailer is.\nIt changes nothing, and is quick however large the queue.",
		Example: `  qdump info orders
  qdump info orders --json | jq '.tailers[] | select(.lag > 1000) | .name'`,
		Args:              wantArgs("DIR"),
		ValidArgsFunction: completeDirs,
		RunE: func(_ *cobra.Command, args []string) error {
			s, err := queue.Info(args[0])
			switch {
			case err != nil:
				return err
			case asJSON:
				err = printJSON(newInfoJSON(s))
			case len(s.Tailers) == 0:
				err = printf("%s", screen.Table("ll", append(summaryRows(args[0], s), []string{"Tailers", "none named"})))
			default:
				err = printf("%s\n%s", screen.Table("ll", summaryRows(args[0], s)), tailerTable(s.Tailers))
			}
			return cmp.Or(err, tailerFailure(args[0], s.Tailers))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func summaryRows(dir string, s queue.Summary) [][]string {
	rows := [][]string{{"Queue", dir}, {"ID", s.ID.String()}, {"Messages", messagesText(s)}}
	if s.Next > s.First {
		when := func(t time.Time) string {
			return fmt.Sprintf("%s %s (%s ago)", timeText(t), t.Local().Format("MST"), spell.Age(time.Since(t)))
		}
		rows = append(rows, []string{"Oldest", when(s.FirstTime)}, []string{"Newest", when(s.LastTime)}, []string{"Durable", durableText(s)})
	}
	return append(rows, []string{"Size", sizeText(s)}, []string{"Appender", fmt.Sprintf("%s (epoch %d)", appenderText(s), s.Epoch)})
}

func messagesText(s queue.Summary) string {
	if s.Next == s.First {
		return fmt.Sprintf("0 (the next index is %d)", s.Next)
	}
	return fmt.Sprintf("%s (%s)", spell.Count(s.Next-s.First), indexRange(s.First, s.Next))
}

func durableText(s queue.Summary) string {
	if s.Durable >= s.Next {
		return "all"
	}
	return "all but the newest " + spell.Count(s.Next-s.Durable)
}

func sizeText(s queue.Summary) string {
	return spell.Size(s.Bytes) + " in " + spell.Plural(uint64(s.Segments), "segment")
}

func appenderText(s queue.Summary) string {
	if s.AppenderAlive {
		return "running"
	}
	return "not running"
}

func tailerTable(tailers []queue.Tailer) string {
	rows := [][]string{{"TAILER", "NEXT INDEX", "LAG", "LAG SIZE", "LAG AGE", "HOLDS BACK"}}
	for _, t := range tailers {
		row := []string{t.Name, "unknown"}
		if t.Err == nil {
			row = []string{t.Name, strconv.FormatUint(t.Next, 10), spell.Count(t.Lag), spell.Size(t.LagBytes), spell.Age(t.LagAge), spell.Size(t.HeldBytes)}
		}
		rows = append(rows, row)
	}
	return screen.Table("lrrrrr", rows)
}

// tailerFailure returns the error of the first tailer whose place could not be read.
func tailerFailure(dir string, tailers []queue.Tailer) error {
	for _, t := range tailers {
		if t.Err != nil {
			return advised(fmt.Errorf("tailer %q: %w", t.Name, t.Err),
				"See 'qdump verify %s'. To start the tailer again: qdump tailers set %[1]s %s start", quote(dir), quote(t.Name))
		}
	}
	return nil
}

type infoJSON struct {
	ID            string       `json:"id"`
	Epoch         uint64       `json:"epoch"`
	Messages      uint64       `json:"messages"`
	First         uint64       `json:"first"`
	Next          uint64       `json:"next"`
	Durable       uint64       `json:"durable"`
	FirstTime     time.Time    `json:"first_time,omitzero"`
	LastTime      time.Time    `json:"last_time,omitzero"`
	Segments      int          `json:"segments"`
	Bytes         int64        `json:"bytes"`
	AppenderAlive bool         `json:"appender_alive"`
	Tailers       []tailerJSON `json:"tailers"`
}

type tailerJSON struct {
	Name       string  `json:"name"`
	Next       uint64  `json:"next"`
	Lag        uint64  `json:"lag"`
	LagBytes   int64   `json:"lag_bytes"`
	LagSeconds float64 `json:"lag_seconds"`
	HeldBytes  int64   `json:"held_bytes"`
	Error      string  `json:"error,omitempty"`
}

func newInfoJSON(s queue.Summary) infoJSON {
	return infoJSON{
		ID: s.ID.String(), Epoch: s.Epoch, Messages: s.Next - s.First, First: s.First, Next: s.Next, Durable: s.Durable,
		FirstTime: s.FirstTime.UTC(), LastTime: s.LastTime.UTC(), Segments: s.Segments, Bytes: s.Bytes,
		AppenderAlive: s.AppenderAlive, Tailers: newTailersJSON(s.Tailers),
	}
}

func newTailersJSON(tailers []queue.Tailer) []tailerJSON {
	list := make([]tailerJSON, len(tailers))
	for i, t := range tailers {
		list[i] = tailerJSON{Name: t.Name, Next: t.Next, Lag: t.Lag, LagBytes: t.LagBytes, LagSeconds: float64(t.LagAge.Milliseconds()) / 1000, HeldBytes: t.HeldBytes}
		if t.Err != nil {
			list[i].Error = t.Err.Error()
		}
	}
	return list
}
