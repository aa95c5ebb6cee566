package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// setPipeSize is Linux's F_SETPIPE_SZ.
const setPipeSize = 1031

// command is a program whose output goes into a pipe.
type command struct {
	args     []string
	call     func() error // in place of args: work in this process
	env      []string
	stdin    string    // a file to send it through a pipe
	widePipe bool      // give it the larger pipe that qdump asks for by itself
	endAfter int64     // close the pipe after so many bytes, for a program that would go on
	beside   []command // start before it, and count towards its time

	before func() error // runs untimed before each run
	check  check
	then   *command // shows what it has done, in the run that is checked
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
	first, err := c.once(true)
	var times []time.Duration
	for i := 0; i < runs && err == nil; i++ {
		var t timing
		t, err = c.once(false)
		times = append(times, t.best)
	}
	if err != nil {
		return timing{}, err
	}
	slices.Sort(times)
	return timing{times[0], times[len(times)/2], first.anonBytes}, nil
}

// run runs it once, and checks it.
func (c command) run() error {
	_, err := c.once(true)
	return err
}

// once watches memory only when it checks the output, so that neither slows a timed run.
func (c command) once(checked bool) (timing, error) {
	if c.before != nil {
		if err := c.before(); err != nil {
			return timing{}, err
		}
	}
	start := time.Now()
	others := make(chan error, len(c.beside))
	for _, other := range c.beside {
		go func() {
			_, err := other.execute(checked)
			others <- err
		}()
	}
	anonBytes, err := c.execute(checked)
	for i := 0; i < len(c.beside) && err == nil; i++ {
		err = <-others
	}
	elapsed := time.Since(start)
	if err == nil && checked && c.then != nil {
		err = c.then.run()
	}
	return timing{elapsed, elapsed, anonBytes}, err
}

func (c command) execute(checked bool) (anonBytes int64, err error) {
	if c.call != nil {
		return 0, c.call()
	}
	cmd := exec.Command(c.args[0], c.args[1:]...)
	if c.stdin != "" {
		f, err := os.Open(c.stdin)
		if err != nil {
			return 0, err
		}
		defer f.Close()
		cmd.Stdin = struct{ io.Reader }{f} // not a file, so package exec makes a pipe
	}
	r, w, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	r.Fd() // makes reads block, as cat's do
	if c.widePipe {
		_, _ = unix.FcntlInt(w.Fd(), setPipeSize, 1<<20)
	}
	var complaints bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.Env = w, &complaints, slices.Concat(os.Environ(), c.env, []string{"LC_ALL=C"})
	if err := errors.Join(cmd.Start(), w.Close()); err != nil {
		return 0, errors.Join(err, r.Close())
	}
	peak := make(chan int64, 1)
	if checked {
		go func() { peak <- watchMemory(cmd.Process.Pid) }()
	} else {
		peak <- 0
	}
	read := c.check
	if !checked || read == nil {
		read = func(r io.Reader) error { return drain(r, func([]byte) {}) }
	}
	readErr := errors.Join(read(io.LimitReader(r, cmp.Or(c.endAfter, 1<<62))), r.Close())
	waitErr := cmd.Wait()
	// grep exits 1 when no line matches, and tail ends by SIGPIPE.
	if code := cmd.ProcessState.ExitCode(); c.args[0] == "grep" && code == 1 || c.endAfter > 0 && code == -1 {
		waitErr = nil
	}
	if err := errors.Join(readErr, waitErr); err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", strings.Join(c.args, " "), err, &complaints)
	}
	return <-peak, nil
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
