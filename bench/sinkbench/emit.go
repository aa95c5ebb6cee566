package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/tailer"
)

// variety is how many different messages each producer cycles through.
const variety = 13

// messagesOf returns a producer's messages, each of which holds its number and its place in the cycle.
func messagesOf(producer int) [][]byte {
	msgs := make([][]byte, variety)
	for i := range msgs {
		msgs[i] = make([]byte, messageSize)
		binary.LittleEndian.PutUint32(msgs[i], uint32(producer))
		msgs[i][messageSize-1] = byte(i)
	}
	return msgs
}

// verify checks that the queue holds each producer's messages, all of them and in order.
func verify(dir string, producers, each int) {
	t := must(tailer.Open(dir))
	defer t.Close()
	got := make([]int, producers)
	for m, err := range t.All() {
		check(err)
		if len(m.Data) == 0 {
			continue
		}
		p := binary.LittleEndian.Uint32(m.Data)
		if len(m.Data) != messageSize || m.Data[messageSize-1] != byte(got[p]%variety) {
			log.Fatalf("message %d is wrong or out of order", m.Index)
		}
		got[p]++
	}
	for p, n := range got {
		if n != each {
			log.Fatalf("producer %d has %d messages in the queue, not %d", p, n, each)
		}
	}
}

func emit() {
	counts := []int{1, 8, 256}
	if *producers > 0 {
		counts = []int{*producers}
	}
	fmt.Fprintln(out, "through to visible\tproducers\tbest ns\tmedian ns\tallocs\trate against the best channel\tand the best that copies")
	for _, n := range counts {
		all := ways()
		times, allocs := make([][]float64, len(all)), make([]float64, len(all))
		for range *rounds {
			for i, w := range all {
				ns, a := emitOnce(w, n)
				times[i], allocs[i] = append(times[i], ns), max(allocs[i], a)
			}
		}
		channel, copying := bestChannel(all, times, false), bestChannel(all, times, true)
		for i, w := range all {
			median := quantile(times[i], 0.5)
			fmt.Fprintf(out, "%s\t%d\t%.1f\t%.1f\t%.4f\t%.2fx\t%.2fx\n",
				w.name, n, quantile(times[i], 0), median, allocs[i], channel/median, copying/median)
		}
	}
}

// bestChannel returns the lowest median time among the channels.
func bestChannel(all []way, times [][]float64, mustCopy bool) float64 {
	best := math.Inf(1)
	for i, w := range all {
		if w.channel && (w.copies || !mustCopy) {
			best = min(best, quantile(times[i], 0.5))
		}
	}
	return best
}

// emitOnce returns the time and the allocations for each message.
func emitOnce(w way, producers int) (ns, allocs float64) {
	dir, remove := scratch()
	defer remove()
	each := *count / producers
	msgs := make([][][]byte, producers)
	for p := range msgs {
		msgs[p] = messagesOf(p)
	}
	q := w.open(dir)
	warm(*count * 4 * messageSize)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := together(producers, func(p int) {
		put, mine := q.put, msgs[p]
		for left := each; left > 0; left -= variety {
			for _, msg := range mine[:min(left, variety)] {
				put(msg)
			}
		}
	})
	q.visible()
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	q.close()
	verify(dir, producers, each)
	total := float64(each * producers)
	return float64(took) / total, float64(after.Mallocs-before.Mallocs) / total
}

func latency() {
	all := ways()
	samples := make([][]float64, len(all))
	for range *rounds {
		for i, w := range all {
			samples[i] = append(samples[i], latencyOnce(w)...)
		}
	}
	channel := bestChannel(all, samples, false)
	fmt.Fprintln(out, "to a tailer, otherwise idle\tp50 µs\tp99 µs\tp50 against the best channel")
	for i, w := range all {
		p50 := quantile(samples[i], 0.5)
		fmt.Fprintf(out, "%s\t%.2f\t%.2f\t%.2fx the time\n", w.name, p50/1000, quantile(samples[i], 0.99)/1000, p50/channel)
	}
}

// latencyOnce sends a message about every millisecond to a spinning tailer, and returns how many nanoseconds each took.
func latencyOnce(w way) []float64 {
	const n = 300
	dir, remove := scratch()
	defer remove()
	q := w.open(dir)
	t := must(tailer.Open(dir, tailer.BusySpin()))
	defer t.Close()

	var sent atomic.Int64
	origin, took := time.Now(), make(chan float64, 1)
	go func() {
		for range n {
			must(t.Next(context.Background()))
			took <- float64(time.Since(origin) - time.Duration(sent.Load()))
		}
	}()
	samples, msg := make([]float64, n), messagesOf(0)[0]
	for i := range samples {
		time.Sleep(time.Millisecond)
		sent.Store(int64(time.Since(origin)))
		q.put(msg)
		samples[i] = <-took
	}
	q.visible()
	q.close()
	return samples
}
