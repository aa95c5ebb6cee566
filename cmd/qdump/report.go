package main

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
)

// withProgress runs a verify or a repair, with a bar, until it ends or a signal comes.
func withProgress(ctx context.Context, label, abandoned string, job func(context.Context, func(done, total int64)) (queue.Report, error)) (queue.Report, error) {
	var done, total atomic.Int64
	defer stderr.Progress(label, humanize.Size, func() (int64, int64) { return done.Load(), total.Load() })()
	return job(catchSignals(ctx, func() string { return abandoned }), func(d, t int64) {
		total.Store(t)
		done.Store(d)
	})
}

func printReport(r queue.Report, verdict string, asJSON bool) error {
	if asJSON {
		return printJSON(newReportJSON(r))
	}
	var text strings.Builder
	for _, damage := range r.Damage {
		text.WriteString(screen.Escape(damage.Error()) + "\n")
	}
	for _, gap := range r.Gaps {
		text.WriteString(gap.Error() + "\n")
	}
	return printf("%s%s%s in %s (%s)\n", &text, verdict, humanize.Plural(r.Messages, "message"), humanize.Plural(uint64(r.Segments), "segment"), humanize.Size(r.Bytes))
}

type reportJSON struct {
	Segments int          `json:"segments"`
	Messages uint64       `json:"messages"`
	Bytes    int64        `json:"bytes"`
	Damage   []damageJSON `json:"damage"`
	Gaps     []gapJSON    `json:"gaps"`
}

type damageJSON struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	First  uint64 `json:"first"`
	Next   uint64 `json:"next"`
	Reason string `json:"reason"`
}

type gapJSON struct {
	First    uint64 `json:"first"`
	Next     uint64 `json:"next"`
	Repaired bool   `json:"repaired"`
}

func newReportJSON(r queue.Report) reportJSON {
	out := reportJSON{r.Segments, r.Messages, r.Bytes, []damageJSON{}, []gapJSON{}}
	for _, damage := range r.Damage {
		out.Damage = append(out.Damage, damageJSON(*damage))
	}
	for _, gap := range r.Gaps {
		out.Gaps = append(out.Gaps, gapJSON(*gap))
	}
	return out
}
