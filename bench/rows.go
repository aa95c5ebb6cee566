package main

import (
	"slices"

	"github.com/chronq/chronq/bench/internal/probe"
	"github.com/chronq/chronq/bench/internal/report"
)

// row is what -rows selects: contenders side by side, or a probe of chronq alone.
type row struct {
	name, group, about string
	cells              []cell
	probe              string
	tmpfs              bool
	targets            []report.Target
}

const (
	usual = 64 // the message size, unless a row says otherwise
	kib   = 1 << 10
	mib   = 1 << 20
	micro = 1e3
	milli = 1e6
)

var (
	goPeers = []string{"bigqueue", "wal", "jetstream"}
	stores  = slices.Concat([]string{"chronq", "bare", "chronicle5", "chronicle3"}, goPeers)

	appendKey = sized(appendTable, "chronq", usual)
	batchKey  = sized(appendTable, "chronq-batch", usual)
	readKey   = sized(readTable, "chronq", usual)
	stallKey  = key(stallTable, "chronq", "p99.99")
)

var rows = []row{{
	name: "append", group: "speed", about: "Append at 64 B",
	cells: cells(&storeTrial, usual, stores...),
	targets: []report.Target{
		atMost("Append", appendKey, 1, "bare"),
		asFast("Append", appendKey, 5, "chronicle5"),
		asFast("Append", appendKey, 1, "chronicle3"),
		asFast("Append, best Go peer", appendKey, 5, goPeers...),
	},
}, {
	name: "batch", group: "speed", about: "AppendBatch at 64 B",
	cells: cells(&storeTrial, usual, "chronq-batch", "bare", "chronicle5", "chronicle3"),
	targets: []report.Target{
		atMost("AppendBatch", batchKey, 0.7, "bare"),
		asFast("AppendBatch", batchKey, 10, "chronicle5"),
		asFast("AppendBatch", batchKey, 2, "chronicle3"),
	},
}, {
	name: "read", group: "speed", about: "reading a stored queue at 64 B, verified",
	cells: cells(&storeTrial, usual, stores...),
	targets: []report.Target{
		{Name: "read, against the bare loop's append", Figure: readKey, Rule: report.AtMost, Limit: 0.5, Against: []string{"bare"}, Baseline: appendTable},
		asFast("read", readKey, 3, "chronicle5"),
		asFast("read, best Go peer", readKey, 5, goPeers...),
	},
}, {
	name: "large", group: "speed", about: "Append at 1 KiB and 64 KiB",
	cells: slices.Concat(cells(&storeTrial, kib, "chronq", "bare", "chronicle5"), cells(&storeTrial, 64*kib, "chronq", "bare", "chronicle5")),
	targets: []report.Target{
		atMost("Append, 1 KiB", sized(appendTable, "chronq", kib), 1, "bare"),
		asFast("Append, 1 KiB", sized(appendTable, "chronq", kib), 2, "chronicle5"),
		atMost("Append, 64 KiB", sized(appendTable, "chronq", 64*kib), 1, "bare"),
		asFast("Append, 64 KiB", sized(appendTable, "chronq", 64*kib), 2, "chronicle5"),
	},
}, {
	name: "sizes", group: "speed", about: "every store from 16 B to 64 KiB, for the plot; one short round",
	cells: sizeCells(16, usual, kib, 64*kib),
}, {
	name: "sync", group: "speed", about: "Append then Sync",
	cells:   cells(&syncTrial, usual, "chronq-sync", "fdatasync"),
	targets: []report.Target{atMost("Append then Sync", sized(syncTable, "chronq-sync", usual), 1, "fdatasync")},
}, {
	name: "stream", group: "speed", about: "streaming between two processes",
	cells:   slices.Concat(cells(&streamTrial, usual, "chronq-batch", "aeron", "aeron-packed"), brief(cells(&streamTrial, usual, "chronq", "bare"))),
	targets: []report.Target{asFast("streaming, in batches", sized(streamTable, "chronq-batch", usual), 2, "aeron")},
}, {
	name: "roundtrip", group: "speed", about: "a round trip between two processes, spinning",
	cells:   cells(&roundTripTrial, usual, "chronq-spin", "slot", "bare"),
	targets: tails("round trip", roundTripTable, "chronq-spin", 1.5, []string{"slot", "bare"}, "p50", "p99"),
}, {
	name: "latency", group: "speed", about: "appender to tailer at 1M messages/s, across a roll",
	cells:   slices.Concat(cells(&latencyTrial, usual, "chronq", "chronicle5", "chronicle3", "aeron"), brief(cells(&latencyTrial, usual, "chronq-spin", "bare"))),
	targets: tails("appender to tailer", latencyTable, "chronq", 0.5, []string{"chronicle5"}, "p50", "p99", "p99.9"),
}, {
	name: "stalls", group: "speed", about: "Append alone at 1M messages/s, across a roll",
	cells: cells(&stallTrial, usual, "chronq", "empty"),
	targets: []report.Target{{
		Name: "Append alone, p99.99", Figure: stallKey, Rule: report.Ceiling, Limit: 10 * micro, ByMedian: true,
		Or: &report.Target{Figure: stallKey, Rule: report.AtMost, Limit: 2, Against: []string{"empty"}, ByMedian: true},
	}},
}, {
	name: "supply", group: "speed", about: "how fast the kernel supplies new file pages", probe: "supply",
}, {
	name: "allocs", group: "speed", about: "allocations in append and read", probe: "allocs",
	targets: ceilings("allocations in ", probe.AllocsTable, "a call", 0, "Append", "AppendBatch", "TryNext", "Next"),
}, {
	name: "seek", group: "speed", about: "moving among 100 million messages; needs 7.5 GB", probe: "seek",
	targets: slices.Concat(
		ceilings("MoveTo among ", probe.SeekTable, "MoveTo", 50*micro, "single messages", "batches"),
		ceilings("MoveToTime among ", probe.SeekTable, "MoveToTime", 50*micro, "single messages", "batches")),
}, {
	name: "footprint", group: "speed", about: "the disk that a queue of one message takes", probe: "footprint",
	targets: ceilings("disk for ", probe.FootprintTable, "allocated", mib, "one message"),
}, {
	name: "idle", group: "speed", about: "the CPU that an idle appender and a waiting tailer take", probe: "idle",
	targets: ceilings("idle ", probe.IdleTable, "of a core", 0.1, "appender and tailer"),
}, {
	name: "sustained", group: "heavy", about: "60 GB with retention against the disk's own rate; needs up to 10 GB", probe: "sustained",
	targets: slices.Concat(
		[]report.Target{asFast("sustained, with retention", key(probe.SustainedTable, "chronq", "rate"), 0.8, "direct writes", "buffered writes")},
		ceilings("sustained, growth of ", probe.MemoryTable, "growth", mib, "heap"),
		ceilings("sustained, growth of ", probe.MemoryTable, "growth", 256*mib, "resident memory")), // one segment
}, {
	name: "crash", group: "scale", about: "opening a 10 GB queue after a kill; needs 11 GB", probe: "crash",
	targets: ceilings("after a kill, ", probe.CrashTable, "time", 100*milli, "appender.Open"),
}, {
	name: "segments", group: "scale", about: "a queue of 50,000 segments beside one of 500", probe: "segments",
	targets: slices.Concat(
		ceilings("many segments, ", probe.SegmentsTable, "many", 200*milli, "appender.Open", "tailer.Open", "MoveTo", "MoveToTime", "MoveToEnd"),
		// Nothing should grow; these limits leave room for noise, and for the segment prepared ahead.
		ceilings("many segments, slowdown of ", probe.SegmentsTable, "many / few", 1.5, "following a roll", "polling at the end"),
		ceilings("many segments, growth of ", probe.SegmentsTable, "growth", 128*kib, "heap"),
		ceilings("many segments, growth of ", probe.SegmentsTable, "growth", 2, "descriptors", "mappings")),
}, {
	name: "wide-disk", group: "wide", about: "every public call at odd sizes, with 1 and 16 tailers", probe: "wide",
}, {
	name: "wide-tmpfs", group: "wide", about: "the same on tmpfs", probe: "wide", tmpfs: true,
}, {
	name: "wide-1cpu", group: "wide", about: "the same with GOMAXPROCS=1", probe: "wide-1cpu",
}, {
	name: "wide-cold", group: "wide", about: "the calls that read, from a cold page cache", probe: "wide-cold",
}}

