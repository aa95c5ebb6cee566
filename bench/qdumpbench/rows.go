package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// wideRow is a command of the wide table.
type wideRow struct {
	name, baseline string
	ignoresQueue   bool // so it would only repeat itself in a column of single appends
	race           func(*column) race
}

var wideRows = []wideRow{
	{"append", "dd", true, func(c *column) race { return c.append(c.input) }},
	{"append from a pipe", "dd", true, (*column).appendPipe},
	{"append -z", "dd", true, func(c *column) race { return c.appendAs(appendNUL, "-z") }},
	{"append --input len32", "dd", true, func(c *column) race { return c.appendAs(packed.Append, "--input", "len32") }},
	{"append --input jsonl", "dd", true, func(c *column) race { return c.appendAs(appendJSON, "--input", "jsonl") }},
	{"append --multiline indent", "dd", true, func(c *column) race { return c.append(c.input, "--multiline", "indent") }},
	{"append --multiline timestamp", "dd", true, func(c *column) race { return c.append(c.input, "--multiline", "timestamp") }},
	{"append --multiline regex", "dd", true, func(c *column) race { return c.append(c.input, "--multiline", `regex:^\[?\d+`) }},
	{"dump", "cat", false, func(c *column) race { return c.dump(codec.AppendLine) }},
	{"dump -z", "cat", false, func(c *column) race { return c.dump(appendNUL, "-z") }},
	{"dump -o raw", "cat", false, func(c *column) race { return c.dump(appendRaw, "-o", "raw") }},
	{"dump -o len32", "cat", false, func(c *column) race { return c.dump(packed.Append, "-o", "len32") }},
	{"dump -o hex", "basenc", false, func(c *column) race {
		return c.whole(c.dump(appendHex, "-o", "hex").ours, c.tool(nil, "basenc", "--base16", "-w0"))
	}},
	{"dump -o jsonl", "", false, func(c *column) race { return c.whole(c.json(), command{}) }},
	{"dump --reverse", "tac", false, (*column).reverse},
	{"dump --count", "wc -l", false, func(c *column) race {
		count := matches(`^%d\s`, c.lineCount())
		return c.whole(c.read(count, "--count"), c.tool(count, "wc", "-l"))
	}},
	{"dump -n 10", "tail", false, func(c *column) race {
		last := sample{lines: c.lines[max(0, len(c.lines)-10):], repeats: 1}
		return race{ours: c.read(equals(last.printed()), "-n", "10"), baseline: c.tool(hasLines(10), "tail")}
	}},
	{"dump -n HALF", "tail", false, func(c *column) race {
		half := c.part(2)
		n := strconv.Itoa(half.lineCount())
		return race{ours: c.read(equals(half.printed()), "-n", n), baseline: c.tool(hasLines(half.lineCount()), "tail", "-n", n), messages: half.lineCount()}
	}},
	{"dump --since MIDDLE -m 1", "", false, (*column).since},
	{"dump --include WARN", "grep -F", false, func(c *column) race { return c.include("WARN") }},
	{"dump -i --include error", "grep -iF", false, func(c *column) race {
		return c.search(regexp.MustCompile("(?i)error").Match, []string{"-i", "--include", "error"}, "-iF", "error")
	}},
	{"dump --exclude INFO", "grep -vF", false, func(c *column) race {
		return c.search(func(line []byte) bool { return !bytes.Contains(line, []byte("INFO")) }, []string{"--exclude", "INFO"}, "-vF", "INFO")
	}},
	{"dump --include REGEXP", "grep -E", false, func(c *column) race {
		const pattern = `blk_-?[0-9]+ terminating`
		return c.search(regexp.MustCompile(pattern).Match, []string{"--include", pattern}, "-E", pattern)
	}},
	{"dump --parallel", "cat", false, func(c *column) race { return c.dump(codec.AppendLine, "--parallel") }},
	{"dump --parallel --include COSTLY", "without --parallel", false, func(c *column) race { return c.costly(10) }},
	{"dump --name", "cat", false, func(c *column) race {
		r := c.dump(codec.AppendLine, "--name", "bench")
		r.ours.before, r.baseline.widePipe = c.rewind, false // with a name, qdump leaves its pipe as it is
		return r
	}},
	{"dump --frames", "", false, (*column).frames},
	{"append with 1 follower", "dd, tail -f", false, func(c *column) race { return c.followers(1, 1) }},
	{"append with 16 followers", "dd, 16 tail -f", false, func(c *column) race { return c.followers(16, 4) }},
	{"verify", "cksum", false, func(c *column) race { return c.whole(c.read(c.intact(), "verify", "--json"), c.tool(nil, "cksum")) }},
	{"repair", "dd", false, func(c *column) race {
		return c.whole(c.fill(c.sample, "repair", c.queue, c.scratch), c.dd(c.input))
	}},
	{"trim", "rm", true, (*column).trim},
	{"forward to a file", "dd, syncing as often", false, (*column).forward},
	{"mirror", "", true, (*column).mirror},
	{"info", "", false, (*column).info},
	{"tailers, with 16", "", false, func(c *column) race { return c.withTailers(c.read(matches(sixteenTailers), "tailers")) }},
	{"top -n 1 -d 10ms, with 16", "", false, func(c *column) race {
		return c.withTailers(c.read(matches(sixteenTailers), "top", "-n", "1", "-d", "10ms"))
	}},
}

