package follow

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// obeyPermissions makes file modes apply to this goroutine even if it runs as root. Its thread ends with it.
func obeyPermissions(t *testing.T) {
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	require.NoError(t, unix.Capget(&header, &sets[0]))
	sets[0].Effective &^= 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH
	require.NoError(t, unix.Capset(&header, &sets[0]))
}

func TestAFileThatMayNotBeReadIsReportedAndTriedAgain(t *testing.T) {
	for _, patterns := range [][]string{{"open.log", "secret.log"}, {"*.log"}} {
		t.Run(patterns[0], func(t *testing.T) {
			r := newRig(t, patterns...)
			obeyPermissions(t)
			chmod := func(mode os.FileMode) { require.NoError(t, os.Chmod(r.path("secret.log"), mode)) }
			const denied = "secret.log: permission denied; trying again"
			r.write("secret.log", "b\n")
			chmod(0o200)
			r.write("open.log", "a\n")
			r.expect("a")
			assert.Equal(t, 1, strings.Count(r.said(), denied), r.said())
			assert.Contains(t, r.follower.Status().Paths, PathStatus{Path: r.path("secret.log")})
			chmod(0o600)
			r.expect("a|b")
			assert.Contains(t, r.said(), "secret.log can be read now")

			// A file that has a checkpoint keeps its place meanwhile.
			r.kill()
			chmod(0o200)
			r.write("secret.log", "d\n")
			r.write("open.log", "c\n")
			r.expect("a|b|c")
			assert.Equal(t, 2, strings.Count(r.said(), denied), r.said())
			chmod(0o600)
			r.expect("a|b|c|d")
			assert.Zero(t, r.follower.Status().LostFiles, r.said())
		})
	}
}
