package main

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/bench/internal/worker"
)

// startDelay lets both workers wake, and find a core each, before the clock starts.
const startDelay = 5 * time.Millisecond

// samplesFile is the path of the step whose samples the trial wants.
const samplesFile = "samples"

// run is one run of a trial by one contender.
type run struct {
	table     string
	contender string
	workers   []*worker.Process
	dir       string
	repeats   int            // for a trial that measures several times on one queue
	base      worker.Command // what all its commands share
	figures   *report.Figures
}

// step is an op for one of a run's workers, on a path under its directory.
type step struct {
	worker int
	op     worker.Op
	path   string
}

// together opens the queues, starts the steps at the same instant, one on each worker, and closes the queues.
func (r *run) together(open []step, steps ...step) ([]worker.Span, error) {
	if _, err := r.inTurn(open...); err != nil {
		return nil, err
	}
	if len(steps) > 1 { // left to itself, the scheduler may keep both on one processor for milliseconds
		if err := r.workers[1].Pin(true); err != nil {
			return nil, err
		}
		defer func() { _ = r.workers[1].Pin(false) }() // it may have been killed
	}
	var (
		spans   = make([]worker.Span, len(steps))
		start   = sys.Now() + int64(startDelay)
		running sync.WaitGroup
		once    sync.Once
		failure error
	)
	for i, s := range steps {
		running.Go(func() {
			var err error
			if spans[i], err = r.do(s, start); err != nil {
				once.Do(func() {
					failure = err
					for _, w := range r.workers { // the other one would wait for ever
						w.Kill()
					}
				})
			}
		})
	}
	running.Wait()
	for i := len(steps) - 1; i >= 0 && failure == nil; i-- {
		_, failure = r.do(step{i, worker.Close, ""}, 0)
	}
	return spans, failure
}

func (r *run) inTurn(steps ...step) (spans []worker.Span, err error) {
	for _, s := range steps {
		span, err := r.do(s, 0)
		if err != nil {
			return nil, err
		}
		spans = append(spans, span)
	}
	return spans, nil
}

func (r *run) do(s step, start int64) (worker.Span, error) {
	c := r.base
	c.Op, c.Start = s.op, start
	if s.path != "" {
		c.Path = filepath.Join(r.dir, s.path)
	}
	if s.op == worker.OpenWriter {
		if err := os.Mkdir(c.Path, 0o700); err != nil {
			return worker.Span{}, err
		}
	}
	return r.workers[s.worker].Do(c)
}

// inScratch calls f with a new directory under parent, and then removes it.
func inScratch(parent string, f func(dir string) error) error {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "chronq-bench-")
	if err != nil {
		return err
	}
	return errors.Join(f(dir), os.RemoveAll(dir))
}
