package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
)

func TestFollowerPrintsEveryLineAcrossRolls(t *testing.T) {
	t.Parallel()
	var in, want strings.Builder
	for i := range 20_000 {
		line := strings.Repeat(fmt.Sprint(i, " "), i%23)
		in.WriteString(line + []string{"\n", "\r\n"}[i%2])
		want.WriteString(line + "\n")
	}
	dir := testq.Dir(t)
	followers := []*process{start(t, dir, "-f", "--wait"), start(t, dir, "-f", "--wait", "--parallel=3")}
	run(t, in.String()+"no line end", "append", dir, "--segment-size", "32K")

	assert.Greater(t, len(testq.Segments(t, dir)), 30)
	for _, p := range followers {
		waitForText(t, &p.stdout, "no line end\n")
		p.signal(syscall.SIGTERM)
		assert.Equal(t, 143, p.wait())
		assert.True(t, want.String()+"no line end\n" == p.stdout.String(), "the output differs")
		assert.Empty(t, p.complaints())
	}
}

func TestFollowHonoursBoundsThatLieAhead(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, numbered(0, 5), "append", dir)
	last, ahead := start(t, dir, "-f", "-n", "2", "--limit", "4"), start(t, dir, "-f", "--from", "7", "--to", "8")
	waitForText(t, &last.stdout, numbered(3, 5))
	run(t, numbered(5, 20), "append", dir)

	assert.Zero(t, last.wait())
	assert.Equal(t, numbered(3, 7), last.stdout.String())
	assert.Zero(t, ahead.wait())
	assert.Equal(t, numbered(7, 9), ahead.stdout.String())
	assert.Equal(t, numbered(0, 20), run(t, "", dir, "-f", "--until", time.Now().Add(200*time.Millisecond).Format(time.RFC3339Nano)))
}

func TestSecondSignalQuitsAtOnceAndSaysWhatItAbandons(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, strings.Repeat(strings.Repeat("x", 1000)+"\n", 1000), "append", dir)
	p, r := startIntoPipe(t, dir, "--name", "stuck")
	readBytes(t, r, 1) // the first chunk is larger than the pipe, so qdump is now stuck in a write
	p.signal(syscall.SIGINT)
	waitForText(t, &p.stderr, "signal again")
	p.signal(syscall.SIGTERM)
	assert.Equal(t, 143, p.wait())
	assert.Regexp(t, `abandoning [1-9][\d,]+ messages`, p.stderr.String())
	assert.Zero(t, tailerNext(t, dir))
}

func socketPair(t *testing.T) (r, w *os.File) {
	syscall.ForkLock.RLock() // so that no other test's process inherits them
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	require.NoError(t, syscall.SetsockoptInt(fds[1], syscall.SOL_SOCKET, syscall.SO_SNDBUF, 64<<10))
	r, w = os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	t.Cleanup(func() { r.Close() })
	return r, w
}

func TestInterruptedDumpResumesExactly(t *testing.T) {
	t.Parallel()
	dir, text := bigQueue(t)
	for name, flags := range map[string][]string{"serial": nil, "parallel": {"--parallel=2"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Not a pipe, whose reader has only a second to take what is in it.
			r, w := socketPair(t)
			p := startWith(t, func(cmd *exec.Cmd) { cmd.Stdout = w }, append(flags, dir, "--name", name)...)
			require.NoError(t, w.Close())
			first := readBytes(t, r, 1)
			p.signal(syscall.SIGINT)
			// With the socket left full, it cannot run to the end before it hears the signal.
			waitFor(t, "the signal is heard", func() bool { return p.stderr.String() != "" || p.hasEnded() })
			rest, err := io.ReadAll(r)
			require.NoError(t, err)
			assert.Equal(t, 130, p.wait())
			assert.True(t, text == first+string(rest)+run(t, "", dir, "--name", name))
		})
	}
}

func TestClosedPipeEndsQuietly(t *testing.T) {
	t.Parallel()
	dir, _ := bigQueue(t)
	for _, args := range [][]string{{dir}, {dir, "--parallel"}, {dir, "-r"}, {dir, "-f", "-n", "1"}, {"top", dir, "-d", "10ms"}} {
		p, r := startIntoPipe(t, args...)
		readBytes(t, r, 1)
		r.Close()
		assert.Zero(t, p.wait(), args)
		assert.Empty(t, p.stderr.String(), args)
	}
}

