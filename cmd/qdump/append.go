package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/cmd/qdump/internal/follow"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/codec"
)

// appendCommand is one run of qdump append.
type appendCommand struct {
	*appendFlags
	dir    string
	inputs appendInputs
	job    *ingest.Job
	output output
}

// appendInputs are the arguments after DIR, sorted by how they are read.
type appendInputs struct {
	read     []string // streams, and files that are read once
	followed []string // paths and globs
	size     int64    // of all the input, or 0 if some of it is a stream or is followed
}

func newAppendCommand() *cobra.Command {
	a := &appendCommand{}
	cmd := &cobra.Command{
		Use:   "append DIR [FILE...]",
		Short: "Store lines from files or standard input as messages",
		Long: `Store each line as a message, creating the queue if need be. Without a FILE, or
for -, read standard input. When it exits 0, all of it is safe on disk.

With --follow, each line of the files is stored once, through rotations, restarts
and kills. A FILE may then be a quoted glob, and need not exist yet.`,
		Example: `  ./server 2>&1 | qdump append logs --max-size 10G
  qdump append logs --follow --multiline timestamp '/var/log/app/*.log'
  qdump orders -o len32 | qdump append copy --input len32`,
		Args: wantArgs("DIR", "[FILE...]"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return completeDirs(cmd, args, typed)
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: a.run,
	}
	a.appendFlags = addAppendFlags(cmd)
	return cmd
}

func (a *appendCommand) run(cmd *cobra.Command, args []string) (err error) {
	a.dir = args[0]
	options, optionsErr := a.appenderOptions()
	if a.job, err = a.newJob(cmd.Flags()); cmp.Or(optionsErr, err) != nil {
		return cmp.Or(optionsErr, err)
	}
	if err := checkAppendDir(a.dir); err != nil {
		return err
	}
	if a.inputs, err = sortInputs(args[1:], a.follow); err != nil {
		return err
	}
	server, err := listenForMetrics(a.metricsAddr)
	if err != nil {
		return err
	}
	defer server.close()
	if err := a.open(options); err != nil {
		return err
	}
	// A signal ends the reading. What has been read is still stored, unless the disk stays full.
	ctx := catchSignals(cmd.Context(), a.abandoned)
	readErr := a.read(a.job.Writer.Start(ctx), server)
	writeErr := a.job.Writer.Close(ctx)
	if ctx.Err() != nil && len(a.inputs.read) == 0 && ingest.CanPass(writeErr) {
		notef("stopped while appending failed; the next run reads the rest of the files")
		writeErr = nil
	}
	if errors.Is(readErr, context.Canceled) {
		readErr = nil
	}
	return a.conclude(cmp.Or(writeErr, a.output.close(ctx), readErr))
}

func (a *appendCommand) open(options []appender.Option) (err error) {
	giveUp := a.inputs.size > 0
	if a.shared {
		a.output, err = openSharedOutput(a.dir, options, giveUp)
	} else {
		a.output, err = openOwnOutput(a.dir, options)
	}
	if err == nil {
		a.job.Writer = &ingest.Writer{
			Append: a.output.append, MaxCount: int(a.batchSize), MaxBytes: a.output.batchBytes(),
			Timeout: a.batchTimeout, GiveUp: giveUp, Notef: notef,
		}
	}
	return err
}

// read takes the inputs one after another or, with --follow, side by side.
func (a *appendCommand) read(ctx context.Context, server *metricsServer) error {
	follower, err := a.newFollower(ctx)
	if err != nil {
		return err
	}
	appendMetrics{a.dir, a.job, a.output, follower}.serve(server)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go a.watchOutput(ctx)
	if slices.Contains(a.inputs.read, "-") && screen.IsTerminal(os.Stdin) {
		notef("type one message a line; Ctrl-D ends")
	}
	if a.inputs.size > 0 {
		defer stderr.Progress("appending", humanize.Size, func() (int64, int64) { return a.job.BytesRead(), a.inputs.size })()
	}
	readers, ctx := errgroup.WithContext(ctx)
	if !a.follow {
		readers.SetLimit(1)
	}
	for _, path := range a.inputs.read {
		readers.Go(func() error { return a.job.Read(ctx, path, a.follow) })
	}
	if follower != nil {
		readers.Go(func() error { return follower.Run(ctx) })
	}
	return readers.Wait()
}

// newFollower returns nil if no file is followed.
func (a *appendCommand) newFollower(ctx context.Context) (*follow.Follower, error) {
	if len(a.inputs.followed) == 0 {
		return nil, nil
	}
	saved, err := a.output.checkpoints(ctx)
	if err != nil {
		return nil, err
	}
	return follow.New(a.job, a.dir, a.inputs.followed, followStarts[a.from], saved)
}

// watchOutput ends a run whose appender has failed while the input is silent.
func (a *appendCommand) watchOutput(ctx context.Context) {
	for tick := time.Tick(time.Second); a.output.err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
	a.job.Writer.Fail(a.output.err())
}

func (a *appendCommand) conclude(err error) error {
	status := a.job.Writer.Status()
	if err == nil {
		if screen.IsTerminal(os.Stderr) {
			notef("appended %s to %s", humanize.Plural(status.Stored, "message"), a.dir)
		}
		return nil
	}
	text := a.output.kept(status.Stored)
	if status.Waiting > 0 && a.inputs.size == 0 && len(a.inputs.read) > 0 {
		text += fmt.Sprintf(" Abandoned %s that had been read.", humanize.Plural(status.Waiting, "message"))
	}
	return advised(err, "%s", strings.TrimSpace(text+"\n"+inputAdvice(err, a.dir)))
}

func checkAppendDir(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return usagef("%q is a file: the queue's directory comes first, as in 'qdump append DIR %s'", dir, quote(dir))
	}
	if chronicle.IsQueue(dir) {
		return usagef("%s holds a Chronicle queue, which qdump only reads: append to another directory", quote(dir))
	}
	return nil
}

