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
	"strings"
	"time"

	"github.com/chronq/chronq/bench/internal/probe"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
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
	if err := c.prepare(); err != nil {
		return err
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
	for _, c := range charts {
		if d.report.Figures.CanDraw(c) {
			path := stem + "-" + c.File
			if err := d.report.Figures.Draw(c, path); err != nil {
				return err
			}
			fmt.Fprintln(out, "wrote", path)
		}
	}
	return nil
}
