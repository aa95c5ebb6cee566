package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/queue"
)

func newInfoCommand() *cobra.Command {
	cmd := printingSummary(printInfo, &cobra.Command{
		Use:   "info DIR",
		Short: "Show a queue's range, size and tailers",
		Long:  "Show a queue's range and size, and how far behind each named tailer is.\nIt changes nothing, and is quick however large the queue.",
		Example: `  qdump info orders
  qdump info orders --json | jq '.tailers[] | select(.lag > 1000) | .name'`,
		Args:              wantArgs("DIR"),
		ValidArgsFunction: completeDirs,
	})
	printSummary := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if chronicle.IsQueue(args[0]) {
			asJSON, _ := cmd.Flags().GetBool("json") // the flag exists
			return printChronicleInfo(args[0], asJSON)
		}
		return printSummary(cmd, args)
	}
	return cmd
}

// printingSummary makes cmd print the queue's summary, and then fail if the place of a tailer is unknown.
func printingSummary(show func(dir string, s queue.Summary, asJSON bool) error, cmd *cobra.Command) *cobra.Command {
	var asJSON bool
	addJSONFlag(cmd, &asJSON)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		s, err := queue.Info(args[0])
		if err != nil {
			return err
		}
		return cmp.Or(show(args[0], s, asJSON), tailerFailure(args[0], s.Tailers))
	}
	return cmd
}

func printInfo(dir string, s queue.Summary, asJSON bool) error {
	// Damage that hides the checkpoints must not hide the rest.
	var checkpoints []queue.Checkpoint
	var err error
	if !dump.IsSegment(dir) {
		checkpoints, err = queue.Checkpoints(dir)
	}
	if asJSON {
		return cmp.Or(printJSON(newInfoJSON(s, checkpoints)), err)
	}
	rows, tailers := summaryRows(dir, s), ""
	if len(s.Tailers) > 0 {
		tailers = "\n" + tailerTable(s.Tailers)
	} else if !dump.IsSegment(dir) {
		rows = append(rows, []string{"Tailers", "none named"})
	}
	const mostListed = 20
	text := screen.Table("ll", rows) + tailers
	if len(checkpoints) > 0 {
		text += "\n" + checkpointTable(checkpoints[:min(len(checkpoints), mostListed)])
	}
	if more := len(checkpoints) - mostListed; more > 0 {
		text += fmt.Sprintf("and %d more: see 'qdump checkpoints'\n", more)
	}
	return cmp.Or(printf("%s", text), err)
}

func summaryRows(dir string, s queue.Summary) [][]string {
	rows := [][]string{{"Queue", dir}, {"ID", s.ID.String()}, {"Messages", messagesText(s)}}
	if s.Next > s.First {
		when := func(t time.Time) string {
			return fmt.Sprintf("%s (%s ago)", t.Local().Format(dump.TimeLayout+" MST"), humanize.Age(time.Since(t)))
		}
		rows = append(rows, []string{"Oldest", when(s.FirstTime)}, []string{"Newest", when(s.LastTime)}, []string{"Durable", durableText(s)})
	}
	rows = append(rows, []string{"Size", sizeText(s)})
	if s.CompressedSegments > 0 {
		rows = append(rows, []string{"Uncompressed", fmt.Sprintf("%s (%s compressed)", humanize.Size(s.UncompressedBytes), humanize.Plural(uint64(s.CompressedSegments), "segment"))})
	}
	if s.CutFiles > 0 {
		rows = append(rows, []string{"Torn tails", humanize.Size(s.CutBytes) + " in " + humanize.Plural(uint64(s.CutFiles), "file") + " under cut/"})
	}
	for _, dead := range s.DeadLetters {
		text := fmt.Sprintf("%s, %s under dead/%s", humanize.Plural(dead.Messages, "message"), humanize.Size(dead.Bytes), dead.Name)
		if dead.Err != nil {
			text = dead.Err.Error()
		}
		rows = append(rows, []string{"Dead letters", text})
	}
	if total := totalBytes(s); total > s.Bytes {
		rows = append(rows, []string{"Size in all", humanize.Size(total)})
	}
	return append(rows, []string{"Appender", fmt.Sprintf("%s (epoch %d)", appenderText(s), s.Epoch)})
}