func (c *column) appendPipe() race {
	r := c.append("-")
	r.baseline = c.dd("/dev/stdin")
	r.ours.stdin, r.baseline.stdin = c.input, c.input
	return r
}

// withFile gives r the text of s in a file, for as long as it runs.
func withFile(r race, s sample, file string) race {
	r.setUp, r.tearDown = func() error { return s.write(file) }, func() error { return os.Remove(file) }
	return r
}

func (c *column) otherFile() string { return filepath.Join(c.dir, "other") }

func (c *column) appendAs(format func(dst, line []byte) []byte, flags ...string) race {
	return withFile(c.append(c.otherFile(), flags...), c.as(format), c.otherFile())
}

func (c *column) reverse() race {
	reversed := c.sample
	reversed.lines = slices.Clone(c.lines)
	slices.Reverse(reversed.lines)
	return c.whole(c.read(equals(reversed.printed()), "--reverse"), c.tool(hasLines(c.lineCount()), "tac"))
}

func (c *column) since() race {
	args := c.read(nil, "-m", "1", "-o", "jsonl", "--since=").args
	r := race{ours: command{args: args}, tearDown: c.clean}
	var when string
	r.ours.check = func(r io.Reader) error { return matches(`^[^\n]*"time":"%s"[^\n]*\n$`, when)(r) }
	r.setUp = func() error {
		t, err := tailer.Open(c.queue)
		if err != nil {
			return err
		}
		moveErr := t.MoveTo(uint64(c.lineCount() / 2))
		middle, _, err := t.TryNext()
		when = middle.Time().UTC().Format("2006-01-02T15:04:05.000000000Z")
		args[len(args)-2] += when
		return errors.Join(moveErr, err, t.Close())
	}
	return r
}

func (c *column) frames() race {
	lines := 0
	return race{
		ours:     c.read(func(r io.Reader) error { return hasLines(lines)(r) }, "--frames"),
		messages: c.lineCount(),
		tearDown: c.clean,
		setUp: func() error {
			for f, err := range queue.Frames(c.queue) {
				if err != nil {
					return err
				}
				if lines++; f.Kind == "end" {
					lines += 2 // each segment's name and heading
				}
			}
			return nil
		},
	}
}

// followers times a part of the input from the first append to the last follower's last line.
func (c *column) followers(n, parts int) race {
	part, file := c.part(parts), c.otherFile()
	ours, dd := c.followed(part, c.writer(part, file, c.scratch), n), c.dd(file)
	ours.before = c.clean
	tail := command{args: []string{"tail", "-c", "+1", "-f", c.scratch}, check: equals(part.digest()), endAfter: part.fileBytes(), widePipe: true}
	dd.beside = slices.Repeat([]command{tail}, n)
	dd.before = func() error { return errors.Join(c.clean(), os.WriteFile(c.scratch, nil, 0o600)) }
	return withFile(race{ours: ours, baseline: dd, messages: part.lineCount()}, part, file)
}

func (c *column) intact() check { return matches(`"messages": %d,`, c.lineCount()) }

// trim deletes all but the newest of many segments.
func (c *column) trim() race {
	fill := c.append(c.input, "--segment-size", "4M").ours
	fill.then = nil
	ours, left := c.q(matches(`\.cq\n`), "trim", c.scratch, "--max-size", "1"), c.q(matches(`"segments": 1,`), "info", "--json", c.scratch)
	ours.before, ours.then = fill.run, &left
	return c.whole(ours, command{args: []string{"rm", "-r", c.scratch}, before: fill.run})
}

func (c *column) rewind() error { return queue.SetTailer(c.queue, "bench", 0) }

func (c *column) forward() race {
	ours := c.q(nil, "forward", c.queue, "--name", "bench", "--once", "--format", "lines", "--to", c.scratch)
	ours.before = func() error { return errors.Join(c.clean(), c.rewind()) }
	ours.then = &command{args: []string{"cat", c.scratch}, check: equals(c.printed())}
	const batchSize, batchBytes = 1000, 1 << 20
	dd := c.dd(c.input)
	dd.args = append(dd.args, "oflag=dsync", fmt.Sprint("bs=", min(batchBytes, batchSize*len(c.text)/len(c.lines))))
	return c.whole(ours, dd)
}

const sixteenTailers = `(?m)(^t\d+ .*\n){16}`

// withTailers spreads 16 named tailers over the queue.
func (c *column) withTailers(ours command) race {
	each := func(do func(name string, index uint64) error) func() error {
		return func() (err error) {
			for i := range 16 {
				err = errors.Join(err, do(fmt.Sprint("t", i), uint64(i*c.lineCount()/16)))
			}
			return err
		}
	}
	return race{
		ours:     ours,
		setUp:    each(func(name string, index uint64) error { return queue.SetTailer(c.queue, name, index) }),
		tearDown: each(func(name string, _ uint64) error { return queue.RemoveTailer(c.queue, name) }),
	}
}
