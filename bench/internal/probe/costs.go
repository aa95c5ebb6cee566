package probe

import (
	"runtime"
	"syscall"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/tailer"
)

// The tables of the small probes.
const (
	AllocsTable    = "heap allocations"
	FootprintTable = "disk taken by a closed queue"
	IdleTable      = "CPU time while idle"
)

// allocs counts as testing.AllocsPerRun does, rounding down, because the whole
// process is counted and the background work may allocate now and then. The
// total stands beside it.
func (p *probe) allocs() {
	calls := p.scaled(100_000, 1000)
	count := func(name string, call func() error) {
		check(call())
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range calls {
			check(call())
		}
		runtime.ReadMemStats(&after)
		total := after.Mallocs - before.Mallocs
		p.add(AllocsTable, name, "a call", report.Count, float64(total/uint64(calls)))
		p.add(AllocsTable, name, "in all, with background work", report.Count, float64(total))
		p.add(AllocsTable, name, "calls", report.Count, float64(calls))
	}
	a := must(appender.Open(p.Dir))
	t := must(tailer.Open(p.Dir))
	src, want := p.src.From(0), p.src.From(0)
	batches := &contender.Batches{Appender: a, Largest: usual}
	count("Append", func() error { return contender.Appends{Appender: a}.Write(src, 1) })
	count("AppendBatch", func() error { return batches.Write(src, 4) })
	count("TryNext", func() error { return contender.Tries{Tailer: t}.Read(want, 1) })
	count("Next", func() error { return contender.Waits{Tailer: t}.Read(want, 1) })
	closeAll(t, a)
}

func (p *probe) footprint() {
	a := must(appender.Open(p.Dir))
	p.appendTo(a, 1)
	closeAll(a)
	t := must(tailer.Open(p.Dir))
	p.readFrom(t, 1)
	closeAll(t)
	p.add(FootprintTable, "one message", "allocated", report.Bytes, float64(diskUse(p.Dir)))
}

func (p *probe) idle() {
	a := must(appender.Open(p.Dir))
	t := must(tailer.Open(p.Dir))
	done := make(chan error)
	go func() { done <- contender.Waits{Tailer: t}.Read(p.src.From(0), 2) }()
	p.appendTo(a, 1)
	time.Sleep(time.Duration(p.scaled(int(1500*time.Millisecond), 0))) // past the background sync

	before := cpuTime()
	wall := timed(func() { time.Sleep(time.Duration(p.scaled(int(4*time.Second), int(time.Millisecond)))) })
	p.add(IdleTable, "appender and tailer", "of a core", report.Percent, 100*(cpuTime()-before)/wall)

	p.appendTo(a, 1) // the tailer must still have been waiting
	check(<-done)
	closeAll(t, a)
}

func cpuTime() float64 {
	var use syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &use))
	return float64(use.Utime.Nano() + use.Stime.Nano())
}
