package probe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// appends times each way to append, and returns a queue of single messages and one of batches.
func (s *sweep) appends() (singles, batches string) {
	mean, largest := s.src.Sizes()
	bare, _ := contender.Find("bare")
	w := must(bare.Writer(contender.Queue{Dir: s.dir, Size: 2*mean + 8, Count: s.n + largest/8}))
	s.time("the bare loop *", s.n, func() { check(w.Write(s.src.From(0), s.n)) })
	closeAll(w)

	write := func(row string, n int, f func(a *appender.Appender)) (dir string) {
		dir = must(os.MkdirTemp(s.dir, ""))
		a := must(appender.Open(dir))
		s.time(row, n, func() { f(a) })
		t := must(tailer.Open(dir))
		s.readFrom(t, n)
		closeAll(t, a)
		return dir
	}
	singles = write("Append", s.n, func(a *appender.Appender) { s.appendTo(a, s.n) })
	batches = write("AppendBatch *", s.n, func(a *appender.Appender) { s.batchTo(a, s.n) })
	write("AppendAll, 100 at a time *", s.n/100*100, func(a *appender.Appender) {
		src, msgs := s.src.From(0), make([][]byte, 100)
		for range s.n / 100 {
			for i := range msgs {
				msgs[i] = src.Next()
			}
			must(a.AppendAll(msgs))
		}
	})
	write("AppendInPlace", s.n, func(a *appender.Appender) {
		src := s.src.From(0)
		encode := func(window []byte) (int, error) { return copy(window, src.Next()), nil }
		for range s.n {
			must(a.AppendInPlace(largest, encode))
		}
	})
	syncs := s.scaled(100, 2)
	write("Append then Sync", syncs, func(a *appender.Appender) {
		check(contender.Syncs{Appender: a}.Write(s.src.From(0), syncs))
	})
	return singles, batches
}

func (s *sweep) reads(dir, suffix string) {
	fresh := func(row string, f func(*tailer.Tailer)) {
		t := must(tailer.Open(dir))
		s.time(row, s.n, func() { f(t) })
		closeAll(t)
	}
	fresh("TryNext"+suffix, func(t *tailer.Tailer) { s.readFrom(t, s.n) })
	fresh("Next"+suffix, func(t *tailer.Tailer) { check(contender.Waits{Tailer: t}.Read(s.src.From(0), s.n)) })
	fresh("TryNext, RestOfBatch"+suffix+" *", s.inBulk)
	fresh("All"+suffix+" *", func(t *tailer.Tailer) { s.drain(t.All()) })
	fresh("Follow"+suffix+" *", func(t *tailer.Tailer) { s.drain(t.Follow(context.Background())) })
	fresh("Backward"+suffix+" *", s.backward)

	places := s.places(dir, 1, 0, s.n, s.scaled(200, 2))
	t := must(tailer.Open(dir))
	s.record("MoveTo, one read"+suffix, s.moveToIndexes(t, places))
	s.record("MoveToTime, one read"+suffix, s.moveToTimes(t, places))
	closeAll(t)
}

func (s *sweep) tailerCalls(dir string) {
	s.repeat("tailer.Open, Close", 100, func() { closeAll(must(tailer.Open(dir))) })
	var t *tailer.Tailer
	s.time("tailer.Open, a new name", 1, func() { t = must(tailer.Open(dir, tailer.Named("wide"))) })

	check(t.MoveTo(uint64(s.n / 2)))
	msg := s.next(t)
	position := msg.Position()
	s.repeat("Message.Time", 100_000, func() { runtime.KeepAlive(msg.Time().IsZero()) })
	s.repeat("Message.Position, NextIndex, Source", 100_000, func() {
		expect("the next index", t.NextIndex(), msg.Position().Index+1)
		runtime.KeepAlive(t.Source().Salt == 0)
	})
	s.repeat("CommitThrough", 1000, func() { check(t.CommitThrough(position)) })
	s.repeat("TryNext, Commit", min(1000, s.n/4), func() { s.next(t); check(t.Commit()) })
	s.repeat("MoveAfter, one read", 200, func() {
		check(t.MoveAfter(position))
		expect("the index after MoveAfter", s.next(t).Index, position.Index+1)
	})
	s.repeat("MoveToStart, one read", 200, func() {
		check(t.MoveToStart())
		expect("the first index", s.next(t).Index, 0)
	})
	s.repeat("MoveToEnd", 200, func() { check(t.MoveToEnd()) })
	s.repeat("TryNext at the end", 100_000, func() { pollEmpty(t, 1) })
	s.time("tailer.Close, named", 1, func() { closeAll(t) })
}

// live times a queue from its first append until all its tailers have read everything.
func (s *sweep) live(tailers int) {
	dir := must(os.MkdirTemp(s.dir, ""))
	a := must(appender.Open(dir))
	done := make(chan error)
	for range tailers {
		t := must(tailer.Open(dir))
		go func() { done <- errors.Join(contender.Waits{Tailer: t}.Read(s.src.From(0), s.n), t.Close()) }()
	}
	s.time(fmt.Sprintf("until all have read it, tailers: %d *", tailers), s.n, func() {
		s.time(fmt.Sprintf("Append, tailers: %d", tailers), s.n, func() { s.appendTo(a, s.n) })
		for range tailers {
			check(<-done)
		}
	})
	closeAll(a)
}

func (s *sweep) queueCalls(dir string) {
	s.repeat("queue.Info", 20, func() { s.info(dir) })
	s.time("queue.Verify *", s.n, func() { s.verify(dir) })
	repaired := filepath.Join(s.dir, "repaired")
	s.time("queue.Repair *", s.n, func() { must(queue.Repair(context.Background(), dir, repaired, nil)) })
	s.verify(repaired)
	s.time("queue.Frames *", s.n, func() {
		var messages uint64
		for f, err := range queue.Frames(dir) {
			check(err)
			messages += f.Count
		}
		expect("Frames' count of messages", messages, uint64(s.n))
	})
	s.time("queue.SetTailer", 1, func() { check(queue.SetTailer(dir, "wide", uint64(s.n/2))) })
	s.time("queue.RewindTailer", 1, func() { check(queue.RewindTailer(dir, "wide")) })
	s.time("queue.RemoveTailer", 1, func() { check(queue.RemoveTailer(dir, "wide")) })
}

// appenderCalls ends by trimming away the messages that the queue in dir has.
func (s *sweep) appenderCalls(dir string) {
	var a *appender.Appender
	s.time("appender.Open, a new queue", 1, func() { a = must(appender.Open(filepath.Join(s.dir, "new"))) })
	closeAll(a)
	s.time("appender.OpenWait", 1, func() { a = must(appender.OpenWait(context.Background(), dir)) })
	closeAll(a)
	s.time("appender.Open", 1, func() { a = must(appender.Open(dir)) })
	s.repeat("NextIndex, Epoch, ID, Recovered", 100_000, func() {
		expect("the next index", a.NextIndex(), uint64(s.n))
		_, _, _ = a.Epoch(), a.ID(), a.Recovered()
	})
	s.repeat("Sync, nothing new", 100, func() { check(a.Sync()) })
	check(a.Roll()) // Open may have gone on in the last segment
	s.appendTo(a, 1)
	s.time("appender.Close, one message", 1, func() { closeAll(a) })

	keep := roll.Retention{MaxBytes: 1}
	s.time("queue.PlanTrim", 1, func() { must(queue.PlanTrim(dir, keep)) })
	s.time("queue.Trim", 1, func() { must(queue.Trim(dir, keep)) })
	expect("the first index after Trim", must(queue.Info(dir)).First, uint64(s.n))
}
