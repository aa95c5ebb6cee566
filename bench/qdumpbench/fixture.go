package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// fixture is a sample as a file and as a queue, with the commands that both tables run on them.
type fixture struct {
	*bench
	sample
	dir, input, queue string
	scratch           string // for whatever a command writes
}

func (b *bench) newFixture(dir string, s sample) *fixture {
	return &fixture{b, s, dir, filepath.Join(dir, "input.log"), filepath.Join(dir, "queue"), filepath.Join(dir, "scratch")}
}

// race is a qdump command and, if there is a fair one, its baseline.
type race struct {
	ours, baseline command
	messages       int // that it works on; 0 if its time should not depend on them

	setUp, tearDown func() error // around all its runs; both or neither
}

// whole returns a race over all the messages.
func (f *fixture) whole(ours, baseline command) race {
	return race{ours: ours, baseline: baseline, messages: f.lineCount()}
}

func (f *fixture) clean() error { return os.RemoveAll(f.scratch) }

func (f *fixture) q(check check, args ...string) command {
	return command{args: append([]string{f.qdump}, args...), check: check}
}

// read returns qdump with these arguments and the queue.
func (f *fixture) read(check check, args ...string) command {
	return f.q(check, slices.Concat(args, []string{f.queue})...)
}

// tool returns a program with these arguments and the input.
func (f *fixture) tool(check check, args ...string) command {
	return command{args: slices.Concat(args, []string{f.input}), check: check, widePipe: true}
}

// fill returns a qdump that must leave the messages of s in a new queue at scratch.
func (f *fixture) fill(s sample, args ...string) command {
	c, dump := f.q(nil, args...), f.q(equals(s.printed()), f.scratch)
	c.before, c.then = f.clean, &dump
	return c
}

// dd returns a durable copy of a file to scratch.
func (f *fixture) dd(file string) command {
	return command{args: []string{"dd", "if=" + file, "of=" + f.scratch, "bs=1M", "conv=notrunc,fdatasync", "status=none"}, before: f.clean}
}

func (f *fixture) append(file string, flags ...string) race {
	return f.whole(f.fill(f.sample, append([]string{"append", f.scratch, file}, flags...)...), f.dd(file))
}

func (f *fixture) dump(format func(dst, line []byte) []byte, flags ...string) race {
	return f.whole(f.read(equals(f.as(format).digest()), flags...), f.tool(hasLines(f.lineCount()), "cat"))
}

func (f *fixture) search(keep func([]byte) bool, flags []string, grepFlags ...string) race {
	kept := f.where(keep)
	return f.whole(f.read(equals(kept.printed()), flags...), f.tool(hasLines(kept.lineCount()), append([]string{"grep"}, grepFlags...)...))
}

func (f *fixture) include(literal string) race {
	return f.search(func(line []byte) bool { return bytes.Contains(line, []byte(literal)) }, []string{"--include", literal}, "-F", literal)
}

// costly searches a part of the queue, since the whole would take too long, with workers and without.
func (f *fixture) costly(parts int) race {
	part := f.part(parts)
	check := equals(part.where(f.pattern.Match).printed())
	args := []string{"--include", f.pattern.String(), "--to", strconv.Itoa(part.lineCount() - 1)}
	return race{ours: f.read(check, append(args, "--parallel")...), baseline: f.read(check, args...), messages: part.lineCount()}
}

// followed has n processes print the queue at scratch while writer fills it.
func (f *fixture) followed(s sample, writer command, n int) command {
	want := s.printed()
	follower := f.q(equals(want), f.scratch, "-f", "--wait")
	follower.endAfter = int64(want.bytes)
	writer.beside, writer.then = slices.Repeat([]command{follower}, n), nil
	return writer
}

func (f *fixture) info() race {
	return race{ours: f.read(matches(`indexes 0 to %d\)`, f.lineCount()-1), "info")}
}

func (r race) measure(runs int) (ours, baseline timing, err error) {
	if r.messages == 0 {
		runs *= 3
	}
	if r.setUp != nil {
		defer func() { err = errors.Join(err, r.tearDown()) }()
		if err := r.setUp(); err != nil {
			return ours, baseline, err
		}
	}
	if r.baseline.args != nil {
		if baseline, err = r.baseline.measure(runs); err != nil {
			return ours, baseline, err
		}
	}
	ours, err = r.ours.measure(runs)
	return ours, baseline, err
}

func (f *fixture) json() command {
	return f.read(behind(textField, f.as(appendJSONText).digest()), "-o", "jsonl")
}
