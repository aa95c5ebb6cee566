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
	"github.com/chronq/chronq/queue"
)

func waitForMessages(t *testing.T, dir string, n uint64) {
	t.Helper()
	waitFor(t, fmt.Sprint(n, " messages are in the queue"), func() bool {
		s, err := queue.Info(dir)
		return err == nil && s.Next >= n
	})
}

func tailerNext(t *testing.T, dir string) int {
	t.Helper()
	s, err := queue.Info(dir)
	require.NoError(t, err)
	return int(s.Tailers[0].Next)
}

// startIntoPipe returns the reading end of qdump's standard output.
func startIntoPipe(t *testing.T, args ...string) (*process, *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	t.Cleanup(func() { r.Close() })
	return startWith(t, func(cmd *exec.Cmd) { cmd.Stdout = w }, args...), r
}

func readBytes(t *testing.T, r io.Reader, n int) string {
	t.Helper()
	buf := make([]byte, n)
	_, err := io.ReadFull(r, buf)
	require.NoError(t, err)
	return string(buf)
}

// bigQueue holds more than any pipe does.
func bigQueue(t *testing.T) (dir, text string) {
	dir, text = testq.Dir(t), numbered(0, 150_000)
	run(t, text, "append", dir)
	return dir, text
}

const lineBytes = len("line 0000000\n")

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
		assert.Empty(t, p.stderr.String())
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

func TestFirstSignalFlushesWhileInputIsSilent(t *testing.T) {
	t.Parallel()
	for sig, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		dir := testq.Dir(t)
		p := start(t, "append", dir, "--batch-size", "2", "--batch-timeout", "1h", "--multiline", "indent", "--multiline-timeout", "1h")
		// One write, so all of it has been read once the first batch is in.
		p.send("a\nb\nin a batch\nopen\n block\n half a li")
		waitForMessages(t, dir, 2)
		p.signal(sig)
		assert.Equal(t, code, p.wait())
		assert.Equal(t, []string{"a", "b", "in a batch", "open\n block\n half a li"}, testq.ReadAll(t, dir))
		assert.Empty(t, p.stderr.String())
	}
}

