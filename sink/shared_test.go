package sink

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func openShared(t *testing.T, dir string, opts ...Option) *Sink {
	t.Helper()
	return openTestSink(t, dir, append(opts, WithShared())...)
}

// childWriter is this test in another process, where it has called serveAsChild.
type childWriter struct {
	*exec.Cmd
	stdin io.Closer
}

func childCommand(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env, cmd.Stderr = append(os.Environ(), "SINK_TEST_QUEUE="+dir, "GORACE=atexit_sleep_ms=0"), os.Stderr
	return cmd
}

func startChild(t *testing.T, dir string) childWriter {
	cmd := childCommand(t, dir)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	c := childWriter{cmd, stdin}
	t.Cleanup(c.kill)
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	require.Equal(t, "ready\n", line)
	return c
}

func (c childWriter) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

// serveAsChild reports whether this is a child. If so, it has opened a shared sink, written "child", called prepare and waited for its end.
func serveAsChild(t *testing.T, prepare func(), opts ...Option) bool {
	dir, ok := inChild()
	if ok {
		s := openShared(t, dir, opts...)
		emit(t, s, "child")
		require.NoError(t, s.Flush(bg))
		prepare()
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	return ok
}

// leftovers returns the checkpoints and files that stand for writers.
func leftovers(t *testing.T, dir string) []string {
	all, _ := filepath.Glob(filepath.Join(dir, ".writer*"))
	checkpoints, err := queue.Checkpoints(dir)
	assert.NoError(t, err)
	for _, c := range checkpoints {
		all = append(all, c.Name)
	}
	return all
}

func TestSharedWritersComeAndGo(t *testing.T) {
	expectGoroutinesGone(t)
	const lanes, runs, each = 6, 10, 50
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 50), "q") // too long for a socket's address
	var all sync.WaitGroup
	for lane := range lanes {
		all.Go(func() {
			for run := range runs {
				s, err := Open(dir, WithShared(), WithBatchSize(7))
				if !assert.NoError(t, err) {
					return
				}
				for i := range each {
					assert.NoError(t, s.Emit(bg, fmt.Appendf(nil, "%d %04d", lane, run*each+i)))
				}
				assert.NoError(t, s.Close(bg))
				assert.Zero(t, s.Stats().Failures, "a change of holder is no failure")
			}
		})
	}
	all.Wait()
	got := testq.ReadAll(t, dir)
	require.Len(t, got, lanes*runs*each)
	slices.SortStableFunc(got, func(a, b string) int { return int(a[0]) - int(b[0]) })
	assert.True(t, slices.IsSorted(got), "each writer's messages keep their order")
	assert.Len(t, slices.Compact(got), lanes*runs*each)
	require.NoError(t, openShared(t, dir).Close(bg))
	assert.Empty(t, leftovers(t, dir))
	testq.ExpectSound(t, dir)
}

func TestFlushMeansDurableForEveryWriter(t *testing.T) {
	dir := testq.Dir(t)
	for i, s := range []*Sink{openShared(t, dir, manualSync), openShared(t, dir), openShared(t, dir, WithoutWorker())} {
		_, err := s.Write([]byte("visible"))
		require.NoError(t, err)
		require.EqualValues(t, i+1, testq.Info(t, dir).Next)
		require.EqualValues(t, i, testq.Info(t, dir).Durable)
		require.NoError(t, s.Flush(bg))
		require.EqualValues(t, i+1, testq.Info(t, dir).Durable)
	}
}

func TestABatchThatAKilledHolderAppendedIsNotRepeated(t *testing.T) {
	dieAfterTheNextAppend := func() {
		sys.Intercept(func(c sys.Call, do func() error) error {
			if c.Op == sys.OpSync || c.Op == sys.OpSyncRange {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
				select {}
			}
			return do()
		})
	}
	if serveAsChild(t, dieAfterTheNextAppend, WithAppender(appender.WithSyncEveryAppend())) {
		return
	}
	dir := testq.Dir(t)
	holder := startChild(t, dir)
	s, other := openShared(t, dir), openShared(t, dir)
	emit(t, s, "in doubt")
	require.ErrorContains(t, holder.Wait(), "killed")
	emit(t, s, "after")
	require.NoError(t, s.Flush(bg))
	emit(t, other, "other")
	require.NoError(t, other.Flush(bg))
	assert.Equal(t, []string{"child", "in doubt", "after", "other"}, testq.ReadAll(t, dir))
	assert.Zero(t, s.Stats().Failures)
}

func TestAnIdleWriterTakesOverAndDeadWritersAreForgotten(t *testing.T) {
	if serveAsChild(t, func() {}) {
		return
	}
	dir := testq.Dir(t)
	holder, joined, stopped := startChild(t, dir), startChild(t, dir), startChild(t, dir)
	openShared(t, dir)
	require.Len(t, leftovers(t, dir), 3*2+1)
	joined.kill()
	eventually(t, "a killed writer is forgotten", func() bool { return len(leftovers(t, dir)) == 2*2+1 })

	epoch := testq.Info(t, dir).Epoch
	stop(t, stopped)
	holder.kill()
	eventually(t, "another has the queue", func() bool { return testq.Info(t, dir).Epoch > epoch })
	eventually(t, "the holder is forgotten, and the stopped writer is not", func() bool { return len(leftovers(t, dir)) == 2+1 })
}

