package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// benchCase gives one row of the table, less its name.
type benchCase struct {
	name string
	run  func() (string, error)
}

func (b *bench) cases() []benchCase {
	cases := []benchCase{
		{"append", b.appendCase},
		{"dump", func() (string, error) { return b.dumpCase(false) }},
		{"dump, both with a 1 MiB pipe", func() (string, error) { return b.dumpCase(true) }},
	}
	// Absent, rare and common in loghub's samples. The long one lets grep skip the most.
	for _, literal := range []string{"OutOfMemoryError", "Got exception while serving", "WARN", "error", "INFO"} {
		cases = append(cases, benchCase{"--include '" + literal + "'", func() (string, error) { return b.includeCase(literal) }})
	}
	return append(cases,
		benchCase{"--output jsonl", b.jsonCase},
		benchCase{"--parallel", b.parallelCase},
		benchCase{"info", func() (string, error) { return b.quickCase(b.dump(nil, "info")) }},
		benchCase{"-n 10", func() (string, error) { return b.quickCase(b.dump(hasLines(10), "-n", "10")) }},
		benchCase{"append with -f beside it", b.followCase},
	)
}

// dump returns qdump with these arguments and the queue.
func (b *bench) dump(check func(digest) error, args ...string) command {
	return command{args: append(append([]string{b.qdump}, args...), b.queue), check: check}
}

func equals(want digest) func(digest) error {
	return func(got digest) error {
		if got != want {
			return fmt.Errorf("wrong output: got %+v, want %+v", got, want)
		}
		return nil
	}
}

func hasLines(n int) func(digest) error {
	return func(got digest) error { return equals(digest{lines: n})(digest{lines: got.lines}) }
}

func row(ours timing, against, result, target string) string {
	return fmt.Sprintf("%v | %s | %s | %s | %.0f MB", ours, against, result, target, float64(ours.anonBytes)/1e6)
}

func (b *bench) compare(ours, theirs command, name, target string) (string, error) {
	peer, peerErr := theirs.measure(b.runs)
	t, err := ours.measure(b.runs)
	ratio := fmt.Sprintf("%.2fx (%.2fx) its time", t.best.Seconds()/peer.best.Seconds(), t.median.Seconds()/peer.median.Seconds())
	return row(t, fmt.Sprintf("%s: %v", name, peer), ratio, target), errors.Join(peerErr, err)
}

func (b *bench) appendCase() (string, error) {
	scratch := filepath.Join(b.work, "scratch")
	clean := func() error { return os.RemoveAll(scratch) }
	text, err := b.compare(
		command{args: []string{b.qdump, "append", scratch, b.input}, before: clean, check: func(digest) error {
			_, err := command{args: []string{b.qdump, scratch}, check: equals(b.sample.expect(b.sample.repeats, nil))}.checked()
			return err
		}},
		command{args: []string{"dd", "if=" + b.input, "of=" + scratch, "bs=1M", "conv=fdatasync", "status=none"}, before: clean},
		"dd", "at most 2x")
	return text, errors.Join(err, clean())
}

func (b *bench) dumpCase(widePipe bool) (string, error) {
	cat := command{args: []string{"cat", b.input}, check: hasLines(b.sample.lineCount()), widePipe: widePipe}
	return b.compare(b.dump(equals(b.sample.expect(b.sample.repeats, nil))), cat, "cat", "at most 1.5x")
}

func (b *bench) includeCase(literal string) (string, error) {
	want := b.sample.expect(b.sample.repeats, func(line []byte) bool { return bytes.Contains(line, []byte(literal)) })
	grep := command{args: []string{"grep", "-F", literal, b.input}, check: hasLines(want.lines), widePipe: true}
	return b.compare(b.dump(equals(want), "--include", literal), grep, "grep -F", "at most 1x")
}

func (b *bench) jsonCase() (string, error) {
	all := b.sample.expect(b.sample.repeats, nil)
	t, err := b.dump(hasLines(all.lines), "--output", "jsonl").measure(b.runs)
	megabytes := float64(all.bytes-all.lines) / 1e6
	return row(t, "", fmt.Sprintf("%.0f (%.0f) MB/s", megabytes/t.best.Seconds(), megabytes/t.median.Seconds()), "at least 500 MB/s"), err
}

// parallelCase reads a part of the queue, since the whole would take minutes a run.
func (b *bench) parallelCase() (string, error) {
	const share = 20
	re, err := regexp.Compile(b.pattern)
	if err != nil {
		return "", err
	}
	repeats := max(1, b.sample.repeats/share)
	check := equals(b.sample.expect(repeats, re.Match))
	args := []string{"--include", b.pattern, "--to", strconv.Itoa(repeats*len(b.sample.lines) - 1)}
	one, oneErr := b.dump(check, args...).measure(b.runs)
	t, err := b.dump(check, append(args, "--parallel")...).measure(b.runs)
	gain := fmt.Sprintf("%.2fx (%.2fx) the speed", one.best.Seconds()/t.best.Seconds(), one.median.Seconds()/t.median.Seconds())
	return row(t, fmt.Sprintf("without, on 1/%d of the queue: %v", share, one), gain, "at least 1.6x on two cores"), errors.Join(oneErr, err)
}

func (b *bench) quickCase(c command) (string, error) {
	t, err := c.measure(10 * b.runs)
	return row(t, "", "", "under 20 ms"), err
}

// followCase sends the input through many rolls, while another process prints it as it arrives.
func (b *bench) followCase() (string, error) {
	scratch := filepath.Join(b.work, "scratch")
	if err := os.RemoveAll(scratch); err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	want := b.sample.expect(b.sample.repeats, nil)
	follower := command{args: []string{b.qdump, scratch, "-f", "--wait", "--limit", strconv.Itoa(want.lines)}, check: equals(want)}
	var t timing
	followed := make(chan error, 1)
	go func() {
		var err error
		t, err = follower.checked()
		followed <- err
	}()
	if _, err := (command{args: []string{b.qdump, "append", scratch, b.input, "--segment-size", "8M"}}).checked(); err != nil {
		return "", err
	}
	err := <-followed
	segments, _ := filepath.Glob(filepath.Join(scratch, "*.cq"))
	return row(t, "", fmt.Sprintf("%d lines over %d segments, checksum equal", want.lines, len(segments)), "every line, in order"), err
}
