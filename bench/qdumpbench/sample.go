package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
)

// sample is the logs once, and how often the input repeats them.
type sample struct {
	raw     []byte
	lines   [][]byte // without their ends
	repeats int
}

func loadSample(dir string, size int64) (*sample, error) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	var s sample
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if s.raw = append(s.raw, data...); len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
			s.raw = append(s.raw, '\n')
		}
	}
	if len(s.raw) == 0 {
		return nil, fmt.Errorf("no *.log file with any text in %s", dir)
	}
	for line := range bytes.Lines(s.raw) {
		s.lines = append(s.lines, bytes.TrimSuffix(line[:len(line)-1], []byte("\r")))
	}
	s.repeats = int(max(size-1, 0)/int64(len(s.raw))) + 1
	return &s, nil
}

func (s *sample) lineCount() int   { return len(s.lines) * s.repeats }
func (s *sample) fileBytes() int64 { return int64(len(s.raw)) * int64(s.repeats) }

func (s *sample) write(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	for i := 0; i < s.repeats && err == nil; i++ {
		_, err = f.Write(s.raw)
	}
	return errors.Join(err, f.Sync(), f.Close())
}

// expect returns the digest of what qdump should print for so many repeats of the lines that keep picks.
func (s *sample) expect(repeats int, keep func([]byte) bool) digest {
	var once []byte
	for _, line := range s.lines {
		if keep == nil || keep(line) {
			once = append(append(once, line...), '\n')
		}
	}
	var d digest
	for range repeats {
		d.add(once)
	}
	return d
}

// digest stands for an output too large to keep.
type digest struct {
	bytes, lines int
	crc          uint32
}

func (d *digest) add(p []byte) {
	d.bytes += len(p)
	d.lines += bytes.Count(p, []byte("\n"))
	d.crc = crc32.Update(d.crc, crc32.IEEETable, p)
}
