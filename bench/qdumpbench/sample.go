package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/chronq/chronq/internal/codec"
)

// readLogs returns the *.log files in dir, one after another.
func readLogs(dir string) (logs []byte, err error) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if logs = append(logs, data...); len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
			logs = append(logs, '\n')
		}
	}
	if len(logs) == 0 {
		return nil, fmt.Errorf("no *.log file with any text in %s", dir)
	}
	return logs, nil
}

// recut returns the text of the logs as lines of one size.
func recut(logs []byte, size int) (text []byte) {
	const mostLines = 50_000
	flat := bytes.Join(bytes.Fields(logs), []byte(" "))
	for line := range slices.Chunk(flat[:min(len(flat)/size, mostLines)*size], size) {
		text = codec.AppendLine(text, line)
	}
	return text
}

// sample is a text, and how often the input repeats it.
type sample struct {
	text    []byte
	lines   [][]byte // without their ends
	repeats int
}

// newSample repeats text until it has size bytes or mostLines lines.
func newSample(text []byte, size int64, mostLines int) sample {
	s := sample{text: text}
	for line := range bytes.Lines(text) {
		s.lines = append(s.lines, bytes.TrimSuffix(line[:len(line)-1], []byte("\r")))
	}
	s.repeats = min(int(max(size-1, 0)/int64(len(text))), (mostLines-1)/len(s.lines)) + 1
	return s
}

func (s sample) lineCount() int   { return len(s.lines) * s.repeats }
func (s sample) fileBytes() int64 { return int64(len(s.text)) * int64(s.repeats) }

// part returns the first of so many parts of s.
func (s sample) part(parts int) sample {
	s.repeats = max(1, s.repeats/parts)
	return s
}

// where returns s with only the lines that keep picks. Its text stays as it is.
func (s sample) where(keep func([]byte) bool) sample {
	s.lines = slices.DeleteFunc(slices.Clone(s.lines), func(line []byte) bool { return !keep(line) })
	return s
}

// as returns s with its text in another format.
func (s sample) as(format func(dst, line []byte) []byte) sample {
	s.text = nil
	for _, line := range s.lines {
		s.text = format(s.text, line)
	}
	return s
}

func (s sample) write(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	for i := 0; i < s.repeats && err == nil; i++ {
		_, err = f.Write(s.text)
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func (s sample) digest() (d digest) {
	for range s.repeats {
		d.add(s.text)
	}
	return d
}

// printed returns the digest of what a plain dump of s prints.
func (s sample) printed() digest { return s.as(codec.AppendLine).digest() }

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

// These and codec.AppendLine and packed.Append are formats for sample.as.

func appendRaw(dst, line []byte) []byte { return append(dst, line...) }
func appendNUL(dst, line []byte) []byte { return append(append(dst, line...), 0) }
func appendHex(dst, line []byte) []byte { return append(hex.AppendEncode(dst, line), '\n') }

const textField = `"text":`

// appendJSONText appends what follows textField in a JSON line.
func appendJSONText(dst, line []byte) []byte {
	text := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(string(line)) // a string cannot fail
	return append(text.Bytes()[:text.Len()-1], "}\n"...)
}

func appendJSON(dst, line []byte) []byte {
	return appendJSONText(append(dst, `{"epoch":1798895848000,"index":1234567,"time":"2027-01-02T13:17:28.123456789Z",`+textField...), line)
}
