package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/chronq/chronq/bench/internal/probe"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
)

// docsPage is the page that -docs fills in.
const docsPage = "performance.md"

// driver runs what a config asks for and fills in the report.
type driver struct {
	config
	report   report.Report
	entrants map[string]*entrant
	memory   memory
	began    time.Time
}

func measure(ctx context.Context, c config, args []string, out io.Writer) error {
	chosen, cells, err := plan(c)
	if err != nil {
		return err
	}
	if err := c.prepare(); err != nil {
		return err
	}
	if c.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.limit)
		defer cancel()
	}
	if c.dropCaches {
		if err := sys.DropCaches(); err != nil {
			return fmt.Errorf("-drop-caches: %w", err)
		}
	}
	d := driver{config: c, memory: memory{config: c}, began: time.Now()}
	d.describe(args)
	d.enter(ctx, cells)
	d.runRows(ctx, chosen, cells)
	d.dismiss(ctx)
	d.fail("stopped early", ctx.Err())
	for _, r := range chosen {
		for _, t := range r.targets {
			v := d.report.Judge(t)
			v.Row = r.name
			d.report.Verdicts = append(d.report.Verdicts, v)
		}
	}
	d.progress("done")
	err = errors.Join(d.report.Print(out), d.save(out))
	if err == nil && len(d.report.Failures) > 0 {
		err = fmt.Errorf("not all could be measured: %s", d.report.Failures[0])
	}
	return err
}

// runRows runs each trial once, for all the rows that need it.
func (d *driver) runRows(ctx context.Context, rows []row, cells []cell) {
	done := map[*trial]bool{}
	for _, r := range rows {
		for _, c := range r.cells {
			if !done[c.trial] && slices.Contains(cells, c) && ctx.Err() == nil {
				done[c.trial] = true
				d.runTrial(ctx, c.trial, cells)
			}
		}
		if r.probe != "" && ctx.Err() == nil {
			d.progress(r.name)
			d.fail(r.name, d.runProbe(ctx, r))
		}
	}
}

func (d *driver) describe(args []string) {
	r := &d.report
	r.Command = strings.Join(append([]string{"bench"}, args...), " ")
	r.Commit = "unknown"
	if name, err := exec.Command("git", "rev-parse", "--short", "HEAD").Output(); err == nil {
		r.Commit = strings.TrimSpace(string(name))
	}
	r.Machine = fmt.Sprintf("%s, %d cores, %s/%s, %s, %s", sys.Processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, sys.FileSystem(d.dir), runtime.Version())
	r.Method = "Cells show the median, and in brackets the lowest and highest run. Targets are judged by medians."
	if d.scale != 1 {
		r.Method += fmt.Sprintf("\nSCALED by %g: the counts and volumes are not those that the targets state.", d.scale)
		r.Commit += fmt.Sprintf(", with volumes scaled by %g", d.scale)
	}
}

func (d *driver) runProbe(ctx context.Context, r row) error {
	return inScratch(d.parent(r.tmpfs), func(dir string) error {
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

// save names the files after the rows, so that one selection does not overwrite another's.
func (d *driver) save(out io.Writer) error {
	stem := filepath.Join(d.out, strings.NewReplacer(",", "+", " ", "").Replace(d.rows))
	path := stem + ".json"
	if err := d.report.WriteJSON(path); err != nil {
		return err
	}
	fmt.Fprintln(out, "wrote", path)
	if err := d.drawCharts(stem+"-", out); err != nil || d.docs == "" {
		return err
	}
	path = filepath.Join(d.docs, docsPage)
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(d.report.Fill(string(page))), 0o644); err != nil {
		return err
	}
	fmt.Fprintln(out, "wrote", path)
	return d.drawCharts(d.docs+string(filepath.Separator), out)
}

func (d *driver) drawCharts(prefix string, out io.Writer) error {
	for _, c := range charts {
		if d.report.CanDraw(c) {
			if err := d.report.Draw(c, prefix+c.File); err != nil {
				return err
			}
			fmt.Fprintln(out, "wrote", prefix+c.File)
		}
	}
	return nil
}
