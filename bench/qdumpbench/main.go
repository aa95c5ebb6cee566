// Command qdumpbench times qdump as a whole process beside dd, cat, grep and the like, and prints a table.
//
//	go run ./qdumpbench -qdump ../bin/qdump LOGDIR        the speed goals, on the logs repeated to 2 GB
//	go run ./qdumpbench -qdump ../bin/qdump -wide LOGDIR  every command, at odd sizes and in odd settings
//	go run ./qdumpbench -qdump ../bin/qdump -follow LOGDIR  append --follow on 1 and 1,000 files, beside rsyslogd
//
// It checks every output before it times it. It needs Linux and GNU's tools, and free space of three
// times the size, or with -wide of 2 GB.
package main

import (
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

type bench struct {
	qdump, work, tmpfs string
	rsyslogd           string
	size               int64
	runs               int
	only, pattern      *regexp.Regexp
	logs               []byte
}

func main() {
	log.SetFlags(0)
	b := bench{only: regexp.MustCompile(""), pattern: regexp.MustCompile(`(\d+\.){3}\d+:\d+\W*$`)}
	flag.StringVar(&b.qdump, "qdump", "qdump", "the `program` to time")
	flag.StringVar(&b.rsyslogd, "rsyslogd", "rsyslogd", "the `program` that -follow compares with; empty for none")
	flag.Int64Var(&b.size, "size", 0, "`bytes` of input (default 2e9, or 1e8 with -wide)")
	flag.IntVar(&b.runs, "runs", 3, "timed runs of each command")
	flag.TextVar(b.pattern, "pattern", b.pattern, "the costly `regexp`")
	flag.StringVar(&b.work, "work", "", "work in this `directory`; without -wide, the input and the queue stay there for the next run")
	flag.StringVar(&b.tmpfs, "tmpfs", "/dev/shm", "a `directory` on tmpfs")
	flag.TextVar(b.only, "only", b.only, "run only the rows that match this `regexp`")
	wide := flag.Bool("wide", false, "time every command in each of the columns")
	follow := flag.Bool("follow", false, "time append --follow against rsyslogd and dd, on 1e9 bytes by default")
	columns := flag.String("columns", defaultColumns, "a `list` for -wide: each is logs or a message size, then any of +single, +tmpfs, +1cpu and +cold")
	flag.Parse()
	if flag.NArg() != 1 || b.runs < 1 {
		log.Fatal("usage: qdumpbench [flags] LOGDIR, where LOGDIR holds *.log files; -h lists the flags")
	}
	table := b.goals
	if *wide {
		table = func() error { return b.wide(strings.Split(*columns, ",")) }
	}
	if *follow {
		table = b.followTable
	}
	if err := b.run(flag.Arg(0), table); err != nil {
		log.Fatal("qdumpbench: ", err)
	}
}

func (b *bench) run(logDir string, table func() error) (err error) {
	if b.qdump, err = exec.LookPath(b.qdump); err != nil {
		return err
	}
	if b.logs, err = readLogs(logDir); err != nil {
		return err
	}
	if b.work != "" {
		if err := os.MkdirAll(b.work, 0o755); err != nil {
			return err
		}
		return table()
	}
	if b.work, err = os.MkdirTemp("", "qdumpbench"); err != nil {
		return err
	}
	return errors.Join(table(), os.RemoveAll(b.work))
}
