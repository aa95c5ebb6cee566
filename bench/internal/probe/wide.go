package probe

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// sweep times calls on one kind of message: a column of a wide table.
type sweep struct {
	*probe
	table, column string
	x             float64
	n             int    // messages in a queue
	dir           string // removed after each run
}

// eachSweep calls f, Runs times for each kind of message.
func (p *probe) eachSweep(table string, f func(*sweep)) {
	var sweeps []sweep
	var sources []*load.Source
	for _, size := range []int{1, 13, 100, 4097} {
		sweeps = append(sweeps, sweep{column: report.SizeColumn(size), x: float64(size)})
		sources = append(sources, load.Fixed(size))
	}
	if p.Logs != "" {
		sweeps = append(sweeps, sweep{column: "logs", x: math.MaxInt32})
		sources = append(sources, must(load.Logs(p.Logs)))
	}
	for i, s := range sweeps {
		p.src = sources[i]
		mean, _ := p.src.Sizes()
		s.probe, s.table, s.dir = p, table, filepath.Join(p.Dir, "sweep")
		s.n = p.scaled(min(1_000_000, 64e6/(mean+16)), 100)
		for range p.Runs {
			check(os.Mkdir(s.dir, 0o700))
			f(&s)
			check(os.RemoveAll(s.dir))
		}
	}
}

func (p *probe) wide() {
	table := fmt.Sprintf("time a call, or a message where marked *, on %s with GOMAXPROCS=%d", sys.FileSystem(p.Dir), runtime.GOMAXPROCS(0))
	p.eachSweep(table, func(s *sweep) {
		singles, batches := s.appends()
		s.reads(singles, "")
		s.reads(batches, ", batches")
		s.tailerCalls(singles)
		s.live(1)
		s.live(16)
		s.queueCalls(singles)
		s.appenderCalls(singles)
	})
}

// wideCold drops the queue's own files from the page cache before each call.
func (p *probe) wideCold() {
	p.eachSweep("time a call, or a message where marked *, from a cold page cache on "+sys.FileSystem(p.Dir), func(s *sweep) {
		a := must(appender.Open(s.dir))
		s.appendTo(a, s.n)
		closeAll(a)
		middle := s.places(s.dir, 1, s.n/2, s.n/2, 1)
		cold := func(row string, per int, f func()) {
			check(sys.EvictDir(s.dir))
			s.time(row, per, f)
		}
		coldTailer := func(row string, per int, f func(*tailer.Tailer)) {
			cold(row, per, func() {
				t := must(tailer.Open(s.dir))
				f(t)
				closeAll(t)
			})
		}
		coldTailer("tailer.Open, one read", 1, func(t *tailer.Tailer) { s.next(t) })
		coldTailer("tailer.Open, TryNext *", s.n, func(t *tailer.Tailer) { s.readFrom(t, s.n) })
		coldTailer("tailer.Open, Backward *", s.n, s.backward)
		coldTailer("tailer.Open, MoveTo", 1, func(t *tailer.Tailer) { s.moveToIndexes(t, middle) })
		coldTailer("tailer.Open, MoveToTime", 1, func(t *tailer.Tailer) { s.moveToTimes(t, middle) })
		coldTailer("tailer.Open, MoveToEnd", 1, func(t *tailer.Tailer) { check(t.MoveToEnd()) })
		cold("queue.Info", 1, func() { s.info(s.dir) })
		cold("queue.Verify *", s.n, func() { s.verify(s.dir) })
		cold("appender.Open", 1, func() { a = must(appender.Open(s.dir)) })
		closeAll(a)
	})
}

func (s *sweep) record(row string, nanos float64) {
	s.figures.Add(report.Key{Table: s.table, Row: row, Column: s.column}, s.x, report.Nanos, nanos)
}

// time records the time of f, which does per calls or messages.
func (s *sweep) time(row string, per int, f func()) { s.record(row, timed(f)/float64(per)) }

// repeat records the mean time of f over n calls, at full scale.
func (s *sweep) repeat(row string, n int, f func()) {
	n = s.scaled(n, 1)
	s.time(row, n, func() {
		for range n {
			f()
		}
	})
}

// drain checks that messages yields the whole queue; it stops there, in case messages would wait.
func (s *sweep) drain(messages iter.Seq2[tailer.Message, error]) {
	want, n := s.src.From(0), 0
	for msg, err := range messages {
		check(err)
		if !want.Check(msg.Data) {
			check(load.ErrWrong)
		}
		if n++; n == s.n {
			break
		}
	}
	expect("the count of messages", n, s.n)
}

// inBulk reads the whole queue, and the rest of each batch at once.
func (s *sweep) inBulk(t *tailer.Tailer) {
	want := s.src.From(0)
	for t.NextIndex() < uint64(s.n) {
		check(contender.Tries{Tailer: t}.Read(want, 1))
		packed, count := t.RestOfBatch()
		for range count {
			end := 4 + binary.LittleEndian.Uint32(packed)
			if !want.Check(packed[4:end]) {
				check(load.ErrWrong)
			}
			packed = packed[end:]
		}
	}
}

func (s *sweep) backward(t *tailer.Tailer) {
	check(t.MoveToEnd())
	want, next := s.src.From(uint64(s.n)), uint64(s.n)
	for msg, err := range t.Backward() {
		check(err)
		if next--; msg.Index != next || !want.CheckPrevious(msg.Data) {
			check(load.ErrWrong)
		}
	}
	expect("the index at which Backward ends", next, 0)
}

func (s *sweep) info(dir string) {
	expect("Info's next index", must(queue.Info(dir)).Next, uint64(s.n))
}

func (s *sweep) verify(dir string) {
	r := must(queue.Verify(context.Background(), dir, nil))
	expect("Verify's count of messages", r.Messages, uint64(s.n))
	expect("Verify's count of damage", len(r.Damage), 0)
}
