// Command qdump reads, fills, inspects and maintains chronq queues.
// docs/qdump.md is its reference.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/internal/screen"
)

// version is set with -ldflags "-X main.version=...".
var version string

func main() {
	os.Exit(execute(newRootCommand()))
}

// newRootCommand returns dump under the program's own name, with the other commands below it.
func newRootCommand() *cobra.Command {
	root := newDumpCommand()
	root.Use = "qdump DIR"
	root.Long = "Read, fill, inspect and maintain chronq queues. A queue is a directory, DIR.\nWithout a command, qdump prints its messages."
	root.Example = `  tail -F app.log | qdump append logs    store lines as messages
  qdump logs -n 20 -f                    the last 20, then each new one
  qdump logs --since 15m --include ERROR
  qdump info logs                        size, range and each tailer's lag`
	root.Version = buildVersion()
	root.Args = rootArgs
	root.SuggestionsMinimumDistance = 2
	root.SetOut(stdout)
	cobra.AddTemplateFunc("wrapped", func(flags *pflag.FlagSet) string {
		columns, _ := screen.Size(os.Stdout)
		return flags.FlagUsagesWrapped(columns)
	})
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", " | wrapped"))
	cobra.EnableCommandSorting = false
	root.AddCommand(
		newDumpCommand(),
		newAppendCommand(),
		newInfoCommand(),
		newTopCommand(),
		newTailersCommand(),
		newTrimCommand(),
		newVerifyCommand(),
		newRepairCommand(),
		newForwardCommand(),
		newMirrorCommand(),
	)
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// rootArgs tells a mistyped command from a directory.
func rootArgs(root *cobra.Command, args []string) error {
	if len(os.Args) == 1 {
		fmt.Fprintln(stderr, root.UsageString())
	}
	if len(args) > 1 {
		if _, err := os.Stat(args[0]); err != nil {
			if near := root.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return fmt.Errorf("%q is neither a command nor a directory", args[0])
		}
		if cmd, _, err := root.Find(args[1:2]); err == nil && cmd != root {
			return fmt.Errorf("the command comes first: qdump %s %s", args[1], quote(args[0]))
		}
	}
	return dumpArgs(root, args)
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

func completeDirs(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}
