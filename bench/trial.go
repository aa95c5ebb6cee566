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

const (
	appendTable    = "append, time a message"
	readTable      = "read and check, time a message"
	syncTable      = "append and make durable, time a message"
	streamTable    = "streaming between two processes, time a message"
	roundTripTable = "round trip between two processes"
	latencyTable   = "writer to reader at 1M messages/s, from the intended send time"
	stallTable     = "append alone at 1M messages/s, from the intended send time"

	// volume is the bytes of messages in a run: enough to pass one of chronq's rolls.
	volume = 300_000_000
	// pacedCount lasts four seconds. At 64 B chronq rolls after 3.4.
	pacedCount = 4_000_000
	interval   = time.Microsecond
	// lead lets both workers wake, and find a core each, before the clock starts.
	lead = 5 * time.Millisecond
)

// trial is a way to measure any contender.
type trial struct {
	name    string
	workers int
	count   int  // messages in a run, at most
	paced   bool // takes as long for any contender, and so long that it is run once a round
	run     func(*heat) error
}

var (
	storeTrial     = trial{name: "store", workers: 1, count: 5_000_000, run: func(h *heat) error { return h.store(appendTable, readTable) }}
	syncTrial      = trial{name: "sync", workers: 1, count: 1000, run: func(h *heat) error { return h.store(syncTable, "") }}
	streamTrial    = trial{name: "stream", workers: 2, count: 5_000_000, run: (*heat).stream}
	roundTripTrial = trial{name: "round trip", workers: 2, count: 200_000, run: (*heat).roundTrip}
	latencyTrial   = trial{name: "latency", workers: 2, count: pacedCount, paced: true, run: (*heat).latency}
	stallTrial     = trial{name: "stalls", workers: 1, count: pacedCount, paced: true, run: (*heat).stalls}
)

// heat is one run of a trial by one contender.
type heat struct {
	contender string
	workers   []*worker.Process
	dir       string
	base      worker.Command // what all its commands share
	figures   *report.Figures
}

// step is an op for one of a heat's workers, on a path under its directory.
type step struct {
	worker int
	op     worker.Op
	path   string
}

func (h *heat) store(appends, reads string) error {
	spans, err := h.inTurn(
		step{0, worker.OpenWriter, "q"}, step{0, worker.Write, ""}, step{0, worker.Close, ""},
		step{0, worker.OpenReader, "q"}, step{0, worker.Read, ""}, step{0, worker.Close, ""})
	if err != nil {
		return err
	}
	h.addTime(appends, spans[1].End-spans[1].Start)
	if reads != "" {
		h.addTime(reads, spans[4].End-spans[4].Start)
	}
	return nil
}

var openPair = []step{{0, worker.OpenWriter, "q"}, {1, worker.OpenFollower, "q"}}

func (h *heat) stream() error {
	spans, err := h.race(openPair, step{0, worker.Write, ""}, step{1, worker.Read, ""})
	if err == nil {
		h.addTime(streamTable, spans[1].End-spans[0].Start)
	}
	return err
}

func (h *heat) roundTrip() error {
	return h.sample(roundTripTable,
		[]step{{0, worker.OpenWriter, "ping"}, {1, worker.OpenWriter, "pong"}, {0, worker.OpenFollower, "pong"}, {1, worker.OpenFollower, "ping"}},
		step{0, worker.Ping, "samples"}, step{1, worker.Pong, ""})
}

func (h *heat) latency() error {
	return h.sample(latencyTable, openPair, step{0, worker.Send, "unused"}, step{1, worker.Receive, "samples"})
}

func (h *heat) stalls() error {
	return h.sample(stallTable, openPair[:1], step{0, worker.Send, "samples"})
}

// sample runs a race in which one step leaves the file "samples".
func (h *heat) sample(table string, open []step, steps ...step) error {
	h.base.Sampled = true
	if _, err := h.race(open, steps...); err != nil {
		return err
	}
	samples, err := worker.Samples(filepath.Join(h.dir, "samples"))
	if err == nil {
		// The first tenth shows a new queue starting up, not a queue in use.
		h.figures.AddPercentiles(table, h.contender, samples[len(samples)/10:])
	}
	return err
}

// race opens, starts steps at the same instant, one on each worker, and closes.
func (h *heat) race(open []step, steps ...step) ([]worker.Span, error) {
	if _, err := h.inTurn(open...); err != nil {
		return nil, err
	}
	if len(steps) > 1 { // left to itself, the scheduler may keep both on one processor for milliseconds
		if err := h.workers[1].Pin(true); err != nil {
			return nil, err
		}
		defer func() { _ = h.workers[1].Pin(false) }() // it may have been killed
	}
	var (
		spans   = make([]worker.Span, len(steps))
		start   = sys.Now() + int64(lead)
		running sync.WaitGroup
		once    sync.Once
		failure error
	)
	for i, s := range steps {
		running.Go(func() {
			var err error
			if spans[i], err = h.do(s, start); err != nil {
				once.Do(func() {
					failure = err
					for _, w := range h.workers { // the other one would wait for ever
						w.Kill()
					}
				})
			}
		})
	}
	running.Wait()
	for i := len(steps) - 1; i >= 0 && failure == nil; i-- {
		_, failure = h.do(step{i, worker.Close, ""}, 0)
	}
	return spans, failure
}

func (h *heat) inTurn(steps ...step) (spans []worker.Span, err error) {
	for _, s := range steps {
		span, err := h.do(s, 0)
		if err != nil {
			return nil, err
		}
		spans = append(spans, span)
	}
	return spans, nil
}

func (h *heat) do(s step, start int64) (worker.Span, error) {
	c := h.base
	c.Op, c.Start, c.Path = s.op, start, filepath.Join(h.dir, s.path)
	if s.op == worker.OpenWriter {
		if err := os.Mkdir(c.Path, 0o700); err != nil {
			return worker.Span{}, err
		}
	}
	return h.workers[s.worker].Do(c)
}

func (h *heat) addTime(table string, nanos int64) {
	h.figures.Add(sized(table, h.contender, h.base.Size), float64(h.base.Size), report.Nanos, float64(nanos)/float64(h.base.Count))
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
