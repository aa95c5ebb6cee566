package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
)

// historyLength is more samples than a terminal has columns.
const historyLength = 500

func newTopCommand() *cobra.Command {
	t := &top{interval: time.Second}
	cmd := &cobra.Command{
		Use:               "top DIR",
		Short:             "Watch the append rate, the size and each tailer's lag",
		Long:              "Watch the append rate, the size and each named tailer's lag, with their recent\nhistory. Press q to quit. Piped, it prints one plain view after another.",
		Example:           "  qdump top orders\n  qdump top orders --interval 10s -n 6 > minute.txt",
		Args:              wantWholeQueue("DIR"),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if t.interval < 10*time.Millisecond {
				return usagef("--interval must be at least 10ms")
			}
			t.dir = args[0]
			return t.run(stdout.WhileOpen(catchSignals(cmd.Context(), func() string { return "nothing" })))
		},
	}
	cmd.Flags().VarP(ageValue(&t.interval), "interval", "d", "time between samples")
	cmd.Flags().VarP(countValue(&t.samples), "samples", "n", "quit after N samples")
	return cmd
}

type top struct {
	dir      string
	interval time.Duration
	samples  uint64

	now          queue.Summary
	at           time.Time
	rates, sizes []float64
	lags         map[string][]float64
}

func (t *top) run(ctx context.Context) error {
	if err := t.sample(); err != nil {
		return err
	}
	var quit <-chan struct{}
	var resized chan os.Signal
	draw := func() error { return printf("%s\n", t.view(80, math.MaxInt)) }
	if screen.CanDraw(os.Stdout) {
		full := screen.TakeOver(os.Stdin, os.Stdout)
		defer full.Close()
		quit, resized = full.Quit, make(chan os.Signal, 1)
		signal.Notify(resized, syscall.SIGWINCH)
		draw = func() error { return full.Draw(t.view) }
		resized <- syscall.SIGWINCH // show something before the first rate is known
	}
	tick := time.NewTicker(t.interval)
	defer tick.Stop()
	for taken := uint64(0); taken < t.samples || t.samples == 0; {
		select {
		case <-ctx.Done():
			return nil
		case <-quit:
			return nil
		case <-resized:
		case <-tick.C:
			taken++
			if err := t.sample(); err != nil {
				return err
			}
		}
		if err := draw(); err != nil {
			return err
		}
	}
	return nil
}

func (t *top) sample() error {
	s, err := queue.Info(t.dir)
	if err != nil {
		return err
	}
	at := time.Now()
	remember := func(history []float64, v float64) []float64 {
		return append(history[max(0, len(history)-historyLength):], v)
	}
	if !t.at.IsZero() {
		// The end goes back if the directory is swapped for a repaired one.
		t.rates = remember(t.rates, float64(s.Next-min(s.Next, t.now.Next))/at.Sub(t.at).Seconds())
	}
	t.sizes = remember(t.sizes, float64(s.Bytes))
	lags := map[string][]float64{}
	for _, tl := range s.Tailers {
		lags[tl.Name] = remember(t.lags[tl.Name], float64(tl.Lag))
	}
	t.now, t.at, t.lags = s, at, lags
	return nil
}

func (t *top) view(columns, rows int) string {
	s := t.now
	rate := "measuring"
	if n := len(t.rates); n > 0 {
		rate = rateText(t.rates[n-1]) + " messages/s"
	}
	view := fmt.Sprintf("%s  %s  appender %s\n\n", screen.Escape(t.dir), t.at.Format(time.TimeOnly), appenderText(s))
	view += screen.Table("ll", [][]string{{"Messages", messagesText(s)}, {"Durable", durableText(s)}})
	// Padding keeps the sparklines still while the figures change length.
	view += withHistory(screen.Table("ll", [][]string{{"Rate    ", rate}, {"Size", sizeText(s)}}), 38, columns, t.rates, t.sizes)
	if len(s.Tailers) == 0 {
		return view + "\nNo named tailers.\n"
	}

	shown := s.Tailers
	if room := max(0, rows-strings.Count(view, "\n")-2); len(shown) > room {
		shown = furthestBehind(shown, max(0, room-1))
	}
	table, histories := [][]string{{"TAILER", "        LAG", "  LAG SIZE", "LAG AGE"}}, [][]float64{nil}
	for _, tl := range shown {
		row := []string{tl.Name, humanize.Count(tl.Lag), humanize.Size(tl.LagBytes), humanize.Age(tl.LagAge)}
		if tl.Err != nil {
			row = []string{tl.Name, "unknown"}
		}
		table, histories = append(table, row), append(histories, t.lags[tl.Name])
	}
	view += "\n" + withHistory(screen.Table("lrrr", table), 0, columns, histories...)
	if hidden := len(s.Tailers) - len(shown); hidden > 0 {
		view += fmt.Sprintf("%d not shown, for want of room\n", hidden)
	}
	return view
}

// withHistory puts a sparkline after each line of a table, all starting in the same column.
func withHistory(table string, leastIndent, columns int, histories ...[]float64) string {
	lines := strings.Split(strings.TrimSuffix(table, "\n"), "\n")
	indent := leastIndent
	for _, line := range lines {
		indent = max(indent, screen.Width(line)+2)
	}
	for i, line := range lines {
		if spark := screen.Sparkline(histories[i], columns-indent-1); spark != "" {
			lines[i] += strings.Repeat(" ", indent-screen.Width(line)) + spark
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func furthestBehind(tailers []queue.Tailer, n int) []queue.Tailer {
	return slices.SortedStableFunc(slices.Values(tailers), func(a, b queue.Tailer) int { return cmp.Compare(b.Lag, a.Lag) })[:n]
}

func rateText(rate float64) string {
	if rate > 0 && rate < 10 {
		return fmt.Sprintf("%.2g", rate)
	}
	return humanize.Count(uint64(math.Round(rate)))
}
