package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

func newTailersCommand() *cobra.Command {
	cmd := newTailersListCommand()
	cmd.Use, cmd.Short = "tailers DIR", "List, move or remove named tailers"
	cmd.Long = "A named tailer is a consumer's saved place. Trim and retention keep what it has\nyet to read. Without a command, this lists them."
	cmd.Example = `  qdump tailers orders
  qdump tailers set orders mailer 1042
  qdump tailers rm orders old-report`
	cmd.AddCommand(newTailersListCommand(), newTailersSetCommand(), newTailersRemoveCommand())
	return cmd
}

func newTailersListCommand() *cobra.Command {
	return printingSummary(printTailers, &cobra.Command{
		Use:               "list DIR",
		Short:             "List the named tailers and their lag",
		Example:           "  qdump tailers list orders --json",
		Args:              wantWholeQueue("DIR"),
		ValidArgsFunction: completeDirs,
	})
}

func printTailers(dir string, s queue.Summary, asJSON bool) error {
	switch {
	case asJSON:
		return printJSON(newTailersJSON(s.Tailers))
	case len(s.Tailers) == 0:
		notef("%s has no named tailers", dir)
		return nil
	}
	return printf("%s", tailerTable(s.Tailers))
}

func newTailersSetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "set DIR NAME PLACE",
		Short: "Move a named tailer, or create one",
		Long:  "Say which message a tailer reads next. PLACE is an index, start, end, or a time\nas for --since. The tailer must not be running.",
		Example: `  qdump tailers set orders mailer 1042   go on at this index
  qdump tailers set orders mailer 2h     replay the last two hours
  qdump tailers set orders audit start   keep everything for a new consumer`,
		Args:              wantWholeQueue("DIR", "NAME", "PLACE"),
		ValidArgsFunction: completeTailerArgs("start", "end"),
		RunE:              func(_ *cobra.Command, args []string) error { return setTailer(args[0], args[1], args[2]) },
	}
}

func setTailer(dir, name, place string) error {
	s, err := queue.Info(dir)
	if err != nil {
		return err
	}
	index, err := findPlace(dir, s, place)
	if err != nil {
		return err
	}
	if index < s.First || index > s.Next {
		return advised(fmt.Errorf("index %d is %w", index, queue.ErrOutOfRange), "Choose from %d (start) to %d (end).", s.First, s.Next)
	}
	if err := queue.SetTailer(dir, name, index); err != nil {
		return err
	}
	was := "new"
	if i := slices.IndexFunc(s.Tailers, func(t queue.Tailer) bool { return t.Name == name }); i >= 0 {
		if was = fmt.Sprint("was ", s.Tailers[i].Next); s.Tailers[i].Err != nil {
			was = "was unknown"
		}
	}
	notef("tailer %q reads index %d next (%s), and is %s behind", name, index, was, humanize.Plural(s.Next-index, "message"))
	return nil
}

func findPlace(dir string, s queue.Summary, place string) (uint64, error) {
	switch place {
	case "start":
		return s.First, nil
	case "end":
		return s.Next, nil
	}
	if index, err := humanize.ParseCount(place); err == nil {
		return index, nil
	}
	when, err := humanize.ParseTime(place, time.Now())
	if err != nil {
		return 0, usagef("PLACE %q is not an index, start or end\nAs a time: %w", place, err)
	}
	t, err := tailer.Open(dir)
	if err != nil {
		return 0, err
	}
	err = t.MoveToTime(when)
	// The queue may have grown since s was taken.
	return min(t.NextIndex(), s.Next), errors.Join(err, t.Close())
}

func newTailersRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rm DIR NAME",
		Short:             "Forget a named tailer, so that it holds nothing back",
		Example:           "  qdump tailers rm orders old-report",
		Args:              wantWholeQueue("DIR", "NAME"),
		ValidArgsFunction: completeTailerArgs(),
		RunE: func(_ *cobra.Command, args []string) error {
			err := queue.RemoveTailer(args[0], args[1])
			if err == nil {
				notef("removed tailer %q", args[1])
			}
			return err
		},
	}
}

// completeTailerArgs completes a directory, a name, and then one of the places.
func completeTailerArgs(places ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch len(args) {
		case 0:
			return completeDirs(cmd, args, typed)
		case 1:
			return completeTailers(cmd, args, typed)
		}
		return places, cobra.ShellCompDirectiveNoFileComp
	}
}

func completeTailers(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		s, _ := queue.Info(args[0]) // no queue, no names
		for _, t := range s.Tailers {
			names = append(names, t.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
