// Command qdump reads, fills, inspects and maintains chronq queues.
// docs/qdump.md is its reference.
package main

import (
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/cmd/qdump/internal/screen"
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
		newMetricsCommand(),
		newTailersCommand(), newCheckpointsCommand(),
		newTrimCommand(),
		newCompressCommand(),
		newVerifyCommand(),
		newRepairCommand(),
		newForwardCommand(),
		newMirrorCommand(),
		newImportCommand(),
	)
	addOwnCommands(root)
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
