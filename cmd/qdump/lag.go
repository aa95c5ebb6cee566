package main

import (
	"fmt"
	"strconv"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
)

func tailerTable(tailers []queue.Tailer) string {
	rows := [][]string{{"TAILER", "NEXT INDEX", "LAG", "LAG SIZE", "LAG AGE", "HOLDS BACK"}}
	for _, t := range tailers {
		row := []string{t.Name, "unknown"}
		if t.Err == nil {
			row = []string{t.Name, strconv.FormatUint(t.Next, 10), humanize.Count(t.Lag), humanize.Size(t.LagBytes), humanize.Age(t.LagAge), humanize.Size(t.HeldBytes)}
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

type tailerJSON struct {
	Name       string  `json:"name"`
	Next       uint64  `json:"next"`
	Lag        uint64  `json:"lag"`
	LagBytes   int64   `json:"lag_bytes"`
	LagSeconds float64 `json:"lag_seconds"`
	HeldBytes  int64   `json:"held_bytes"`
	Error      string  `json:"error,omitempty"`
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