var charts = []report.Chart{{
	File: "throughput.svg", Table: appendTable, Title: "Append throughput (best run; higher is better)",
	XLabel: "message size", YUnit: report.Rate,
	Y: func(f *report.Figure) float64 { return f.X / f.Best * 1e3 },
}, {
	File: "latency.svg", Table: latencyTable, Title: "Latency between processes, 64 B at 1M/s (median run)",
	XLabel: "percentile", YUnit: report.Nanos,
	Y: func(f *report.Figure) float64 { return f.Median },
}}

func key(table, row, column string) report.Key {
	return report.Key{Table: table, Row: row, Column: column}
}

func sized(table, row string, size int) report.Key { return key(table, row, report.SizeColumn(size)) }

func atMost(name string, k report.Key, limit float64, against ...string) report.Target {
	return report.Target{Name: name, Figure: k, Rule: report.AtMost, Limit: limit, Against: against}
}

func asFast(name string, k report.Key, limit float64, against ...string) report.Target {
	return report.Target{Name: name, Figure: k, Rule: report.AsFast, Limit: limit, Against: against}
}

func tails(name, table, row string, limit float64, against []string, percentiles ...string) (ts []report.Target) {
	for _, p := range percentiles {
		t := atMost(name+", "+p, key(table, row, p), limit, against...)
		t.ByMedian = true
		ts = append(ts, t)
	}
	return ts
}

func ceilings(prefix, table, column string, limit float64, rows ...string) (ts []report.Target) {
	for _, row := range rows {
		ts = append(ts, report.Target{Name: prefix + row, Figure: key(table, row, column), Rule: report.Ceiling, Limit: limit, ByMedian: true})
	}
	return ts
}

func cells(t *trial, size int, contenders ...string) (cs []cell) {
	for _, name := range contenders {
		cs = append(cs, cell{trial: t, contender: name, size: size})
	}
	return cs
}

func sizeCells(sizes ...int) (cs []cell) {
	for _, size := range sizes {
		cs = append(cs, cells(&storeTrial, size, slices.Concat(stores, []string{"chronq-batch"})...)...)
	}
	return brief(cs)
}

func brief(cs []cell) []cell {
	for i := range cs {
		cs[i].brief = true
	}
	return cs
}
