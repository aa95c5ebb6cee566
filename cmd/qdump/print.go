package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/dump"
	"github.com/chronq/chronq/internal/screen"
	"github.com/chronq/chronq/internal/spell"
)

var (
	// stdout carries data.
	stdout dataWriter
	// stderr carries the rest, and keeps it clear of the progress bar.
	stderr = screen.NewConsole(os.Stderr)
)

// dataWriter tells a closed standard output from a broken network connection, which is EPIPE too.
type dataWriter struct{}

func (dataWriter) Write(p []byte) (int, error) {
	n, err := os.Stdout.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = dump.ErrClosedPipe
	}
	return n, err
}

func printf(format string, args ...any) error {
	_, err := fmt.Fprintf(stdout, format, args...)
	return err
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// notef tells the user something on standard error. Lines after the first are indented.
func notef(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = screen.Escape(line)
	}
	fmt.Fprintf(stderr, "qdump: %s\n", strings.Join(lines, "\n  "))
}

// indexRange writes the half-open range as people count, with both ends included.
func indexRange(first, next uint64) string {
	switch {
	case next <= first:
		return "no index"
	case next == first+1:
		return fmt.Sprintf("index %d", first)
	}
	return fmt.Sprintf("indexes %d to %d", first, next-1)
}

func countText(n int64) string { return spell.Count(uint64(n)) }

func timeText(t time.Time) string { return t.Local().Format(dump.TimeLayout) }
