// Command stagebench measures packages stage and typed, beside plain tailers and appenders and beside Chronicle Queue.
//
// Each row runs its contenders in turn, several times over, and prints their medians. Every run has new queues and checks what was written.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
)

var (
	parent   = flag.String("dir", os.TempDir(), "where to make the queues")
	rounds   = flag.Int("rounds", 2, "how often each contender gets a turn")
	runsEach = flag.Int("runs", 3, "timed runs in each turn")
	count    = flag.Int("n", 5_000_000, "messages in a run of the rows rate and typed")
	rowNames = flag.String("rows", "rate,hop,typed", "the rows to measure")
	withJava = flag.Bool("java", true, "also measure Chronicle Queue, which needs a JDK and Maven")
)

// A row compares ways to do one job. The first is chronq's, and the others are shown as multiples of it.
type row struct {
	name       string
	figures    []string // what each run returns, in nanoseconds
	contenders []contender
}

type contender struct {
	name string
	run  func(dir string) (figures []float64, err error)
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	rate := row{"rate", []string{"an input, until its output is visible"}, []contender{{"stage.Run", stageRate}, {"tailer and appender", plainRate}}}
	hop := row{"hop", []string{"p50 from input to output", "p99"}, []contender{{"stage.Run", hopThrough(runStage)}, {"tailer and appender", hopThrough(runPlain)}}}
	types := row{"typed", []string{"write", "read", "both"}, []contender{{"typed", typedOrders}, {"AppendInPlace, by hand", inPlaceOrders}, {"Append, by hand", rawOrders}}}
	if *withJava {
		peer, startErr := startChronicle()
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, peer.stop()) }()
		rate.contenders = append(rate.contenders, peer.contender("Chronicle Queue", "stage"))
		types.contenders = append(types.contenders, peer.contender("Chronicle methods", "methods"))
	}
	for _, r := range []row{rate, hop, types} {
		if slices.Contains(strings.Split(*rowNames, ","), r.name) {
			if err := r.measure(); err != nil {
				return fmt.Errorf("row %s: %w", r.name, err)
			}
		}
	}
	return nil
}

func (r row) measure() error {
	runs := make([][][]float64, len(r.contenders))
	for range *rounds {
		for i, c := range r.contenders {
			// The first run warms up the JVM, and frees memory for the later ones: a virtual machine is slow to supply pages that it has not used lately.
			for run := range 1 + *runsEach {
				figures, err := c.runOnce()
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				} else if run > 0 {
					runs[i] = append(runs[i], figures)
				}
			}
		}
	}
	for f, figure := range r.figures {
		fmt.Printf("%s: %s\n", r.name, figure)
		for i, c := range r.contenders {
			fmt.Printf("  %-24s %9.1f ns  %6.2fx\n", c.name, median(runs[i], f), median(runs[i], f)/median(runs[0], f))
		}
	}
	return nil
}

func (c contender) runOnce() ([]float64, error) {
	dir, err := os.MkdirTemp(*parent, "stagebench-")
	if err != nil {
		return nil, err
	}
	figures, err := c.run(dir)
	return figures, errors.Join(err, os.RemoveAll(dir))
}

func median(runs [][]float64, figure int) float64 {
	var values []float64
	for _, figures := range runs {
		values = append(values, figures[figure])
	}
	slices.Sort(values)
	return values[len(values)/2]
}
