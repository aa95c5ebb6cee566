package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/bench/internal/worker"
)

// warmUpCount is enough messages for the JIT to compile a Java peer.
const warmUpCount = 300_000

// enter makes an entrant for each contender that has a cell, and describes it in the report.
func (d *driver) enter(ctx context.Context, cells []cell) {
	d.entrants = map[string]*entrant{}
	for _, c := range contender.All {
		if !slices.ContainsFunc(cells, func(cl cell) bool { return cl.contender == c.Name }) {
			continue
		}
		e := newEntrant(ctx, d.config, c.Name)
		d.entrants[c.Name] = e
		about := report.Contender{Name: c.Name, Title: c.Title, Version: e.version, Guarantees: c.Guarantees}
		if e.unavailable != nil {
			about.Unavailable = e.unavailable.Error()
		}
		d.report.Contenders = append(d.report.Contenders, about)
	}
}

// dismiss stops the workers, and puts the figures in the order of the contenders.
func (d *driver) dismiss(ctx context.Context) {
	for name, e := range d.entrants {
		if err := e.stop(); ctx.Err() == nil { // otherwise they have been killed
			d.fail(name, err)
		}
	}
	place := func(f *report.Figure) int {
		return slices.IndexFunc(contender.All, func(c contender.Contender) bool { return c.Name == contenderOf(f) })
	}
	slices.SortStableFunc(d.report.Figures, func(a, b *report.Figure) int { return place(a) - place(b) })
}

func contenderOf(f *report.Figure) string {
	name, _, _ := strings.Cut(f.Row, ", ")
	return name
}

// runTrial takes the cells of one trial in turn, round after round, so that a drift of the machine affects all alike.
func (d *driver) runTrial(ctx context.Context, t *trial, cells []cell) {
	defer d.memory.release()
	var figures report.Figures
	failed := map[string]bool{}
	rounds := cmp.Or(d.rounds, t.rounds)
	for round := range rounds {
		d.progress(fmt.Sprintf("%s: round %d of %d", t.table, round+1, rounds))
		for _, c := range cells {
			e := d.entrants[c.contender]
			skip := c.slow && d.rounds == 0 && round < rounds-1
			if c.trial != t || skip || e.unavailable != nil || failed[c.contender] {
				continue
			}
			err := d.runCell(ctx, c, e, round == 0 || c.slow, &figures)
			if ctx.Err() != nil {
				return // an unfinished trial gives no figures
			}
			if err != nil {
				d.fail(fmt.Sprintf("%s, %s at %d B", t.table, c.contender, c.size), err)
				failed[c.contender] = true
				e.kill()
			}
		}
	}
	for _, f := range figures {
		if !failed[contenderOf(f)] { // a contender that got anything wrong keeps no figure
			d.report.Figures.Add(f.Key, f.X, f.Unit, f.Runs...)
		}
	}
}

// count returns the number of messages in a run.
func (d *driver) count(c cell, e *entrant) int {
	t := c.trial
	count := min(t.count, t.volume/c.size)
	switch {
	case t.interval > 0:
		count = int(cmp.Or(d.duration, t.duration) / t.interval)
	case t.memory == justFreed && e.MaxCount > 0:
		count = min(count, e.MaxCount)
	}
	return max(10, int(float64(count)*d.scale))
}

func (d *driver) runCell(ctx context.Context, c cell, e *entrant, first bool, figures *report.Figures) error {
	t := c.trial
	if err := e.start(t.workers); err != nil {
		return err
	}
	once := func(command worker.Command, figures *report.Figures) error {
		return inScratch(d.parent(e.InMemory || t.tmpfs), func(dir string) error {
			err := t.run(&run{table: t.table, contender: c.contender, workers: e.workers, dir: dir, repeats: d.runs, base: command, figures: figures})
			if cache, err := sys.CacheUse(dir); err == nil && t.memory == coldFree {
				d.memory.freed(cache)
			}
			return err
		})
	}
	// Checking every byte of a small message would cost as much as reading it. So
	// that is done in a warm-up, and timed runs check its length and both ends.
	timed := worker.Command{Size: c.size, Count: d.count(c, e), Interval: int64(t.interval), EndsOnly: c.size <= usual}
	if first {
		warmUp := timed
		warmUp.Count = max(10, min(timed.Count/4, warmUpCount, burstVolume/4/c.size))
		warmUp.Interval = min(timed.Interval, int64(time.Microsecond))
		checks := []bool{false}
		if e.Java != "" { // the JIT must also see what the timed runs do
			checks = append(checks, timed.EndsOnly, timed.EndsOnly)
			warmUp.Count = max(warmUp.Count, min(int(t.interval/time.Microsecond)*timed.Count/4, warmUpCount))
		}
		for _, warmUp.EndsOnly = range checks {
			if err := once(warmUp, new(report.Figures)); err != nil {
				return err
			}
		}
	}
	runs := 1
	if t.memory == justFreed {
		runs = d.runs
	}
	for range runs {
		if err := d.memory.prepare(ctx, t.memory); err != nil {
			return err
		}
		if err := once(timed, figures); err != nil {
			return err
		}
	}
	return nil
}
