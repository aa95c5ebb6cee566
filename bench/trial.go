package main

import (
	"path/filepath"
	"time"

	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/bench/internal/worker"
)

// The titles of the tables. docs/performance.md refers to a table by its title.
const (
	appendTable      = "a short burst of appends, time a message"
	readTable        = "reading and checking, time a message"
	syncTable        = "appending and making durable, time a message"
	streamTable      = "streaming between two processes, time a message"
	tmpfsStreamTable = "streaming between two processes on tmpfs, time a message"
	tmpfsTable       = "opening and appending on tmpfs, time a message"
	roundTripTable   = "a round trip between two processes"
	longTable        = "a long run, with free memory"
	fullTable        = "a long run, with the page cache full"
	coldTable        = "reading from disk"
	latencyTable     = "to a reader at 1,000,000 messages a second"
	latency100kTable = "to a reader at 100,000 messages a second"
	latency10kTable  = "to a reader at 10,000 messages a second"
	stallTable       = "appending alone at 1,000,000 messages a second"

	// startSuffix follows the title of a latency table for the start of its runs.
	startSuffix = ", the first three seconds"
)

// The columns of the long and cold tables.
const (
	timeColumn  = "time a message"
	rateColumn  = "rate on disk"
	cacheColumn = "peak page cache"
	freeColumn  = "free memory before"
)

const (
	// burstVolume is enough bytes of messages to take chronq across a roll.
	burstVolume = 300_000_000
	// A paced run reports its start apart, and the rest as this many parts of equal length.
	pacedStart = 3 * time.Second
	pacedParts = 3
)

// trial is a way to measure any contender.
type trial struct {
	table   string
	run     func(*run) error
	workers int
	rounds  int  // unless -rounds says otherwise
	tmpfs   bool // the queue lies on tmpfs, whatever the contender
	memory  memoryState

	// A run has count messages, or fewer if they would take more than volume bytes.
	count, volume int
	// A paced run instead has a message each interval, for the duration.
	interval, duration time.Duration
}

var (
	storeTrial       = trial{table: appendTable, run: (*run).store, workers: 1, rounds: 3, count: 5_000_000, volume: burstVolume}
	syncTrial        = trial{table: syncTable, run: (*run).store, workers: 1, rounds: 3, count: 500, volume: burstVolume}
	tmpfsTrial       = trial{table: tmpfsTable, run: (*run).openAndAppend, workers: 1, rounds: 3, count: 3_000_000, volume: burstVolume, tmpfs: true}
	streamTrial      = trial{table: streamTable, run: (*run).stream, workers: 2, rounds: 3, count: 5_000_000, volume: burstVolume}
	tmpfsStreamTrial = trial{table: tmpfsStreamTable, run: (*run).stream, workers: 2, rounds: 1, count: 30_000_000, volume: 2e9, tmpfs: true}
	roundTripTrial   = trial{table: roundTripTable, run: (*run).roundTrip, workers: 2, rounds: 3, count: 100_000, volume: burstVolume}
	coldTrial        = trial{table: coldTable, run: (*run).coldRead, workers: 1, rounds: 1, count: 25_000_000, volume: 2e9, memory: coldFree}

	longTrial      = trial{table: longTable, run: (*run).long, workers: 1, rounds: 3, count: 100_000_000, volume: 6.4e9, memory: coldFree}
	longLargeTrial = trial{table: longTable, run: (*run).long, workers: 1, rounds: 3, count: 100_000_000, volume: 3e9, memory: coldFree}
	fullTrial      = trial{table: fullTable, run: (*run).long, workers: 1, rounds: 3, count: 100_000_000, volume: 6.4e9, memory: fullCache}

	latencyTrial     = paced(latencyTable, (*run).latency, 2, time.Microsecond, 30*time.Second)
	latency100kTrial = paced(latency100kTable, (*run).latency, 2, 10*time.Microsecond, 9*time.Second)
	latency10kTrial  = paced(latency10kTable, (*run).latency, 2, 100*time.Microsecond, 9*time.Second)
	stallTrial       = paced(stallTable, (*run).stalls, 1, time.Microsecond, 30*time.Second)
)

func paced(table string, f func(*run) error, workers int, interval, duration time.Duration) trial {
	return trial{table: table, run: f, workers: workers, rounds: 1, memory: coldFree, interval: interval, duration: duration}
}

var (
	openWriter  = step{0, worker.OpenWriter, "q"}
	openReader  = step{0, worker.OpenReader, "q"}
	write       = step{0, worker.Write, ""}
	makeDurable = step{0, worker.Sync, ""}
	read        = step{0, worker.Read, ""}
	closeQueue  = step{0, worker.Close, ""}
	openPair    = []step{openWriter, {1, worker.OpenFollower, "q"}}
)

