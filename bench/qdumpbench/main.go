// Command qdumpbench times qdump as a whole process against dd, cat and grep,
// on a directory of logs repeated to a given size, and prints a table.
//
//	go run ./qdumpbench -qdump ../bin/qdump LOGDIR
//
// It checks every output before it times it. It needs Linux, GNU dd, and free space of three times the size.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

func main() {
	log.SetFlags(0)
	var b bench
	flag.StringVar(&b.qdump, "qdump", "qdump", "the `program` to time")
	flag.Int64Var(&b.size, "size", 2e9, "`bytes` of input")
	flag.IntVar(&b.runs, "runs", 5, "timed runs of each command")
	flag.StringVar(&b.pattern, "pattern", `(\d+\.){3}\d+:\d+\W*$`, "the costly `regexp`")
	only := flag.String("only", "", "run only the cases that match this `regexp`")
	work := flag.String("work", "", "keep the input and the queue in this `directory`, and use them again")
	flag.Parse()
	if flag.NArg() != 1 || b.runs < 1 {
		log.Fatal("usage: qdumpbench [flags] LOGDIR, where LOGDIR holds *.log files; -h lists the flags")
	}
	if err := b.run(flag.Arg(0), *work, *only); err != nil {
		log.Fatal("qdumpbench: ", err)
	}
}

type bench struct {
	qdump, pattern string
	size           int64
	runs           int

	sample             *sample
	work, input, queue string
}

func (b *bench) run(logDir, work, only string) (err error) {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if b.qdump, err = exec.LookPath(b.qdump); err != nil {
		return err
	}
	if b.sample, err = loadSample(logDir, b.size); err != nil {
		return err
	}
	if work == "" {
		if work, err = os.MkdirTemp("", "qdumpbench"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	}
	b.work, b.input, b.queue = work, filepath.Join(work, "input.log"), filepath.Join(work, "queue")
	if err := b.prepare(); err != nil {
		return err
	}

	fmt.Printf("%d lines, %d bytes; best (median) of %d runs\n\n", b.sample.lineCount(), b.sample.fileBytes(), b.runs)
	fmt.Println("| case | qdump | against | result | target | peak heap and stacks |\n|---|---|---|---|---|---|")
	for _, c := range b.cases() {
		if wanted.MatchString(c.name) {
			row, err := c.run()
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			fmt.Printf("| %s | %s |\n", c.name, row)
		}
	}
	return nil
}

func (b *bench) prepare() error {
	if info, err := os.Stat(b.input); err == nil && info.Size() == b.sample.fileBytes() {
		if _, err := os.Stat(b.queue); err == nil {
			return nil
		}
	}
	if err := errors.Join(os.MkdirAll(b.work, 0o755), os.RemoveAll(b.queue), b.sample.write(b.input)); err != nil {
		return err
	}
	_, err := command{args: []string{b.qdump, "append", b.queue, b.input}}.once(nil)
	return err
}
