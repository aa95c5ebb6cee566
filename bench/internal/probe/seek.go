package probe

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/tailer"
)

// SeekTable holds the mean time of a move to a random place and the read of the message there.
const SeekTable = "a random move and one read among 100 million messages, warm, mean"

// place is a message and its time.
type place struct {
	index uint64
	time  time.Time
}

// seek fills half of one queue with single messages and half with batches, which are found differently.
func (p *probe) seek() {
	half := p.scaled(50_000_000, 1000)
	a := must(appender.Open(p.Dir))
	p.appendTo(a, half)
	p.batchTo(a, half)
	closeAll(a)

	t := must(tailer.Open(p.Dir))
	for run := range p.Runs {
		for i, row := range []string{"single messages", "batches"} {
			// Another tailer finds the places, so that this one comes to each for the first time.
			places := p.places(p.Dir, uint64(run), i*half, half, p.scaled(2000, 20))
			p.add(SeekTable, row, "MoveTo", report.Nanos, p.moveToIndexes(t, places))
			places = p.places(p.Dir, uint64(p.Runs+run), i*half, half, len(places))
			p.add(SeekTable, row, "MoveToTime", report.Nanos, p.moveToTimes(t, places))
		}
	}
	closeAll(t)
}

// places returns count random places among the n messages from first.
func (p *probe) places(dir string, seed uint64, first, n, count int) (places []place) {
	random := rand.New(rand.NewPCG(seed, 0))
	t := must(tailer.Open(dir))
	for range count {
		index := uint64(first + random.IntN(n))
		check(t.MoveTo(index))
		places = append(places, place{index, p.next(t).Time()})
	}
	closeAll(t)
	return places
}

// moveToIndexes returns the mean time to move to a place and read there.
func (p *probe) moveToIndexes(t *tailer.Tailer, places []place) float64 {
	return timed(func() {
		for _, to := range places {
			check(t.MoveTo(to.index))
			expect("the index after MoveTo", p.next(t).Index, to.index)
		}
	}) / float64(len(places))
}

// moveToTimes is moveToIndexes by time. Many messages share a time, and the first of them must come.
func (p *probe) moveToTimes(t *tailer.Tailer, places []place) float64 {
	return timed(func() {
		for _, to := range places {
			check(t.MoveToTime(to.time))
			if msg := p.next(t); msg.Index > to.index || !msg.Time().Equal(to.time) {
				check(fmt.Errorf("a move to %v, the time of message %d, came to message %d of %v", to.time, to.index, msg.Index, msg.Time()))
			}
		}
	}) / float64(len(places))
}
