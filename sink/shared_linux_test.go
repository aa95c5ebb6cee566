package sink

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
)

// writeAsChild reports whether this is a child. If so, it has tried to write a message, and printed the result.
func writeAsChild(t *testing.T) bool {
	dir, ok := inChild()
	if ok {
		s, err := Open(dir, WithShared())
		if err == nil {
			emit(t, s, "child")
			err = s.Close(bg)
		}
		fmt.Println("result:", err)
	}
	return ok
}

func TestOnlyThoseWhoMayWriteTheFilesCanJoin(t *testing.T) {
	if writeAsChild(t) {
		return
	} else if os.Geteuid() != 0 {
		t.Skip("only root can run a process as another user")
	}
	const group, user = 54321, 54322
	parent := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(parent), 0o755))
	require.NoError(t, os.Chmod(parent, 0o755))
	program, err := os.ReadFile(os.Args[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(parent, "test"), program, 0o755))

	for mode, want := range map[fs.FileMode]string{0o660: "result: <nil>", 0o640: "permission denied"} {
		dir := filepath.Join(parent, mode.String())
		testq.Write(t, dir, 0)
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, file := range append(files, dir) {
			require.NoError(t, os.Chown(file, 0, group))
			require.NoError(t, os.Chmod(file, mode))
		}
		require.NoError(t, os.Chmod(dir, 0o770))
		openShared(t, dir)

		cmd := childCommand(t, dir)
		cmd.Path, cmd.Dir = filepath.Join(parent, "test"), parent
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{group}}}
		out, err := cmd.Output()
		require.NoError(t, err, "%s", out)
		assert.Contains(t, string(out), want)
		assert.Equal(t, mode == 0o660, len(testq.ReadAll(t, dir)) == 1)
	}
}

// The child shares nothing with the holder but the directory, which it sees at another path.
func TestAWriterInAnotherContainerCanJoin(t *testing.T) {
	if dir, ok := inChild(); ok {
		require.NoError(t, syscall.Mount(os.Getenv("SINK_TEST_VOLUME"), dir, "", syscall.MS_BIND, ""))
		writeAsChild(t)
		return
	}
	dir := testq.Dir(t)
	openShared(t, dir)
	cmd := childCommand(t, t.TempDir())
	cmd.Env = append(cmd.Env, "SINK_TEST_VOLUME="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC, Unshareflags: syscall.CLONE_NEWNS}
	out, err := cmd.Output()
	if cmd.Process == nil {
		t.Skip("this process may not make namespaces:", err)
	}
	require.NoError(t, err, "%s", out)
	assert.Equal(t, []string{"child"}, testq.ReadAll(t, dir))
}
