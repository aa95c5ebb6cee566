package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/queue"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitSignal  = 128 // plus the signal's number
)

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// execute runs the command line and returns the exit code.
func execute(root *cobra.Command) int {
	// Whatever cobra refuses before a command starts is a usage error.
	started := false
	cobra.EnableTraverseRunHooks = true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	// A closed pipe is then an error from the write, so there is time to commit and to flush.
	signal.Ignore(syscall.SIGPIPE)

	cmd, err := root.ExecuteC()
	sig := int(caught.Load())
	switch {
	case sig != 0 && (err == nil || errors.Is(err, context.Canceled) || errors.Is(err, dump.ErrClosedPipe)):
		return exitSignal + sig
	case err == nil || errors.Is(err, dump.ErrClosedPipe):
		return 0
	case !started || errors.As(err, new(usageError)) || errors.Is(err, queue.ErrBadName):
		notef("%v\nSee '%s --help'.", err, cmd.CommandPath())
		return exitUsage
	}
	if next := advice(err, cmd.Flags().Arg(0)); next != "" {
		err = advised(err, "%s", next)
	}
	notef("%v", err)
	return exitFailure
}
