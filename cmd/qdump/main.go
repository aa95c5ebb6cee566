// Command qdump reads, fills, inspects and maintains chronq queues.
// docs/qdump.md is its reference.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set with -ldflags "-X main.version=...".
var version string

func main() {
	os.Exit(execute(newRootCommand()))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{Use: "qdump"}
	root.Version = buildVersion()
	root.AddCommand(
	// One command a line.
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
