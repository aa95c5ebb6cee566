package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/queue"
)

// rsyslogQueues are the ways in which rsyslog can pass lines from imfile to omfile. The table shows the fastest.
var rsyslogQueues = []struct{ name, queue, async string }{
	{"direct", `queue.type="Direct"`, "off"},
	{"direct, async writes", `queue.type="Direct"`, "on"},
	{"queued", `queue.type="FixedArray" queue.size="100000" queue.dequeueBatchSize="4096" queue.workerThreads="1"`, "off"},
}

const rsyslogConfig = `global(workDirectory=%[1]q maxMessageSize="64k" parser.escapeControlCharactersOnReceive="off")
module(load="imfile" mode="inotify")
template(name="bare" type="string" string="%%rawmsg%%\n")
ruleset(name="copy" %[2]s) {
	action(type="omfile" file="%[1]s/out" template="bare" ioBufferSize="1m" flushOnTXEnd="off" flushInterval="1" asyncWriting=%[3]q)
}
input(type="imfile" file=%[4]q tag="t" ruleset="copy" maxSubmitAtOnce="4096" persistStateInterval="0")
`

// rsyslogBuffer is what rsyslog may still hold when the clock stops. It writes that only after a pause, or when it ends.
const rsyslogBuffer = 1 << 20

// followTable prints how fast qdump and rsyslog catch up with 1 and with 1,000 files, and what they cost when idle.
func (b *bench) followTable() error {
	const manyFiles, idleFor = 1000, 8 * time.Second
	each := newSample(b.logs, cmp.Or(b.size, 1e9), math.MaxInt).as(codec.AppendLine)
	f := b.newFixture(b.work, each)
	if err := f.write(f.input); err != nil {
		return err
	}
	dd, err := f.dd(f.input).measure(b.runs)
	if err != nil {
		return err
	}
	fmt.Printf("%d lines, %d bytes; best (median) of %d runs; dd: %v\n\n", f.lineCount(), f.fileBytes(), b.runs, dd)
	fmt.Println("| files | qdump | rsyslog | rate against rsyslog (at least 2x) | time against dd (at most 2x) | idle share of a core: qdump (under 1%), rsyslog |\n|---|---|---|---|---|---|")
	for _, files := range []int{1, manyFiles} {
		if !b.only.MatchString(fmt.Sprint(files)) {
			continue
		}
		glob, err := f.spread(files)
		if err != nil {
			return err
		}
		idle := time.Duration(0)
		if files == manyFiles {
			idle = idleFor
		}
		ours, ourIdle, err := f.measureAgent(f.qdumpAgent(glob), b.runs, idle)
		if err != nil {
			return fmt.Errorf("qdump: %w", err)
		}
		var rsyslog, rate, idleShares string
		if idle > 0 {
			idleShares = fmt.Sprintf("%.2f%%", 100*ourIdle)
		}
		if b.rsyslogd != "" {
			fastest, err := f.fastestRsyslog(glob)
			if err != nil {
				return fmt.Errorf("rsyslog: %w", err)
			}
			theirs, theirIdle, err := f.measureAgent(fastest, b.runs, idle/2)
			if err != nil {
				return fmt.Errorf("rsyslog: %w", err)
			}
			if rsyslog, rate = fmt.Sprintf("%v, %s", theirs, fastest.name), ratio(theirs, ours); idle > 0 {
				idleShares += fmt.Sprintf(", %.2f%%", 100*theirIdle)
			}
		}
		fmt.Printf("| %d | %v | %s | %s | %s | %s |\n", files, ours, rsyslog, rate, ratio(ours, dd), idleShares)
	}
	return f.clean()
}

// spread cuts the input into files of about one size, and returns their glob.
func (f *fixture) spread(files int) (glob string, err error) {
	dir := filepath.Join(f.dir, "logs")
	text, err := os.ReadFile(f.input)
	err = errors.Join(err, os.RemoveAll(dir), os.Mkdir(dir, 0o755))
	for left := files; left > 0 && err == nil; left-- {
		size := len(text)/left + bytes.IndexByte(text[len(text)/left-1:], '\n')
		err, text = os.WriteFile(filepath.Join(dir, fmt.Sprintf("app%d.log", left)), text[:size], 0o644), text[size:]
	}
	syscall.Sync()
	return filepath.Join(dir, "*.log"), err
}

// agent is a program that follows the files into scratch.
type agent struct {
	name     string
	args     []string
	prepare  func() error
	caughtUp func(pid int) bool
	sync     func() error // makes what it has stored durable; nil if it does that when it ends
	print    command      // prints what it has stored
}

