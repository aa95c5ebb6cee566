package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/probe"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/bench/internal/worker"
)

// driver runs what a config asks for and fills in the report.
type driver struct {
	config
	report report.Report
	began  time.Time
}

func measure(ctx context.Context, c config, args []string, out io.Writer) error {
	chosen, cells, err := plan(c)
	if err != nil {
		return err
	}
	if c.out, err = filepath.Abs(c.out); err != nil {
		return err
	}
	for _, dir := range []string{c.out, c.profile} {
		if dir != "" {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
		}
	}
	if _, err := os.Stat(c.dir); err != nil {
		return fmt.Errorf("-dir: %w", err)
	}

	d := driver{config: c, began: time.Now()}
	d.describe(args)
	d.runCells(ctx, cells)
	for _, r := range chosen {
		if r.probe != "" && ctx.Err() == nil {
			d.progress(r.name)
			d.fail(r.name, d.runProbe(ctx, r))
		}
		for _, t := range r.targets {
			d.report.Verdicts = append(d.report.Verdicts, d.report.Figures.Judge(t))
		}
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	d.progress("done")
	err = errors.Join(d.report.Print(out), d.save(out))
	if err == nil && len(d.report.Failures) > 0 {
		err = fmt.Errorf("not all could be measured: %s", d.report.Failures[0])
	}
	return err
}

func (d *driver) describe(args []string) {
	r := &d.report
	r.Command = strings.Join(append([]string{"bench"}, args...), " ")
	r.Machine = fmt.Sprintf("%s, %d cores, %s/%s, %s, %s", sys.Processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, sys.FileSystem(d.dir), runtime.Version())
	r.Method = fmt.Sprintf("rounds: %d; runs in a row: %d. Cells show best / median. Throughput is judged by the best run, all else by the median.", d.rounds, d.runs)
	if d.scale != 1 {
		r.Method += fmt.Sprintf("\nSCALED by %g: the counts and volumes are not those that the targets state.", d.scale)
	}
}

func (d *driver) runCells(ctx context.Context, cells []cell) {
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

	once := func(count int, endsOnly bool, figures *report.Figures) error {
		return inScratch(d.dir, func(dir string) error {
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
		runs = min(runs, 3)
	}
	for range runs {
		if err := once(count, endsOnly, &d.report.Figures); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) runProbe(ctx context.Context, r row) error {
	parent := d.dir
	if r.tmpfs {
		parent = d.tmpfs
	}
	return inScratch(parent, func(dir string) error {
		env := probe.Env{Dir: dir, Logs: d.logs, Runs: d.runs, Scale: d.scale}
		cmd, err := job{Probe: r.probe, Env: env, Profile: d.profile}.command(ctx)
		if err != nil {
			return err
		}
		var complaint strings.Builder
		cmd.Stderr = &complaint
		text, err := cmd.Output()
		if err != nil {
			return fmt.Errorf("%w: %s", err, strings.TrimSpace(complaint.String()))
		}
		var figures report.Figures
		err = json.Unmarshal(text, &figures)
		for _, f := range figures {
			d.report.Figures.Add(f.Key, f.X, f.Unit, f.Runs...)
		}
		return err
	})
}

func (d *driver) fail(what string, err error) {
	if err != nil {
		d.report.Failures = append(d.report.Failures, what+": "+err.Error())
	}
}

func (d *driver) progress(what string) {
	fmt.Fprintf(os.Stderr, "%4.0f s  %s\n", time.Since(d.began).Seconds(), what)
}

// save names the JSON after the rows, so that one selection does not overwrite another's.
func (d *driver) save(out io.Writer) error {
	path := filepath.Join(d.out, strings.NewReplacer(",", "+", " ", "").Replace(d.rows)+".json")
	if err := d.report.WriteJSON(path); err != nil {
		return err
	}
	fmt.Fprintln(out, "wrote", path)
	for _, c := range charts {
		if d.report.Figures.CanDraw(c) {
			path := filepath.Join(d.out, c.File)
			if err := d.report.Figures.Draw(c, path); err != nil {
				return err
			}
			fmt.Fprintln(out, "wrote", path)
		}
	}
	return nil
}
