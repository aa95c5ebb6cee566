package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/chronq/chronq/internal/codec"
)

// goal is a row of the table of speed goals.
type goal struct {
	name, against, target string
	race                  func() race
	result                func(ours, baseline timing) string // nil for the ratio of the times
}

func (f *fixture) goalRows() []goal {
	cat := func(widePipe bool) func() race {
		return func() race {
			r := f.dump(codec.AppendLine)
			r.baseline.widePipe = widePipe
			return r
		}
	}
	goals := []goal{
		{"append", "dd", "at most 2x", func() race { return f.append(f.input) }, nil},
		{"dump", "cat", "at most 1.5x", cat(false), nil},
		{"dump, both with a 1 MiB pipe", "cat", "at most 1.5x", cat(true), nil},
	}
	// Absent, rare and common in loghub's samples. The long one lets grep skip the most.
	for _, literal := range []string{"OutOfMemoryError", "Got exception while serving", "WARN", "error", "INFO"} {
		goals = append(goals, goal{"--include '" + literal + "'", "grep -F", "at most 1x", func() race { return f.include(literal) }, nil})
	}
	rate := func(t, _ timing) string {
		megabytes := float64(f.as(appendRaw).fileBytes()) / 1e6
		return fmt.Sprintf("%.0f (%.0f) MB/s", megabytes/t.best.Seconds(), megabytes/t.median.Seconds())
	}
	gain := func(t, one timing) string { return ratio(one, t) + " the speed" }
	return append(goals,
		goal{"--output jsonl", "", "at least 500 MB/s", func() race { return f.whole(f.json(), command{}) }, rate},
		goal{"--parallel, on 1/20 of the queue", "without", "at least 1.6x on two cores", func() race { return f.costly(20) }, gain},
		goal{"info", "", "under 20 ms", f.info, nil},
		goal{"-n 10", "", "under 20 ms", func() race { return race{ours: f.read(hasLines(10), "-n", "10")} }, nil},
		goal{"append with -f beside it, in 8 MiB segments", "", "every line, in order", func() race {
			return f.whole(f.followed(f.sample, f.append(f.input, "--segment-size", "8M").ours, 1), command{})
		}, nil},
	)
}

func ratio(a, b timing) string {
	return fmt.Sprintf("%.2fx (%.2fx)", a.best.Seconds()/b.best.Seconds(), a.median.Seconds()/b.median.Seconds())
}

// goals prints the table of speed goals.
func (b *bench) goals() error {
	f := b.newFixture(b.work, newSample(b.logs, cmp.Or(b.size, 2e9), math.MaxInt))
	if err := f.prepareOnce(); err != nil {
		return err
	}
	fmt.Printf("%d lines, %d bytes; best (median) of %d runs\n\n", f.lineCount(), f.fileBytes(), b.runs)
	fmt.Println("| case | qdump | against | result | target | peak heap and stacks |\n|---|---|---|---|---|---|")
	for _, g := range f.goalRows() {
		if !b.only.MatchString(g.name) {
			continue
		}
		ours, baseline, err := g.race().measure(b.runs)
		if err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		var against, result string
		if g.against != "" {
			against, result = fmt.Sprintf("%s: %v", g.against, baseline), ratio(ours, baseline)+" its time"
		}
		if g.result != nil {
			result = g.result(ours, baseline)
		}
		fmt.Printf("| %s | %v | %s | %s | %s | %.0f MB |\n", g.name, ours, against, result, g.target, float64(ours.anonBytes)/1e6)
	}
	return f.clean()
}

// prepareOnce makes the input and the queue, unless an earlier run has left them.
func (f *fixture) prepareOnce() error {
	if info, err := os.Stat(f.input); err == nil && info.Size() == f.fileBytes() {
		if _, err := os.Stat(f.queue); err == nil {
			return nil
		}
	}
	if err := errors.Join(os.RemoveAll(f.queue), f.write(f.input)); err != nil {
		return err
	}
	return f.q(nil, "append", f.queue, f.input).run()
}