// store times the appends to a new queue, and then reading them back.
func (r *run) store() error {
	spans, err := r.inTurn(openWriter, write, closeQueue, openReader, read, closeQueue)
	if err != nil {
		return err
	}
	r.addTime(r.table, spans[1].Nanos())
	if r.table == appendTable {
		r.addTime(readTable, spans[4].Nanos())
	}
	return nil
}

// openAndAppend counts opening too, because on tmpfs to reserve space is to allocate it.
func (r *run) openAndAppend() error {
	spans, err := r.inTurn(openWriter, write, closeQueue, openReader, read, closeQueue)
	if err == nil {
		r.addTime(r.table, spans[1].End-spans[0].Start)
	}
	return err
}

// long times the appends until they are durable, for a contender that can make them so.
func (r *run) long() error {
	free, err := sys.FreeMemory()
	if err != nil {
		return err
	}
	stop := watchCache(r.dir)
	spans, err := r.inTurn(openWriter, write, makeDurable, closeQueue)
	cache := stop()
	if err != nil {
		return err
	}
	if err := r.addRate(spans[2].End - spans[1].Start); err != nil {
		return err
	}
	r.add(cacheColumn, 2, report.Bytes, float64(cache))
	r.add(freeColumn, 3, report.Bytes, float64(free))
	return nil
}

// coldRead writes a queue once, and reads it several times, each time after dropping it from the page cache.
func (r *run) coldRead() error {
	if _, err := r.inTurn(openWriter, write, closeQueue); err != nil {
		return err
	}
	for range r.repeats {
		if err := sys.EvictDir(r.dir); err != nil {
			return err
		}
		spans, err := r.inTurn(openReader, read, closeQueue)
		if err != nil {
			return err
		}
		if err := r.addRate(spans[1].Nanos()); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) stream() error {
	spans, err := r.together(openPair, write, step{1, worker.Read, ""})
	if err == nil {
		r.addTime(r.table, spans[1].End-spans[0].Start)
	}
	return err
}

func (r *run) roundTrip() error {
	samples, err := r.sample(
		[]step{{0, worker.OpenWriter, "ping"}, {1, worker.OpenWriter, "pong"}, {0, worker.OpenFollower, "pong"}, {1, worker.OpenFollower, "ping"}},
		step{0, worker.Ping, samplesFile}, step{1, worker.Pong, ""})
	if err == nil {
		// The first tenth shows a new queue starting up, not a queue in use.
		r.figures.AddLatencies(r.table, r.contender, samples[len(samples)/10:])
	}
	return err
}

func (r *run) latency() error {
	return r.addPaced(r.sample(openPair, step{0, worker.Send, ""}, step{1, worker.Receive, samplesFile}))
}

func (r *run) stalls() error {
	return r.addPaced(r.sample(openPair[:1], step{0, worker.Send, samplesFile}))
}

// sample runs steps together, one of which leaves its samples in samplesFile.
func (r *run) sample(open []step, steps ...step) ([]uint32, error) {
	r.base.Sampled = true
	if _, err := r.together(open, steps...); err != nil {
		return nil, err
	}
	return worker.Samples(filepath.Join(r.dir, samplesFile))
}

func (r *run) addPaced(samples []uint32, err error) error {
	if err != nil {
		return err
	}
	start := min(int(pacedStart.Nanoseconds()/r.base.Interval), len(samples)/2)
	rest := samples[start:]
	for part := range pacedParts {
		r.figures.AddLatencies(r.table, r.contender, rest[len(rest)*part/pacedParts:len(rest)*(part+1)/pacedParts])
	}
	r.figures.AddLatencies(r.table+startSuffix, r.contender, samples[:start])
	return nil
}

// addTime records the time a message, in the column of the message size.
func (r *run) addTime(table string, nanos int64) {
	r.figures.Add(sized(table, r.contender, r.base.Size), float64(r.base.Size), report.Nanos, float64(nanos)/float64(r.base.Count))
}

// addRate records the time a message, and the rate in the bytes that the queue takes on disk.
func (r *run) addRate(nanos int64) error {
	bytes, err := sys.DiskUse(r.dir)
	if r.contender != "disk" { // which has no messages
		r.add(timeColumn, 0, report.Nanos, float64(nanos)/float64(r.base.Count))
	}
	r.add(rateColumn, 1, report.Rate, float64(bytes)/float64(nanos)*1e3)
	return err
}

func (r *run) add(column string, place float64, unit report.Unit, value float64) {
	r.figures.Add(key(r.table, atSize(r.contender, r.base.Size), column), place, unit, value)
}
