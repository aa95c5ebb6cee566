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
	gib   = 1 << 30
	micro = 1e3
	milli = 1e6
)

var goPeers = []string{"bigqueue", "wal", "jetstream"}

// rows are run in this order. The first ones need memory that no burst has warmed.
var rows = []row{{
	name: "long-append", group: "long", about: "100 million Appends until durable, after an idle pause; needs 9 GB",
	cells:   slices.Concat(cells(&longTrial, usual, "disk", "chronq"), slow(cells(&longTrial, usual, "chronicle5"))),
	targets: longAppendTargets(longTable, ""),
}, {
	name: "long-batch", group: "long", about: "the same with AppendBatch",
	cells:   cells(&longTrial, usual, "disk", "chronq", "chronq-batch"),
	targets: longBatchTargets(longTable, "AppendBatch, 64 B", usual),
}, {
	name: "long-large", group: "long", about: "3 GB likewise, at 1 KiB and 64 KiB",
	cells: slices.Concat(cells(&longTrial, usual, "disk"),
		cells(&longLargeTrial, kib, "chronq", "chronq-batch"), cells(&longLargeTrial, 64*kib, "chronq", "chronq-batch")),
	targets: slices.Concat(longBatchTargets(longTable, "AppendBatch, 1 KiB", kib), longBatchTargets(longTable, "AppendBatch, 64 KiB", 64*kib)),
}, {
	name: "latency-1m", group: "latency", about: "appender to tailer at 1,000,000 messages a second, for 30 s",
	cells: cells(&latencyTrial, usual, "chronq", "aeron", "chronicle5"),
	targets: slices.Concat(
		percentiles("to a tailer", latencyTable, "chronq", 1.25, []string{"aeron"}, "p50"),
		percentiles("to a tailer", latencyTable, "chronq", 0.5, []string{"chronicle5"}, "p90", "p99"),
		[]report.Target{compare("to a tailer, later than 100 µs", key(latencyTable, "chronq", report.LateColumn), report.Within, 3, "aeron")}),
}, {
	name: "latency-sink", group: "latency", about: "the same through a Sink",
	cells: cells(&latencyTrial, usual, "chronq-sink"),
}, {
	name: "stalls", group: "latency", about: "Append alone at 1,000,000 messages a second, for 30 s",
	cells:   cells(&stallTrial, usual, "chronq", "empty"),
	targets: percentiles("Append alone", stallTable, "chronq", 3, []string{"empty"}, "p99.9", "p99.99"),
}, {
	name: "append", group: "burst", about: "Append at 64 B, also with WithExactTime",
	cells: cells(&storeTrial, usual, slices.Concat([]string{"chronq", "chronq-exact", "bare", "chronicle5", "chronicle3"}, goPeers)...),
	targets: []report.Target{
		asFast("Append", sized(appendTable, "chronq", usual), 5, "chronicle5"),
		asFast("Append", sized(appendTable, "chronq", usual), 1, "chronicle3"),
		asFast("Append", sized(appendTable, "chronq", usual), 5, goPeers...),
		atMost("Append", sized(appendTable, "chronq", usual), 1, "bare"),
		asFast("Append with exact times", sized(appendTable, "chronq-exact", usual), 2, "chronicle5"),
	},
}, {
	name: "batch", group: "burst", about: "AppendBatch at 64 B",
	cells: cells(&storeTrial, usual, "chronq-batch", "bare", "chronicle5", "chronicle3"),
	targets: []report.Target{
		asFast("AppendBatch", sized(appendTable, "chronq-batch", usual), 10, "chronicle5"),
		asFast("AppendBatch", sized(appendTable, "chronq-batch", usual), 2, "chronicle3"),
		atMost("AppendBatch", sized(appendTable, "chronq-batch", usual), 0.7, "bare"),
	},
}, {
	name: "read", group: "burst", about: "reading single messages and batches at 64 B, verified",
	cells: cells(&storeTrial, usual, slices.Concat([]string{"chronq", "chronq-batch", "chronq-bulk", "chronicle5", "chronicle3"}, goPeers)...),
	targets: []report.Target{
		asFast("reading single messages", sized(readTable, "chronq", usual), 3, "chronicle5"),
		asFast("reading single messages", sized(readTable, "chronq", usual), 5, goPeers...),
		atMost("reading batches", sized(readTable, "chronq-batch", usual), 1, "chronicle3"),
	},
}, {
	name: "large", group: "burst", about: "Append at 1 KiB and 64 KiB",
	cells: slices.Concat(cells(&storeTrial, kib, "chronq", "bare", "chronicle5"), cells(&storeTrial, 64*kib, "chronq", "bare", "chronicle5")),
	targets: []report.Target{
		asFast("Append, 1 KiB", sized(appendTable, "chronq", kib), 2, "chronicle5"),
		atMost("Append, 1 KiB", sized(appendTable, "chronq", kib), 1, "bare"),
		asFast("Append, 64 KiB", sized(appendTable, "chronq", 64*kib), 2, "chronicle5"),
		atMost("Append, 64 KiB", sized(appendTable, "chronq", 64*kib), 1, "bare"),
	},
}, {
	name: "stream", group: "burst", about: "streaming batches between two processes",
	cells:   cells(&streamTrial, usual, "chronq-batch", "chronq-bulk", "aeron", "aeron-packed"),
	targets: []report.Target{asFast("streaming batches", sized(streamTable, "chronq-batch", usual), 2, "aeron")},
}, {
	name: "stream-tmpfs", group: "burst", about: "2 GB of the same on tmpfs, with retention",
	cells:   cells(&tmpfsStreamTrial, usual, "chronq-retained", "aeron"),
	targets: []report.Target{asFast("streaming batches on tmpfs", sized(tmpfsStreamTable, "chronq-retained", usual), 2, "aeron")},
}, {
	name: "append-tmpfs", group: "burst", about: "Append on tmpfs, with allocation counted",
	cells:   cells(&tmpfsTrial, usual, "chronq", "bare"),
	targets: []report.Target{atMost("Append on tmpfs", sized(tmpfsTable, "chronq", usual), 1, "bare")},
}, {
	name: "sync", group: "burst", about: "Append then Sync",
	cells:   cells(&syncTrial, usual, "chronq-sync", "fdatasync"),
	targets: []report.Target{atMost("Append then Sync", sized(syncTable, "chronq-sync", usual), 1, "fdatasync")},
}, {
	name: "roundtrip", group: "burst", about: "a round trip between two processes, spinning",
	cells:   cells(&roundTripTrial, usual, "chronq-spin", "slot", "bare"),
	targets: percentiles("round trip", roundTripTable, "chronq-spin", 1.5, []string{"slot", "bare"}, "p50", "p99"),
}, {
	name: "wear", group: "costs", about: "bytes to the device for each sync, after a change of rate", probe: "wear",
	targets: ceilings("bytes a sync beyond 3x those appended: ", probe.WearTable, probe.WearExcess, 32*kib, probe.WearTrickle, probe.WearSteady),
}, {
	name: "allocs", group: "costs", about: "allocations in append and read", probe: "allocs",
	targets: ceilings("allocations in ", probe.AllocsTable, "a call", 0, "Append", "AppendBatch", "TryNext", "Next"),
}, {
	name: "seek", group: "scale", about: "moving among 100 million messages; needs 7.5 GB", probe: "seek",
	targets: slices.Concat(
		ceilings("MoveTo among ", probe.SeekTable, "MoveTo", 50*micro, "single messages", "batches"),
		ceilings("MoveToTime among ", probe.SeekTable, "MoveToTime", 50*micro, "single messages", "batches")),
}, {
	name: "footprint", group: "costs", about: "the disk that a queue of one message takes", probe: "footprint",
	targets: ceilings("disk for ", probe.FootprintTable, "allocated", mib, "one message"),
}, {
	name: "idle", group: "costs", about: "the CPU that an idle appender and a waiting tailer take", probe: "idle",
	targets: ceilings("idle ", probe.IdleTable, "of a core", 0.1, "appender and tailer"),
}, {
	name: "cold", group: "long", about: "reading a queue that is not in the page cache",
	cells: cells(&coldTrial, usual, "disk", "chronq", "chronq-batch"),
	targets: []report.Target{
		asFast("reading single messages from disk", key(coldTable, "chronq", rateColumn), 0.8, "disk"),
		asFast("reading batches from disk", key(coldTable, "chronq-batch", rateColumn), 0.8, "disk"),
	},
}, {
	name: "latency-100k", group: "latency", about: "appender to tailer at 100,000 messages a second",
	cells: cells(&latency100kTrial, usual, "chronq", "chronq-sink", "aeron", "chronicle5"),
}, {
	name: "latency-10k", group: "latency", about: "the same at 10,000, where a tailer sleeps unless it is told to spin",
	cells: cells(&latency10kTrial, usual, "chronq", "chronq-spin", "aeron", "chronicle5"),
}, {
	name: "long-full", group: "long", about: "long-append and long-batch with the page cache full",
	cells:   slices.Concat(cells(&fullTrial, usual, "disk", "chronq", "chronq-batch"), slow(cells(&fullTrial, usual, "chronicle5"))),
	targets: slices.Concat(longAppendTargets(fullTable, ", page cache full"), longBatchTargets(fullTable, "AppendBatch, page cache full", usual)),
}, {
	name: "supply", group: "heavy", about: "how fast the kernel supplies new file pages", probe: "supply",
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
	File: "throughput.svg", Table: appendTable, Title: "Appending in a short burst (median run; higher is better)",
	XLabel: "message size", YUnit: report.Rate,
	Y: func(f *report.Figure) float64 { return f.X / f.Median * 1e3 },
}, {
	File: "latency.svg", Table: latencyTable, Title: "Latency between processes, 64 B at 1,000,000 a second (lower is better)",
	XLabel: "percentile", YUnit: report.Nanos,
	Y: func(f *report.Figure) float64 { return f.Median },
}}