// sortInputs finds a mistyped path before anything is created or stored. A followed path need not exist.
func sortInputs(paths []string, following bool) (in appendInputs, err error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	allFiles := !following
	for _, path := range paths {
		info, err := os.Stdin.Stat()
		if path != "-" {
			info, err = os.Stat(path)
		}
		switch {
		case !following && err == nil && info.IsDir():
			return in, advised(fmt.Errorf("%s is a directory, not a file to read", ingest.DisplayName(path)), "Nothing was appended.")
		case following && (slices.Contains(in.read, path) || slices.Contains(in.followed, path)):
			return in, usagef("%s is named twice", ingest.DisplayName(path))
		case following && (err != nil || !isStream(path, info)):
			if path == "-" {
				path = standardInputPath()
			}
			if err := follow.CheckGlob(path); err != nil {
				return in, usageError{err}
			}
			in.followed = append(in.followed, path)
		case err != nil:
			return in, advised(err, "Nothing was appended.")
		default:
			in.read, in.size, allFiles = append(in.read, path), in.size+info.Size(), allFiles && info.Mode().IsRegular()
		}
	}
	if !allFiles {
		in.size = 0
	}
	return in, nil
}

func isStream(path string, info os.FileInfo) bool {
	return info.Mode()&(os.ModeNamedPipe|os.ModeDevice) != 0 || path == "-" && !info.Mode().IsRegular()
}

// standardInputPath names the file that standard input comes from.
func standardInputPath() string {
	if path, err := filepath.EvalSymlinks("/dev/stdin"); err == nil {
		return path
	}
	return "/dev/stdin"
}

func (a *appendCommand) abandoned() string {
	pending, _ := a.output.pending()
	text := humanize.Plural(a.job.Writer.Status().Waiting+pending, "message")
	if held := a.job.BytesHeld(); held > 0 {
		text += " and up to " + humanize.Size(held) + " more of input"
	}
	return text
}

func inputAdvice(err error, dir string) string {
	var bad *ingest.InputError
	switch {
	case !errors.As(err, &bad):
		return advice(err, dir)
	case errors.Is(err, codec.ErrNoMessage):
		return "--input jsonl reads what '--output jsonl' wrote.\nTo store any other JSON lines as they are, leave it out."
	case bad.Format == ingest.Len32:
		return "--input len32 reads what '--output len32' wrote:\na 4-byte little-endian length before each message."
	}
	return ""
}