func (f *fixture) qdumpAgent(glob string) agent {
	return agent{
		args: []string{f.qdump, "append", f.scratch, "--follow", glob}, prepare: f.clean, print: f.q(nil, f.scratch),
		caughtUp: func(pid int) bool {
			// A look at the queue takes a core's time from qdump, so that waits until it has read enough.
			var read int64
			text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
			if _, err := fmt.Sscanf(string(text), "rchar: %d", &read); err == nil && read < f.fileBytes() {
				return false
			}
			s, err := queue.Info(f.scratch)
			return err == nil && s.Next >= uint64(f.lineCount())
		},
	}
}

// fastestRsyslog runs each setup once.
func (f *fixture) fastestRsyslog(glob string) (fastest agent, err error) {
	config, out, best := filepath.Join(f.scratch, "config"), filepath.Join(f.scratch, "out"), time.Duration(math.MaxInt64)
	for _, q := range rsyslogQueues {
		a := agent{
			name: q.name, args: []string{f.rsyslogd, "-n", "-iNONE", "-f", config}, print: command{args: []string{"cat", out}},
			prepare: func() error {
				return errors.Join(f.clean(), os.Mkdir(f.scratch, 0o755), os.WriteFile(config, fmt.Appendf(nil, rsyslogConfig, f.scratch, q.queue, q.async, glob), 0o644))
			},
			caughtUp: func(int) bool {
				info, err := os.Stat(out)
				return err == nil && info.Size() >= f.fileBytes()-rsyslogBuffer
			},
			sync: func() error {
				file, err := os.Open(out)
				if err != nil {
					return err
				}
				return errors.Join(file.Sync(), file.Close())
			},
		}
		took, _, err := a.run(0)
		if err != nil {
			return a, err
		}
		if took < best {
			fastest, best = a, took
		}
	}
	return fastest, nil
}

// measureAgent checks the output of a first run, in which it also watches the idle program, and times the others.
func (f *fixture) measureAgent(a agent, runs int, idle time.Duration) (t timing, idleShare float64, err error) {
	if _, idleShare, err = a.run(idle); err != nil {
		return t, 0, err
	}
	a.print.check = f.hasLinesInAnyOrder
	if err := a.print.run(); err != nil {
		return t, 0, err
	}
	times := make([]time.Duration, runs)
	for i := range times {
		if times[i], _, err = a.run(0); err != nil {
			return t, 0, err
		}
	}
	slices.Sort(times)
	return timing{best: times[0], median: times[runs/2]}, idleShare, nil
}

// run returns the time from the start until all lines are durable. With idle, it then watches the program for so long, and the time means nothing.
func (a agent) run(idle time.Duration) (took time.Duration, idleShare float64, err error) {
	if err := a.prepare(); err != nil {
		return 0, 0, err
	}
	syscall.Sync()
	cmd := exec.Command(a.args[0], a.args[1:]...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	for !a.caughtUp(cmd.Process.Pid) && err == nil {
		if time.Sleep(2 * time.Millisecond); time.Since(start) > 10*time.Minute {
			err = errors.New("it did not catch up")
		}
	}
	if a.sync != nil {
		err, took = errors.Join(err, a.sync()), time.Since(start)
	}
	if idle > 0 {
		time.Sleep(2 * time.Second) // for its last sync
		before := processorTime(cmd.Process.Pid)
		time.Sleep(idle)
		idleShare = float64(processorTime(cmd.Process.Pid)-before) / float64(idle)
	}
	err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM))
	if waitErr := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
		err = errors.Join(err, waitErr)
	}
	return cmp.Or(took, time.Since(start)), idleShare, err
}

// processorTime adds up the time that the threads of a process have run.
func processorTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		var nanos int64
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &nanos)
		total += time.Duration(nanos)
	}
	return total
}

func (f *fixture) hasLinesInAnyOrder(output io.Reader) error {
	var got, want [2]uint64 // the count of the lines, and the sum of their checksums
	for _, line := range f.lines {
		want = [2]uint64{want[0] + uint64(f.repeats), want[1] + uint64(f.repeats)*uint64(crc32.ChecksumIEEE(line))}
	}
	lines := bufio.NewScanner(output)
	for lines.Buffer(make([]byte, 1<<20), 1<<20); lines.Scan(); {
		got = [2]uint64{got[0] + 1, got[1] + uint64(crc32.ChecksumIEEE(lines.Bytes()))}
	}
	return cmp.Or(lines.Err(), compare(got, want))
}
