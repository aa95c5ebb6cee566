package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/codec"
)

var (
	// stdout carries data.
	stdout = dump.NewOutput(os.Stdout)
	// stderr carries the rest, and keeps it clear of the progress bar.
	stderr = screen.NewConsole(os.Stderr)
)

func printf(format string, args ...any) error {
	_, err := fmt.Fprintf(stdout, format, args...)
	return err
}

func printJSON[T any](value T) error {
	doc, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return printf("%s\n", codec.EscapeHidden(doc))
}

// notef tells the user something on standard error. Lines after the first are indented.
func notef(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = screen.Escape(line)
	}
	fmt.Fprintf(stderr, "qdump: %s\n", strings.Join(lines, "\n  "))
}
