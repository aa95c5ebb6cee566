package main

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/chronq/chronq/internal/screen"
)

// stderr carries all that is not data, and keeps it clear of the progress bar.
var stderr = screen.NewConsole(os.Stderr)

// notef tells the user something on standard error. Lines after the first are indented.
func notef(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = screen.Escape(line)
	}
	fmt.Fprintf(stderr, "qdump: %s\n", strings.Join(lines, "\n  "))
}

// newLogger returns the logger for what the library reports while a command runs.
func newLogger() *slog.Logger {
	return slog.New(slog.NewTextHandler(stderr, nil))
}
