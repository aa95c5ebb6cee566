package probe

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// The tables of the scale probes.
const (
	CrashTable    = "opening a 10 GB queue after a kill, 16 MB unsynced"
	SegmentsTable = "a queue of few (500) and of many (50,000) segments"
)

const frame = 16 + usual // what one Append takes in a segment

// victimCounts returns how many messages a victim syncs, so that its segment is
// well filled, and how many it leaves unsynced.
func (p *probe) victimCounts() (synced, unsynced int) {
	return p.scaled(200e6/frame, 100), 16e6 / frame
}

func (p *probe) crash() {
	a := must(appender.Open(p.Dir))
	p.appendTo(a, p.scaled(10e9/frame, 100))
	next := a.NextIndex()
	closeAll(a)

	synced, unsynced := p.victimCounts()
	for range p.Runs {
		err := must(p.Child("crash-victim")).Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.Exited() {
			check(errors.Join(errors.New("the appender was not killed"), err))
		}
		expect("the durable mark", must(queue.Info(p.Dir)).Durable, next+uint64(synced))
		next += uint64(synced + unsynced)

		p.add(CrashTable, "appender.Open", "time", report.Nanos, timed(func() { a = must(appender.Open(p.Dir)) }))
		expect("the next index after recovery", a.NextIndex(), next)
		t := must(tailer.Open(p.Dir))
		check(t.MoveTo(next - uint64(unsynced)))
		p.readFrom(t, unsynced)
		closeAll(t, a)
	}
}

func (p *probe) crashVictim() {
	synced, unsynced := p.victimCounts()
	a := must(appender.Open(p.Dir, appender.WithSyncOnRequest()))
	p.appendTo(a, synced)
	check(a.Sync())
	p.appendTo(a, unsynced)
	check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

// With these sizes each message takes a segment.
var smallSegments = appender.WithSegmentSize(4 << 10)

const segmentMessage = 1000

func (p *probe) segments() {
	p.src = load.Fixed(segmentMessage)
	counts := map[string]int{"few": p.scaled(500, 5), "many": p.scaled(50_000, 10)}
	for _, column := range []string{"few", "many"} {
		dir, count := filepath.Join(p.Dir, strconv.Itoa(counts[column])), counts[column]
		a := must(appender.Open(dir, smallSegments))
		p.appendTo(a, count)
		closeAll(a)
		if got := must(queue.Info(dir)).Segments; got < count {
			check(fmt.Errorf("the queue has %d segments, not %d", got, count))
		}
		for run := range p.Runs {
			p.openAndMove(dir, column, count, run)
		}
		p.resources(dir, column)
	}

	median := func(row, column string) float64 {
		return p.figures.Find(report.Key{Table: SegmentsTable, Row: row, Column: column}).Median
	}
	for _, row := range []string{"following a roll", "polling at the end"} {
		p.add(SegmentsTable, row, "many / few", report.Count, median(row, "many")/median(row, "few"))
	}
	p.add(SegmentsTable, "heap", "growth", report.Bytes, median("heap", "many")-median("heap", "few"))
	for _, row := range []string{"descriptors", "mappings"} {
		p.add(SegmentsTable, row, "growth", report.Count, median(row, "many")-median(row, "few"))
	}
}

func (p *probe) openAndMove(dir, column string, count, run int) {
	add := func(row string, nanos float64) { p.add(SegmentsTable, row, column, report.Nanos, nanos) }
	var (
		a *appender.Appender
		t *tailer.Tailer
	)
	add("appender.Open", timed(func() { a = must(appender.Open(dir, smallSegments)) }))
	add("tailer.Open", timed(func() { t = must(tailer.Open(dir)); p.next(t) }))
	// One move of each kind, so that no mean hides the cost of the first.
	places := p.places(dir, uint64(run), 0, count, 2)
	add("MoveTo", p.moveToIndexes(t, places[:1]))
	add("MoveToTime", p.moveToTimes(t, places[1:]))
	add("queue.Info", timed(func() { must(queue.Info(dir)) }))
	add("MoveToEnd", timed(func() { check(t.MoveToEnd()) }))

	follows := make([]float64, p.scaled(25, 3))
	for i := range follows {
		p.appendTo(a, 1)
		check(a.Sync()) // leaves the tailer the machine to itself
		follows[i] = timed(func() { p.next(t) })
	}
	slices.Sort(follows)
	add("following a roll", follows[len(follows)/2])
	polls := p.scaled(200_000, 100)
	add("polling at the end", timed(func() { pollEmpty(t, polls) })/float64(polls))
	closeAll(t, a)
}

func pollEmpty(t *tailer.Tailer, n int) {
	for range n {
		_, ok, err := t.TryNext()
		check(err)
		expect("a message past the end", ok, false)
	}
}

// resources records what an appender, and a tailer that has read everything, hold.
func (p *probe) resources(dir, column string) {
	before := liveHeap()
	a := must(appender.Open(dir, smallSegments))
	t := must(tailer.Open(dir))
	n := int(a.NextIndex())
	read := timed(func() { p.readFrom(t, n) })
	heap := liveHeap() - before
	descriptors, mappings, err := sys.Handles(dir)
	check(err)
	closeAll(t, a)
	p.add(SegmentsTable, "reading a segment", column, report.Nanos, read/float64(n))
	p.add(SegmentsTable, "heap", column, report.Bytes, heap)
	p.add(SegmentsTable, "descriptors", column, report.Count, float64(descriptors))
	p.add(SegmentsTable, "mappings", column, report.Count, float64(mappings))
}
