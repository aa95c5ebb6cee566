//go:build !portable

package sys

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestLeaveMovesAThreadAndKeepsItsCores(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &before))
	if filtered, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); filtered != 0 || before.Count() < 2 {
		t.Skip("the thread may not move")
	}
	moves := 0
	for range 100 {
		core := Core()
		require.True(t, before.IsSet(core))
		if Leave(core); Core() != core {
			moves++
		}
	}
	assert.Greater(t, moves, 50) // the scheduler may move it back
	require.NoError(t, unix.SchedGetaffinity(0, &after))
	assert.Equal(t, before, after)
}
