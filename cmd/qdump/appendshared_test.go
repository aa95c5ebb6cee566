package main

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func TestAThousandShortSharedRunsAllSucceed(t *testing.T) {
	t.Parallel()
	const runs = 1000
	dir := testq.Dir(t)
	var group errgroup.Group
	group.SetLimit(12)
	for i := range runs {
		group.Go(func() error {
			cmd := exec.Command("qdump", "append", dir, "--shared")
			cmd.Stdin = strings.NewReader(fmt.Sprintf("%d first\n%[1]d second\n", i))
			if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
				return fmt.Errorf("run %d: %v: %s", i, err, out) //nolint:errorlint // err may be nil
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())

	msgs, seen := testq.ReadAll(t, dir), map[string]bool{}
	require.Len(t, msgs, 2*runs)
	for i := 0; i < len(msgs); i += 2 {
		run, _ := strings.CutSuffix(msgs[i], " first")
		require.Equal(t, run+" second", msgs[i+1])
		seen[run] = true
	}
	assert.Len(t, seen, runs)
	left, err := queue.Checkpoints(dir)
	require.NoError(t, err)
	assert.Less(t, len(left), runs/10)
}

func TestSharedWritersOutliveTheOneWithTheAppender(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	first := start(t, "append", dir, "--shared")
	first.send("one\n")
	waitForMessages(t, dir, 1)
	second := start(t, "append", dir, "--shared")
	second.send("two\n")
	waitForMessages(t, dir, 2)
	first.signal(syscall.SIGKILL)
	second.send("three\n")
	require.NoError(t, second.stdin.Close())
	assert.Zero(t, second.wait(), second.stderr.String())
	assert.Equal(t, []string{"one", "two", "three"}, testq.ReadAll(t, dir))
}

func TestASignalEndsTheWaitForAStoppedSharedWriter(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	first := start(t, "append", dir, "--shared")
	first.send("one\n")
	waitForMessages(t, dir, 1)
	second := start(t, "append", dir, "--shared", "--metrics-addr", "127.0.0.1:0")
	second.send("two\n")
	waitForMessages(t, dir, 2)
	first.signal(syscall.SIGSTOP)
	waitFor(t, "a message waits", func() bool {
		second.send("more\n")
		return !strings.Contains(appendPage(t, second, "/metrics"), fmt.Sprintf("pending_messages{queue=%q} 0\n", dir))
	})
	second.signal(syscall.SIGTERM)
	assert.Equal(t, 1, second.wait(), second.stderr.String())
}

func TestSharedIsRefusedBesideAnAppenderThatDoesNotShare(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	start(t, "append", dir).send("one\n")
	waitForMessages(t, dir, 1)
	p := start(t, "append", dir, "--shared")
	assert.Equal(t, 1, p.wait())
	assert.Contains(t, p.stderr.String(), "give it --shared too")
}
