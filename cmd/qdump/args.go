package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/dump"
)

// rootArgs tells a mistyped command from a directory.
func rootArgs(root *cobra.Command, args []string) error {
	if len(os.Args) == 1 {
		fmt.Fprintln(stderr, root.UsageString())
	}
	if len(args) > 1 {
		if _, err := os.Stat(args[0]); err != nil && !root.Flags().Changed("wait") {
			if len(root.SuggestionsFor(args[0])) > 0 {
				return unknownCommand(root, args[0])
			}
			return fmt.Errorf("%q is neither a command nor a directory", args[0])
		}
		_, notFile := os.Stat(args[1])
		if cmd, _, err := root.Find(args[1:2]); err == nil && cmd != root && notFile != nil {
			return fmt.Errorf("the command comes first: qdump %s %s", args[1], quote(args[0]))
		}
	}
	return dumpArgs(root, args)
}

func unknownCommand(parent *cobra.Command, name string) error {
	if near := parent.SuggestionsFor(name); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", name, strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", name)
}

// addOwnCommands adds cobra's help and completion, and makes them refuse a word that they do not know.
func addOwnCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				if err == nil && len(rest) > 0 {
					err = unknownCommand(topic, rest[0])
				}
				return err
			}
		case "completion":
			// Cobra checks no arguments of a command that cannot run.
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
		}
	}
}

// wantArgs checks the arguments against their names. A name in brackets is
// optional, and one that ends in "...]" stands for any number.
func wantArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if n := len(args); n < len(names) && !strings.HasPrefix(names[n], "[") {
			return fmt.Errorf("missing %s\nUsage: %s", names[n], cmd.UseLine())
		}
		if n := len(names); len(args) > n && !strings.HasSuffix(names[n-1], "...]") {
			return fmt.Errorf("unexpected argument %q\nUsage: %s", args[n], cmd.UseLine())
		}
		return nil
	}
}

// wantWholeQueue is wantArgs for a command on named tailers, which belong to no one segment.
func wantWholeQueue(names ...string) cobra.PositionalArgs {
	return cobra.MatchAll(wantArgs(names...), func(_ *cobra.Command, args []string) error {
		if dump.IsSegment(args[0]) {
			return fmt.Errorf("%q is a file, and tailers belong to a whole queue: give its directory, %s", args[0], quote(queueDir(args[0])))
		}
		return nil
	})
}

// wantDirAndNoURL does not echo a misplaced URL, which may hold a password.
func wantDirAndNoURL(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if strings.Contains(arg, "://") {
			return fmt.Errorf("a URL needs its flag\nUsage: %s", cmd.UseLine())
		}
	}
	return wantArgs("DIR")(cmd, args)
}

func completeDirs(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}
