package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func TestCheckpointsAreListedAndRemoved(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	for name, value := range map[string]string{"text": "offset 42", "bytes\x1b[2J": "\x00\x01"} {
		_, err := a.AppendWithCheckpoint(nil, name, []byte(value))
		require.NoError(t, err)
	}
	out, err := exec.Command("qdump", "info", dir).Output()
	require.NoError(t, err)
	assert.Regexp(t, `0x0001\ntext +9 B +offset 42\n`, string(out))
	assert.NotContains(t, string(out), "\x1b")
	require.Error(t, exec.Command("qdump", "checkpoints", "rm", dir, "text").Run(), "an appender is running")
	require.NoError(t, a.Close())

	require.NoError(t, exec.Command("qdump", "checkpoints", "rm", dir, "text").Run())
	require.Error(t, exec.Command("qdump", "checkpoints", "rm", dir, "text").Run())
	left, err := queue.Checkpoints(dir)
	require.NoError(t, err)
	assert.Len(t, left, 1)
}
