package appender_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

const streamLength = 300_000

// roles are what the test binary does as a child. Each prints a line when it is ready.
var roles = map[string]func(dir string) error{
	// hold keeps the lock, and starts a process that outlives it. Both end with their input.
	"hold": func(dir string) error {
		a, err := appender.Open(dir)
		if err != nil {
			return err
		}
		if _, err := a.Append([]byte(testq.Message(0))); err != nil {
			return err
		}
		child := exec.Command("cat")
		child.Stdin = os.Stdin
		if err := child.Start(); err != nil {
			return err
		}
		fmt.Println("ready")
		return child.Wait()
	},
	// watch spins right behind the appender, where a frame published too early would fail its checksum.
	"watch": func(dir string) error {
		r, err := tailer.Open(dir, tailer.BusySpin())
		if err != nil {
			return err
		}
		fmt.Println("ready")
		for i := range uint64(streamLength) {
			msg, err := r.Next(context.Background())
			if err != nil {
				return err
			}
			if msg.Index != i || !bytes.Equal(msg.Data, streamed(nil, i)) {
				return fmt.Errorf("wanted index %d, got %d: %x", i, msg.Index, msg.Data)
			}
		}
		return nil
	},
	"read": func(dir string) error {
		r, err := tailer.Open(dir)
		if err != nil {
			return err
		}
		if _, err := queue.Info(dir); err != nil {
			return err
		}
		if _, err := tailer.Open(dir, tailer.Named("a")); !os.IsPermission(err) {
			return fmt.Errorf("a name needs write permission, but: %w", err)
		}
		fmt.Println("ready")
		_, err = r.Next(context.Background())
		return err
	},
}

func streamed(b []byte, index uint64) []byte {
	for range 1 + index%11 + index%1000/999*200 {
		b = binary.LittleEndian.AppendUint64(b, index)
	}
	return b
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv("CHRONQ_TEST_ROLE")]; role != nil {
		if err := role(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// start runs the test binary in a role, and returns when it is ready.
func start(t *testing.T, role string, cmd *exec.Cmd) *exec.Cmd {
	testq.SkipIfEmulated(t, "it cannot start its own binary")
	input, keepOpen, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), "CHRONQ_TEST_ROLE="+role), input, os.Stderr
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = keepOpen.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	_, err = bufio.NewReader(out).ReadString('\n')
	require.NotErrorIs(t, err, io.EOF)
	return cmd
}

func TestAnotherProcessSeesOnlyWholeMessages(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithSegmentSize(1<<20))
	watcher := start(t, "watch", exec.Command(os.Args[0], dir))
	var err error
	for i := uint64(0); i < streamLength && err == nil; i++ {
		switch i % 10 {
		case 3:
			_, err = a.AppendAll([][]byte{streamed(nil, i), streamed(nil, i+1)})
			i++
		case 6:
			_, err = a.AppendInPlace(2000, func(window []byte) (int, error) { return len(streamed(window[:0], i)), nil })
		default:
			_, err = a.Append(streamed(nil, i))
		}
	}
	require.NoError(t, err)
	require.NoError(t, watcher.Wait())
}

func TestTheLockLivesAndDiesWithItsProcess(t *testing.T) {
	dir := testq.Dir(t)
	holder := start(t, "hold", exec.Command(os.Args[0], dir))
	require.NoError(t, holder.Process.Signal(syscall.SIGSTOP))
	_, err := appender.Open(dir)
	require.ErrorIs(t, err, queue.ErrLocked)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = appender.OpenWait(ctx, dir)
	require.ErrorIs(t, err, queue.ErrLocked)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.True(t, testq.Info(t, dir).AppenderAlive)

	require.NoError(t, holder.Process.Kill())
	require.Error(t, holder.Wait())
	assert.False(t, testq.Info(t, dir).AppenderAlive)
	a := testq.Appender(t, dir) // while the holder's child lives
	assert.True(t, a.Recovered().Unclean)
	assert.EqualValues(t, 1, a.NextIndex())
}

func TestAStandbyTakesOver(t *testing.T) {
	dir := testq.Dir(t)
	holder := start(t, "hold", exec.Command(os.Args[0], dir))
	time.AfterFunc(10*time.Millisecond, func() { _ = holder.Process.Kill() })
	a, err := appender.OpenWait(t.Context(), dir)
	require.NoError(t, err)
	testq.Fill(t, a, 1)
	require.NoError(t, a.Close())
	testq.Expect(t, testq.Tailer(t, dir), 0, 2)
}

func TestAnotherUserNeedsOnlyReadPermission(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can start a process as another user")
	}
	home := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(home), 0o755))
	require.NoError(t, os.Chmod(home, 0o755))
	self, err := os.ReadFile(os.Args[0])
	require.NoError(t, err)
	cmd := exec.Command(filepath.Join(home, "test"), filepath.Join(home, "q"))
	require.NoError(t, os.WriteFile(cmd.Path, self, 0o755))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: uint32(os.Getgid())}}

	a := testq.Appender(t, cmd.Args[1])
	start(t, "read", cmd)
	time.Sleep(5 * time.Millisecond)
	testq.Fill(t, a, 1)
	require.NoError(t, cmd.Wait())
}

func TestCFillsABatch(t *testing.T) {
	testq.SkipIfEmulated(t, "the C compiler is for another machine")
	cc, err := exec.Command("go", "env", "CC").Output()
	if err == nil {
		_, err = exec.LookPath(strings.Fields(string(cc))[0])
	}
	if err != nil {
		t.Skip("there is no C compiler")
	}
	dir := testq.Dir(t)
	cmd := exec.Command("go", "run", "./testdata/cbatch", dir)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, []string{"from C 0", "from C 1", "from C 2"}, testq.ReadAll(t, dir))
}