// totalBytes returns the disk space of the segments, the torn tails and the dead letters together.
func totalBytes(s queue.Summary) int64 {
	total := s.Bytes + s.CutBytes
	for _, dead := range s.DeadLetters {
		total += dead.Bytes
	}
	return total
}

func messagesText(s queue.Summary) string {
	if s.Next == s.First {
		return fmt.Sprintf("0 (the next index is %d)", s.Next)
	}
	return fmt.Sprintf("%s (%s)", humanize.Count(s.Next-s.First), humanize.Indexes(s.First, s.Next))
}

func durableText(s queue.Summary) string {
	if s.Durable >= s.Next {
		return "all"
	}
	return "all but the newest " + humanize.Count(s.Next-s.Durable)
}

func sizeText(s queue.Summary) string {
	return humanize.Size(s.Bytes) + " in " + humanize.Plural(uint64(s.Segments), "segment")
}

func appenderText(s queue.Summary) string {
	if s.AppenderAlive {
		return "running"
	}
	return "not running"
}

type infoJSON struct {
	ID                 string            `json:"id"`
	Epoch              uint64            `json:"epoch"`
	Messages           uint64            `json:"messages"`
	First              uint64            `json:"first"`
	Next               uint64            `json:"next"`
	Durable            uint64            `json:"durable"`
	FirstTime          string            `json:"first_time,omitempty"`
	LastTime           string            `json:"last_time,omitempty"`
	Segments           int               `json:"segments"`
	Bytes              int64             `json:"bytes"`
	CompressedSegments int               `json:"compressed_segments"`
	UncompressedBytes  int64             `json:"uncompressed_bytes"`
	AppenderAlive      bool              `json:"appender_alive"`
	Tailers            []tailerJSON      `json:"tailers"`
	CutFiles           int               `json:"cut_files"`
	CutBytes           int64             `json:"cut_bytes"`
	DeadLetters        []deadLettersJSON `json:"dead_letters"`
	TotalBytes         int64             `json:"total_bytes"`
	Checkpoints        []checkpointJSON  `json:"checkpoints"`
}

type deadLettersJSON struct {
	Name     string `json:"name"`
	Messages uint64 `json:"messages"`
	Bytes    int64  `json:"bytes"`
	Error    string `json:"error,omitempty"`
}

func newInfoJSON(s queue.Summary, checkpoints []queue.Checkpoint) infoJSON {
	deadLetters := make([]deadLettersJSON, len(s.DeadLetters))
	for i, dead := range s.DeadLetters {
		deadLetters[i] = deadLettersJSON{Name: dead.Name, Messages: dead.Messages, Bytes: dead.Bytes}
		if dead.Err != nil {
			deadLetters[i].Error = dead.Err.Error()
		}
	}
	return infoJSON{
		ID: s.ID.String(), Epoch: s.Epoch, Messages: s.Next - s.First, First: s.First, Next: s.Next, Durable: s.Durable,
		FirstTime: timeJSON(s.FirstTime), LastTime: timeJSON(s.LastTime), Segments: s.Segments, Bytes: s.Bytes,
		AppenderAlive: s.AppenderAlive, Tailers: newTailersJSON(s.Tailers),
		CompressedSegments: s.CompressedSegments, UncompressedBytes: s.UncompressedBytes,
		CutFiles: s.CutFiles, CutBytes: s.CutBytes, DeadLetters: deadLetters, TotalBytes: totalBytes(s),
		Checkpoints: newCheckpointsJSON(checkpoints),
	}
}

func timeJSON(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return string(codec.AppendTime(nil, t))
}
