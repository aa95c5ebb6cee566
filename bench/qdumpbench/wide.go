package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/sys"
)

const (
	defaultColumns = "1,13,100,4097,logs,1+single,13+single,100+single,4097+single,logs+single,logs+tmpfs,logs+1cpu,logs+cold"
	// mostMessages keeps a column of tiny messages as short as the others.
	mostMessages = 2_000_000
)

// column is one setting of the wide table.
type column struct {
	*fixture
	single              bool // the queue was written by one Append a message, not in batches
	tmpfs, oneCPU, cold bool
	baselines           map[string]timing // those of the input itself, which several rows share
}

// wide prints the time of every command in each of the named columns.
func (b *bench) wide(names []string) error {
	table := make([][]string, len(wideRows))
	heap := make([]int64, len(wideRows))
	for _, name := range names {
		log.Print("timing ", name)
		c, err := b.newColumn(name)
		if err != nil {
			return fmt.Errorf("column %q: %w", name, err)
		}
		err = c.prepare()
		for i := 0; i < len(wideRows) && err == nil; i++ {
			if row := wideRows[i]; b.only.MatchString(row.name) {
				cell, anonBytes, cellErr := c.cell(row)
				table[i], heap[i], err = append(table[i], cell), max(heap[i], anonBytes), cellErr
			}
		}
		if err := errors.Join(err, os.RemoveAll(c.dir)); err != nil {
			return fmt.Errorf("column %s: %w", name, err)
		}
	}
	fmt.Printf("Best of %d runs: nanoseconds a message, or ms for the whole command (in brackets, times the baseline's time)\n\n", b.runs)
	fmt.Printf("| | baseline | %s | peak heap and stacks |\n|%s\n", strings.Join(names, " | "), strings.Repeat("---|", len(names)+3))
	for i, row := range wideRows {
		if table[i] != nil {
			fmt.Printf("| %s | %s | %s | %.0f MB |\n", row.name, row.baseline, strings.Join(table[i], " | "), float64(heap[i])/1e6)
		}
	}
	return nil
}

func (b *bench) newColumn(name string) (*column, error) {
	c := column{baselines: map[string]timing{}}
	words := strings.Split(name, "+")
	for _, word := range words[1:] {
		setting := map[string]*bool{"single": &c.single, "tmpfs": &c.tmpfs, "1cpu": &c.oneCPU, "cold": &c.cold}[word]
		if setting == nil {
			return nil, fmt.Errorf("no setting is called %q", word)
		}
		*setting = true
	}
	text := b.logs
	if words[0] != "logs" {
		size, err := strconv.Atoi(words[0])
		if err != nil || size < 1 || size > len(b.logs)/2 {
			return nil, errors.New("it must start with logs, or with a size from 1 to half that of the logs")
		}
		text = recut(b.logs, size)
	}
	parent := b.work
	if c.tmpfs {
		parent = b.tmpfs
	}
	dir, err := os.MkdirTemp(parent, "qdumpbench")
	c.fixture = b.newFixture(dir, newSample(text, cmp.Or(b.size, 1e8), mostMessages))
	return &c, err
}

func (c *column) prepare() error {
	if err := c.write(c.input); err != nil {
		return err
	}
	return c.writer(c.sample, c.input, c.queue).run()
}

// writer returns what stores s, which is also in file, in a new queue.
func (c *column) writer(s sample, file, dir string) command {
	if !c.single {
		return c.q(nil, "append", dir, file)
	}
	return command{call: func() error {
		a, err := appender.Open(dir)
		if err != nil {
			return err
		}
		for range s.repeats {
			for i := 0; i < len(s.lines) && err == nil; i++ {
				_, err = a.Append(s.lines[i])
			}
		}
		return errors.Join(err, a.Close())
	}}
}

func (c *column) cell(row wideRow) (text string, anonBytes int64, err error) {
	if c.single && row.ignoresQueue {
		return "", 0, nil
	}
	r := row.race(c)
	r.ours, r.baseline = c.inSetting(r.ours), c.inSetting(r.baseline)
	key := fmt.Sprint(r.baseline.args, r.baseline.widePipe)
	known, isKnown := c.baselines[key]
	if isKnown {
		r.baseline = command{}
	}
	ours, baseline, err := r.measure(c.runs)
	if err != nil {
		return "", 0, fmt.Errorf("%s: %w", row.name, err)
	}
	if isKnown {
		baseline = known
	} else if strings.Contains(key, c.input) {
		c.baselines[key] = baseline
	}
	if text = fmt.Sprintf("%.1f ms", ours.best.Seconds()*1e3); r.messages > 0 {
		text = fmt.Sprintf("%.0f", float64(ours.best)/float64(r.messages))
	}
	if baseline.best > 0 {
		text += fmt.Sprintf(" (%.1f)", float64(ours.best)/float64(baseline.best))
	}
	return text, ours.anonBytes, nil
}

func (c *column) inSetting(cmd command) command {
	if c.oneCPU {
		cmd.env = []string{"GOMAXPROCS=1"}
	}
	cmd.beside = slices.Clone(cmd.beside)
	for i := range cmd.beside {
		cmd.beside[i].env = cmd.env
	}
	if before := cmd.before; c.cold {
		cmd.before = func() error {
			if before != nil {
				if err := before(); err != nil {
					return err
				}
			}
			return evict(c.dir)
		}
	}
	return cmd
}

// evict drops the files below dir from the page cache.
func evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), sys.Evict(f), f.Close())
	})
}
