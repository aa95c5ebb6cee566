package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/worker"
)

// enter returns an entrant for each contender that has a cell, and describes it in the report.
func (d *driver) enter(ctx context.Context, cells []cell) map[string]*entrant {
	entrants := map[string]*entrant{}
	for _, c := range contender.All {
		if !slices.ContainsFunc(cells, func(cl cell) bool { return cl.contender == c.Name }) {
			continue
		}
		e := newEntrant(ctx, d.config, c.Name)
		entrants[c.Name] = e
		about := report.Contender{Name: c.Name, Version: e.version, Guarantees: c.Guarantees}
		if e.unavailable != nil {
			about.Unavailable = e.unavailable.Error()
		}
		d.report.Contenders = append(d.report.Contenders, about)
	}
	return entrants
}

func (d *driver) runCells(ctx context.Context, cells []cell) {
	entrants := d.enter(ctx, cells)
	for round := range d.rounds {
		var last *trial
		for _, c := range cells {
			e := entrants[c.contender]
			if e.unavailable != nil || e.failed || c.brief && round > 0 || ctx.Err() != nil {
				continue
			}
			if c.trial != last {
				d.progress(fmt.Sprintf("round %d of %d: %s", round+1, d.rounds, c.trial.name))
				last = c.trial
			}
			err := d.runCell(c, e, round)
			d.fail(fmt.Sprintf("%s, %s at %d B", c.trial.name, c.contender, c.size), err)
			e.failed = err != nil
		}
	}
	for name, e := range entrants {
		if err := e.stop(); e.failed {
			// A contender that got anything wrong keeps no figure.
			d.report.Figures = slices.DeleteFunc(d.report.Figures, func(f *report.Figure) bool { return f.Row == name })
		} else {
			d.fail(name, err)
		}
	}
	place := func(f *report.Figure) int {
		return slices.IndexFunc(contender.All, func(c contender.Contender) bool { return c.Name == f.Row })
	}
	slices.SortStableFunc(d.report.Figures, func(a, b *report.Figure) int { return place(a) - place(b) })
}

// runCell runs a contender several times in a row, so that it reuses the pages that it has just freed.
func (d *driver) runCell(c cell, e *entrant, round int) error {
	if err := e.start(c.trial.workers); err != nil {
		return err
	}
	count := min(c.trial.count, volume/c.size)
	if e.MaxCount > 0 && !c.trial.paced {
		count = min(count, e.MaxCount)
	}
	count = max(10, int(float64(count)*d.scale))

	parent := d.parent(e.InMemory)
	once := func(count int, endsOnly bool, figures *report.Figures) error {
		return inScratch(parent, func(dir string) error {
			base := worker.Command{Size: c.size, Count: count, Interval: int64(interval), EndsOnly: endsOnly}
			return c.trial.run(&heat{contender: c.contender, workers: e.workers, dir: dir, base: base, figures: figures})
		})
	}
	// A small message is checked byte by byte in a warm-up. On the clock that would cost
	// as much as reading it, so there the reader checks its length and both ends.
	endsOnly := c.size <= usual
	if round == 0 {
		warmUps := []bool{false}
		if e.Java != "" {
			warmUps = append(warmUps, endsOnly, endsOnly) // for the JIT
		}
		for _, endsOnly := range warmUps {
			if err := once(max(10, count/4), endsOnly, new(report.Figures)); err != nil {
				return err
			}
		}
	}
	runs := d.runs
	switch {
	case c.trial.paced:
		runs = 1
	case c.brief:
		runs = min(runs, 2)
	}
	for range runs {
		if err := once(count, endsOnly, &d.report.Figures); err != nil {
			return err
		}
	}
	return nil
}
