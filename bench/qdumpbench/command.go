package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// command is a program whose output goes into a pipe, which is read as cat would read it.
type command struct {
	args     []string
	before   func() error       // runs untimed before each run
	check    func(digest) error // of the output
	widePipe bool               // give it the larger pipe that qdump asks for by itself
}

type timing struct {
	best, median time.Duration
	anonBytes    int64 // the most resident memory that was not a file's
}

func (t timing) String() string {
	if t.median < 100*time.Millisecond {
		return fmt.Sprintf("%.1f (%.1f) ms", t.best.Seconds()*1e3, t.median.Seconds()*1e3)
	}
	return fmt.Sprintf("%.2f (%.2f) s", t.best.Seconds(), t.median.Seconds())
}

// measure runs it once to check its output and to warm the caches, and then several times in a row.
func (c command) measure(runs int) (timing, error) {
	first, err := c.checked()
	var times []time.Duration
	for i := 0; i < runs && err == nil; i++ {
		var t timing
		t, err = c.once(nil)
		times = append(times, t.best)
	}
	if err != nil {
		return timing{}, err
	}
	slices.Sort(times)
	return timing{times[0], times[len(times)/2], first.anonBytes}, nil
}

func (c command) checked() (timing, error) {
	var output digest
	t, err := c.once(&output)
	if err == nil && c.check != nil {
		err = c.check(output)
	}
	return t, err
}

// once watches memory only when it digests the output, so that neither slows a timed run.
func (c command) once(output *digest) (t timing, err error) {
	if c.before != nil {
		if err := c.before(); err != nil {
			return t, err
		}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return t, err
	}
	defer r.Close()
	r.Fd() // makes reads block, as cat's do
	if c.widePipe {
		err = widen(w)
	}
	cmd := exec.Command(c.args[0], c.args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = w, os.Stderr, append(os.Environ(), "LC_ALL=C")
	start := time.Now()
	if err := errors.Join(err, cmd.Start(), w.Close()); err != nil {
		return t, err
	}
	peak := make(chan int64, 1)
	if output != nil {
		go func() { peak <- watchMemory(cmd.Process.Pid) }()
	} else {
		peak <- 0
	}
	readErr, waitErr := drain(r, output), cmd.Wait()
	elapsed := time.Since(start)
	t = timing{elapsed, elapsed, <-peak}
	if c.args[0] == "grep" && cmd.ProcessState.ExitCode() == 1 { // no line matched
		waitErr = nil
	}
	if err := errors.Join(readErr, waitErr); err != nil {
		return t, fmt.Errorf("%s: %w", strings.Join(c.args, " "), err)
	}
	return t, nil
}

func drain(r io.Reader, output *digest) error {
	for buf := make([]byte, 128<<10); ; {
		n, err := r.Read(buf)
		if output != nil {
			output.add(buf[:n])
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// watchMemory samples a process until it ends. Anonymous memory bounds the heap from above.
func watchMemory(pid int) (peak int64) {
	for ; ; time.Sleep(time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, field, alive := bytes.Cut(status, []byte("RssAnon:"))
		var kib int64
		if _, err := fmt.Sscan(string(field), &kib); !alive || err != nil {
			return peak
		}
		peak = max(peak, kib<<10)
	}
}