func TestSignalInABurstLosesNothingThatWasRead(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	dir, text := testq.Dir(t), numbered(0, 400_000)
	p := startWith(t, func(cmd *exec.Cmd) { cmd.Stdin = r }, "append", dir)
	unread := make(chan []byte)
	go func() {
		<-p.ended
		rest, _ := io.ReadAll(r)
		unread <- rest
	}()
	// Small writes are atomic, so the pipe never holds half a line.
	const piece = 20 * lineBytes
	for at := 0; at < len(text); at += piece {
		if at == len(text)/4 {
			p.signal(syscall.SIGTERM)
		}
		_, err = io.WriteString(w, text[at:at+piece])
		require.NoError(t, err)
	}
	assert.Equal(t, 143, p.wait())
	require.NoError(t, w.Close())
	assert.True(t, text == run(t, "", dir)+string(<-unread), "stored and unread do not add up to the input")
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

func TestInterruptedDumpResumesExactly(t *testing.T) {
	t.Parallel()
	dir, text := bigQueue(t)
	for name, flags := range map[string][]string{"serial": nil, "parallel": {"--parallel=2"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, r := startIntoPipe(t, append(flags, dir, "--name", name)...)
			first := readBytes(t, r, 1)
			p.signal(syscall.SIGINT)
			// With the pipe left full, it cannot run to the end before it hears the signal.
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

func TestFollowingAFIFOOutlastsItsWriters(t *testing.T) {
	t.Parallel()
	dir, fifo := testq.Dir(t), filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	p := start(t, "append", dir, "-f", fifo, "--batch-timeout", "0")
	require.NoError(t, os.WriteFile(fifo, []byte("a\n"), 0))
	waitForMessages(t, dir, 1)
	w, err := os.OpenFile(fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer w.Close()
	_, err = w.WriteString("b\n")
	require.NoError(t, err)
	waitForMessages(t, dir, 2)
	assert.False(t, p.hasEnded())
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

func TestBatchTimeoutHoldsUnderATrickle(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	p := start(t, "append", dir, "--batch-size", "1,000,000")
	// Lines come faster than the timeout, so a timer that each one restarted would never fire.
	waitFor(t, "a batch goes", func() bool {
		p.send("drip\n")
		s, err := queue.Info(dir)
		return err == nil && s.Next > 0
	})
	require.NoError(t, p.stdin.Close())
	assert.Zero(t, p.wait())
}

func TestOpenBlockIsFlushedAfterSilence(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	p := start(t, "append", dir, "--multiline", "timestamp", "--multiline-timeout", "20ms", "--batch-timeout", "0")
	p.send("12:00:00 failed\nwhy\n")
	waitForMessages(t, dir, 1)
	require.NoError(t, p.stdin.Close())
	assert.Zero(t, p.wait())
	assert.Equal(t, []string{"12:00:00 failed\nwhy"}, testq.ReadAll(t, dir))
}

func TestAppendFollowsARotatingFile(t *testing.T) {
	t.Parallel()
	dir, file := testq.Dir(t), filepath.Join(t.TempDir(), "app.log")
	require.NoError(t, os.WriteFile(file, []byte("old\n"), 0o600))
	p := start(t, "append", dir, "--follow", file, "--batch-timeout", "0")
	waitForMessages(t, dir, 1)
	require.NoError(t, os.Rename(file, file+".1"))
	require.NoError(t, os.WriteFile(file, []byte("new\n"), 0o600))
	waitForMessages(t, dir, 2)
	p.signal(syscall.SIGINT)
	assert.Equal(t, 130, p.wait())
	assert.Equal(t, []string{"old", "new"}, testq.ReadAll(t, dir))
	assert.Contains(t, p.stderr.String(), "app.log was rotated")
}

func TestSignalEndsTheWaitForAFIFOsWriter(t *testing.T) {
	t.Parallel()
	dir, fifo := testq.Dir(t), filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	p := start(t, "append", dir, "-", fifo, "--batch-timeout", "0")
	p.send("a\n")
	require.NoError(t, p.stdin.Close())
	waitForMessages(t, dir, 1)
	p.signal(syscall.SIGTERM)
	assert.Equal(t, 143, p.wait())
}

func TestLocksSayWhatToDo(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	start(t, "append", dir, "--batch-timeout", "0").send("a\n")
	waitForMessages(t, dir, 1)
	waitForText(t, &start(t, dir, "-f", "--name", "n").stdout, "a\n")
	for _, args := range [][]string{{"append", dir}, {dir, "--name", "n"}, {"tailers", "rm", dir, "n"}, {"tailers", "set", dir, "n", "0"}} {
		p := start(t, args...)
		assert.Equal(t, 1, p.wait(), args)
		assert.Regexp(t, `locked(?s:.*)[Ss]top`, p.stderr.String(), args)
	}
	assert.Regexp(t, `Appender +running`, run(t, "", "info", dir))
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

// limitFileSize stands in for a full disk. The limit is 4 or 8 MiB, by the shell's block size.
func limitFileSize(cmd *exec.Cmd) {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 8192 && exec "$@"`, "sh"}, cmd.Args...)
}

func TestAppendOfAFileFailsWhenTheDiskDoes(t *testing.T) {
	t.Parallel()
	for _, megabytes := range []int{9, 30} { // within what the sink can hold, and beyond
		dir, file := filepath.Join(t.TempDir(), "q"), filepath.Join(t.TempDir(), "in")
		require.NoError(t, os.WriteFile(file, []byte("fits\n"+strings.Repeat("x", megabytes<<20)+"\nafter\n"), 0o600))
		p := startWith(t, limitFileSize, "append", dir, file)
		assert.Equal(t, 1, p.wait())
		assert.Regexp(t, `file too large\n  Stored the 1 message before it`, p.stderr.String())
		assert.Equal(t, []string{"fits"}, testq.ReadAll(t, dir))
	}
}

func TestAppendHoldsWhatItCannotStoreUntilASecondSignal(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "q")
	p := startWith(t, limitFileSize, "append", dir)
	p.send("fits\n" + strings.Repeat("x", 9<<20) + "\n")
	waitForText(t, &p.stderr, "file too large")
	p.signal(syscall.SIGTERM)
	waitForText(t, &p.stderr, "signal again")
	p.signal(syscall.SIGINT)
	assert.Equal(t, 130, p.wait())
	assert.Contains(t, p.stderr.String(), "abandoning 1 message\n")
	assert.Equal(t, []string{"fits"}, testq.ReadAll(t, dir))
}
