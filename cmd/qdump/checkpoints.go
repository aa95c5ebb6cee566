package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
)

func newCheckpointsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "checkpoints DIR",
		Short:             "List or remove checkpoints",
		Long:              "A checkpoint says how far a writer has got in its own source, such as a followed\nfile. Without a command, this lists them.",
		Example:           "  qdump checkpoints logs --json\n  qdump checkpoints rm logs NAME",
		Args:              wantWholeQueue("DIR"),
		ValidArgsFunction: completeDirs,
		RunE: func(_ *cobra.Command, args []string) error {
			all, err := queue.Checkpoints(args[0])
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(newCheckpointsJSON(all))
			case len(all) == 0:
				notef("%s has no checkpoints", quote(args[0]))
				return nil
			}
			return printf("%s", checkpointTable(all))
		},
	}
	addJSONFlag(cmd, &asJSON)
	cmd.AddCommand(&cobra.Command{
		Use:               "rm DIR NAME",
		Short:             "Forget a checkpoint, so that its writer starts its source again",
		Long:              "Forget a checkpoint, so that its writer starts its source again.\nNo appender may be running.",
		Example:           "  qdump checkpoints rm logs NAME",
		Args:              wantWholeQueue("DIR", "NAME"),
		ValidArgsFunction: completeDirs,
		RunE:              func(_ *cobra.Command, args []string) error { return removeCheckpoint(args[0], args[1]) },
	})
	return cmd
}

func removeCheckpoint(dir, name string) error {
	all, err := queue.Checkpoints(dir) // first, since an appender would create a queue that is not there
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(c queue.Checkpoint) bool { return c.Name == name }) {
		return advised(fmt.Errorf("%s has no checkpoint %q", quote(dir), name), "See the names with 'qdump checkpoints %s'.", quote(dir))
	}
	a, err := appender.Open(dir, appender.WithLogger(newLogger()))
	if err != nil {
		return err
	}
	if err := errors.Join(a.RemoveCheckpoint(name), a.Close()); err != nil {
		return err
	}
	notef("removed checkpoint %q", name)
	return nil
}

func checkpointTable(all []queue.Checkpoint) string {
	rows := [][]string{{"CHECKPOINT", "SIZE", "VALUE"}}
	for _, c := range all {
		rows = append(rows, []string{c.Name, humanize.Size(int64(len(c.Value))), valueText(c.Value)})
	}
	return screen.Table("lrl", rows)
}

// valueText returns the start of a value: as text if it is that, or else in hexadecimal.
func valueText(value []byte) string {
	const most = 40
	text := string(value)
	if !utf8.Valid(value) || strings.ContainsFunc(text, unicode.IsControl) {
		text = "0x" + hex.EncodeToString(value)
	}
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*s...", most, text)
	}
	return text
}

type checkpointJSON struct {
	Name  string `json:"name"`
	Value []byte `json:"value_base64"`
}

func newCheckpointsJSON(all []queue.Checkpoint) []checkpointJSON {
	list := make([]checkpointJSON, len(all))
	for i, c := range all {
		list[i] = checkpointJSON(c)
	}
	return list
}
