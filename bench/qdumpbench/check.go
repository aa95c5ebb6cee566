package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
)

// check reads a command's output, and says what is wrong with it.
type check func(output io.Reader) error

func equals(want digest) check {
	return func(r io.Reader) error {
		var got digest
		err := drain(r, got.add)
		return cmp.Or(err, compare(got, want))
	}
}

func hasLines(want int) check {
	return func(r io.Reader) error {
		var got digest
		err := drain(r, got.add)
		return cmp.Or(err, compare(got.lines, want))
	}
}

func matches(format string, args ...any) check {
	return func(r io.Reader) error {
		got, err := io.ReadAll(r)
		if want := fmt.Sprintf(format, args...); err == nil && !regexp.MustCompile(want).Match(got) {
			return fmt.Errorf("wrong output: got %q, want a match of %q", got, want)
		}
		return err
	}
}

// behind checks what follows the first mark in each line.
func behind(mark string, want digest) check {
	return func(r io.Reader) error {
		var got digest
		var rest []byte
		for lines, sep := bufio.NewReaderSize(r, 4<<20), []byte(mark); ; {
			line, err := lines.ReadSlice('\n')
			_, after, _ := bytes.Cut(line, sep)
			if rest = append(rest, after...); len(rest) > 64<<10 || err != nil {
				got.add(rest)
				rest = rest[:0]
			}
			if err != nil {
				return compare(got, want)
			}
		}
	}
}

func compare[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("wrong output: got %+v, want %+v", got, want)
	}
	return nil
}

// drain reads as cat would.
func drain(r io.Reader, each func([]byte)) error {
	for buf := make([]byte, 128<<10); ; {
		n, err := r.Read(buf)
		if each(buf[:n]); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}
