// Command sinkbench measures sink.Sink against the usual ways for many goroutines
// to write to one queue, and the memory of Sink and Forwarder under a backlog.
//
//	go run ./sinkbench [flags] [emit] [latency] [durable] [memory] [backlog]
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

const messageSize = 64

var (
	parent    = flag.String("dir", os.TempDir(), "where to put the queues")
	rounds    = flag.Int("rounds", 5, "how often to run each contender")
	count     = flag.Int("n", 2_000_000, "messages in each run of emit")
	producers = flag.Int("producers", 0, "run emit with this many producers only, rather than 1, 8 and 256")
	only      = flag.String("only", "", "run only the contenders whose names match this pattern")
	backlogGB = flag.Float64("gb", 10, "size of the backlog, in GB")
	profile   = flag.String("cpuprofile", "", "write a CPU profile to this file")

	out = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	parts := map[string]func(){"emit": emit, "latency": latency, "durable": durable, "memory": memory, "backlog": backlog}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"emit", "latency", "durable", "memory"}
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	for _, name := range names {
		part, ok := parts[name]
		if !ok {
			log.Fatalf("no part %q: choose from emit, latency, durable, memory and backlog", name)
		}
		part()
		fmt.Fprintln(out)
		check(out.Flush())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// scratch returns a new directory, and a function that removes it.
func scratch() (string, func()) {
	dir := must(os.MkdirTemp(*parent, "sinkbench"))
	return dir, func() { check(os.RemoveAll(dir)) }
}

// together starts n goroutines at once, and returns the time of the start when all have ended.
func together(n int, work func(producer int)) time.Time {
	var wg sync.WaitGroup
	begin := make(chan struct{})
	for p := range n {
		wg.Go(func() {
			<-begin
			work(p)
		})
	}
	start := time.Now()
	close(begin)
	wg.Wait()
	return start
}

func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[int(q*float64(len(sorted)-1)+0.5)]
}