func TestClosedPipeEndsAWait(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, "", "append", dir)
	for _, args := range [][]string{{"top", dir, "--interval", "1h"}, {dir, "-f"}, {filepath.Join(dir, "absent"), "--wait"}} {
		p, r := startIntoPipe(t, args...)
		r.Close()
		assert.Zero(t, p.wait(), args)
		assert.Empty(t, p.stderr.String(), args)
	}
}

func TestSecondSignalQuitsThoughStandardErrorIsStuck(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, strings.Repeat("x", 2<<20)+"\n", "append", dir)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	p := startWith(t, func(cmd *exec.Cmd) { cmd.Stdout, cmd.Stderr = w, w }, dir)
	require.NoError(t, w.Close())
	readBytes(t, r, 1)
	p.signal(syscall.SIGINT)
	p.signal(syscall.SIGTERM)
	assert.Contains(t, []int{130, 143}, p.wait()) // they may arrive in either order
}

func TestUntilWaitsForWhatIsNotYetDurable(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, "synced\n", "append", dir)
	clock := testq.NewClock(time.Now())
	a := testq.Appender(t, dir, appender.WithSyncOnRequest(), appender.WithClock(clock.Now))
	_, err := a.Append([]byte("late"))
	require.NoError(t, err)
	p := start(t, dir, "-f", "--durable", "--until", clock.Now().Format(time.RFC3339Nano))
	waitForText(t, &p.stdout, "synced\n")
	time.Sleep(300 * time.Millisecond) // past the bound
	require.NoError(t, a.Sync())
	assert.Zero(t, p.wait())
	assert.Equal(t, "synced\nlate\n", p.stdout.String())
}

func TestNameCommitsOnlyWhatTheReaderTook(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how much lies in a pipe")
	}
	dir, text := bigQueue(t)
	p, r := startIntoPipe(t, dir, "--name", "head")
	readBytes(t, r, 7*lineBytes+5)
	r.Close()
	assert.Zero(t, p.wait())
	require.Equal(t, 7, tailerNext(t, dir))

	// A follower commits while it is idle, so a kill repeats nothing.
	p, r = startIntoPipe(t, dir, "--name", "head", "-f")
	assert.True(t, text[7*lineBytes:] == readBytes(t, bufio.NewReader(r), len(text)-7*lineBytes))
	waitFor(t, "all is committed", func() bool { return tailerNext(t, dir) == len(text)/lineBytes })
	p.signal(syscall.SIGKILL)
}

func TestNameDoesNotTrustAReaderThatHasStalled(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how much lies in a pipe")
	}
	dir := testq.Dir(t)
	run(t, "a\nb\nc\n", "append", dir)
	p, r := startIntoPipe(t, dir, "--name", "slow")
	readBytes(t, r, 2)
	time.Sleep(1200 * time.Millisecond)
	require.False(t, p.hasEnded())
	p.signal(syscall.SIGTERM)
	assert.Equal(t, 143, p.wait())
	assert.Equal(t, 1, tailerNext(t, dir))
}

func TestDurableLeavesOutWhatIsNotSynced(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, "synced\n", "append", dir)
	testq.Fill(t, testq.Appender(t, dir, appender.WithSyncOnRequest()), 1)
	assert.Equal(t, "synced\n", run(t, "", dir, "--durable"))
	assert.Equal(t, "2\n", run(t, "", dir, "--count"))
}

func TestNameCommitsNothingWhenTheWriteFails(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, "a\n", "append", dir)
	readOnly, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer readOnly.Close()
	p := startWith(t, func(cmd *exec.Cmd) { cmd.Stdout = readOnly }, dir, "--name", "n")
	assert.Equal(t, 1, p.wait())
	assert.Zero(t, tailerNext(t, dir))
}

func TestSegmentCutShortUnderADumpIsAnError(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "q")
	run(t, numbered(0, 150_000), "append", dir)
	p, r := startIntoPipe(t, dir)
	readBytes(t, r, 1)
	require.NoError(t, os.Truncate(testq.Segments(t, dir)[0], 4096))
	_, err := io.Copy(io.Discard, r)
	require.NoError(t, err)
	assert.Equal(t, 1, p.wait())
	assert.Contains(t, p.stderr.String(), "cut short")
}