func stop(t *testing.T, c childWriter) {
	require.NoError(t, c.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(c.Process.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(t, err)
}

func TestAStoppedHolderIsAStall(t *testing.T) {
	if serveAsChild(t, func() {}) {
		return
	}
	dir := testq.Dir(t)
	holder := startChild(t, dir)
	stop(t, holder)
	s := openShared(t, dir, WithMemoryLimit(1<<20), WithStallBounds(50*ms, 0))
	accepted := fillUp(t, s, make([]byte, 1000))
	assert.InDelta(t, 1000, accepted, 50)
	eventually(t, "it reports a stall", func() bool { return s.Stall().Reason == NoProgress })

	impatient := openShared(t, dir)
	emit(t, impatient, "given up")
	ctx, cancel := context.WithTimeout(bg, 50*ms)
	defer cancel()
	require.ErrorContains(t, impatient.Close(ctx), "gave up 1 message")

	require.NoError(t, holder.Process.Signal(syscall.SIGCONT))
	require.NoError(t, s.Flush(bg))
	assert.Len(t, slices.DeleteFunc(testq.ReadAll(t, dir), func(m string) bool { return len(m) != 1000 }), accepted)
}

func TestAWriterThatSendsNonsenseHoldsUpNobody(t *testing.T) {
	dir := testq.Dir(t)
	holder, joined := openShared(t, dir), openShared(t, dir)
	t.Chdir(dir) // for a short path to the socket
	header := func(kind byte, changeBytes, packedBytes string) string {
		return "CQW\x01" + string(kind) + "\x00\x00\x00" + strings.Repeat("\x01", 32) + changeBytes + packedBytes
	}
	const none = "\x00\x00\x00\x00"
	for _, c := range []struct{ sent, answer string }{
		{"", ""},
		{"CQ", ""},
		{header(0, none, "\x00\x00\x00\x08") + "a part of 128 MiB", ""},
		{strings.Repeat(header(1, none, none), 500), ""}, // and it reads no replies
		{strings.Repeat("GET / HTTP/1.1\r\n", 10), "does not understand"},
		{header(0, none, "\xff\xff\xff\xff"), "does not understand"},
		{header(9, none, none), "does not understand"},
		{header(2, none, none), "not whole"},
		{header(0, "\x01\x00\x00\x00", none) + "x", "not whole"},
	} {
		conn, err := net.Dial("unix", "writers.sock")
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Write([]byte(c.sent))
		require.NoError(t, err)
		if c.answer != "" {
			answer, _ := io.ReadAll(conn)
			assert.Contains(t, string(answer), c.answer)
		}
	}
	for _, s := range []*Sink{joined, holder} {
		emit(t, s, "sense")
		require.NoError(t, s.Close(bg))
	}
	assert.Equal(t, []string{"sense", "sense"}, testq.ReadAll(t, dir))
}

func TestSharedAndOtherAppendersExcludeEachOther(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	s := openShared(t, dir)
	_, err := Open(dir)
	require.ErrorIs(t, err, queue.ErrLocked)
	require.NoError(t, s.Close(bg))

	testq.Appender(t, dir)
	_, err = Open(dir, WithShared())
	require.ErrorIs(t, err, queue.ErrLocked)
	require.ErrorContains(t, err, "does not share")
	assert.Empty(t, leftovers(t, dir))

	_, err = Open(filepath.Join(t.TempDir(), "q"), WithShared(), WithAppender(appender.WithSegmentSize(1)))
	require.ErrorContains(t, err, "segment size")
}

func TestTheHoldersDiskErrorsReachOtherWriters(t *testing.T) {
	dir := testq.Dir(t)
	full := failCalls(t, syscall.ENOSPC, sys.OpReserve, sys.OpCreate)
	openShared(t, dir, manualSync)
	s, large := openShared(t, dir, manualSync), strings.Repeat("x", 8<<20)
	full.Store(true)
	emit(t, s, large)
	require.ErrorIs(t, s.Flush(bg), syscall.ENOSPC)
	full.Store(false)
	eventually(t, "a flush succeeds", func() bool { return s.Flush(bg) == nil })

	broken := failCalls(t, syscall.EIO, sys.OpSync, sys.OpSyncRange)
	broken.Store(true)
	emit(t, s, "a")
	require.ErrorIs(t, s.Flush(bg), syscall.EIO)
	emit(t, s, "b")
	broken.Store(false)
	eventually(t, "a flush succeeds", func() bool { return s.Flush(bg) == nil })
	assert.True(t, slices.Equal([]string{large, "a", "b"}, testq.ReadAll(t, dir)))
	assert.EqualValues(t, 3, testq.Info(t, dir).Durable)
}
