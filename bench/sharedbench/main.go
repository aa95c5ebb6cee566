// Command sharedbench measures two processes that write to one queue, through sink.WithShared and through Chronicle Queue.
//
// Each contender has two writing processes and a reading one, which take commands on standard input and answer each with a line:
//
//	burst N   write N messages as fast as possible, until all are visible
//	paced N   write N messages a millisecond apart, each with the time
//	read N    read N messages, spinning, and check each writer's order; answer the median and 99th percentile delay of each writer
//
// A message has 64 bytes: the monotonic time in nanoseconds, its number, and its writer's number, as 8 bytes each, and then zeros.
package main

import (
	"bufio"
	"context"
	"embed"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/bench/internal/java"
)

//go:embed java
var sources embed.FS

var (
	parent = flag.String("dir", os.TempDir(), "where to put the queues")
	rounds = flag.Int("rounds", 5, "how often to run each contender, after one round to warm up")
	count  = flag.Int("n", 2_000_000, "messages from each writer in each round")
	peer   = flag.Bool("peer", true, "also run Chronicle Queue, which needs Java and Maven")
)

const pacedCount = 500

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() == 2 {
		serve(flag.Arg(0), flag.Arg(1))
		return
	}
	dir := must(os.MkdirTemp(*parent, "sharedbench"))
	defer os.RemoveAll(dir)
	all := []*contender{start("chronq", filepath.Join(dir, "chronq"), []string{must(os.Executable())})}
	if *peer {
		p := must(java.Compile(context.Background(), java.ChronicleQueue, must(fs.Sub(sources, "java")), "TwoWriters"))
		all = append(all, start(p.Version, filepath.Join(dir, "chronicle"), p.Args))
	}
	for round := range 1 + *rounds {
		for _, c := range all {
			c.runRound(round > 0)
		}
	}

	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "two writing processes\tM msg/s in all\tchronq against it\tfirst writer to a tailer: p50 µs\tp99\tsecond writer: p50\tp99")
	for _, c := range all {
		fmt.Fprintf(out, "%s\t%.1f\t%.2fx", c.name, median(c.rates)/1e6, median(all[0].rates)/median(c.rates))
		for _, delays := range c.delays {
			fmt.Fprintf(out, "\t%.1f", median(delays)/1e3)
		}
		fmt.Fprintln(out)
		if c == all[0] {
			defer fmt.Printf("\nfrom the kill of chronq's holder, just after a burst, to the other writer's next message: %v\n", c.takeover().Round(time.Millisecond))
		}
		for _, p := range append(c.writers, c.reader) {
			check(p.in.Close())
			check(p.Wait())
		}
	}
	check(out.Flush())
}

type contender struct {
	name    string
	writers []*process // with chronq, the first has the appender
	reader  *process
	rates   []float64
	delays  [4][]float64 // in the order of the answer to read
}

func start(name, dir string, command []string) *contender {
	role := func(role string) *process { return startProcess(slices.Concat(command, []string{dir, role})) }
	return &contender{name: name, writers: []*process{role("0"), role("1")}, reader: role("read")}
}

func (c *contender) runRound(counts bool) {
	write := func(command string, n int) {
		for _, w := range c.writers {
			w.send(command, n)
		}
		for _, w := range c.writers {
			w.answer()
		}
	}
	unix.Sync() // so that nobody pays for the pages that the other left dirty
	begin := time.Now()
	write("burst", *count)
	rate := float64(2**count) / time.Since(begin).Seconds()
	c.reader.send("read", 2**count)
	c.reader.answer()

	unix.Sync()
	c.reader.send("read", 2*pacedCount)
	write("paced", pacedCount)
	if delays := c.reader.answer(); counts {
		c.rates = append(c.rates, rate)
		for i, field := range delays {
			c.delays[i] = append(c.delays[i], must(strconv.ParseFloat(field, 64)))
		}
	}
}

// takeover kills the first writer, and returns how long the second then needs for a message.
func (c *contender) takeover() time.Duration {
	holder, other := c.writers[0], c.writers[1]
	holder.send("burst", *count)
	holder.answer()
	begin := time.Now()
	check(holder.Process.Kill())
	_ = holder.Wait() // it reports the kill
	other.send("burst", 1)
	other.answer()
	c.writers = c.writers[1:]
	return time.Since(begin)
}

type process struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// startProcess returns once the process has opened the queue.
func startProcess(args []string) *process {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	p := &process{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	p.answer()
	return p
}

func (p *process) send(command string, n int) { must(fmt.Fprintln(p.in, command, n)) }
func (p *process) answer() []string           { return strings.Fields(must(p.out.ReadString('\n'))) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
