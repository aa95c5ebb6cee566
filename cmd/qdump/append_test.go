package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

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
		assert.Empty(t, p.complaints())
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

func TestBatchTimeoutHoldsUnderATrickle(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	p := start(t, "append", dir, "--batch-size", "1,000,000", "--batch-timeout", "200ms")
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

// limitFileSize stands in for a full disk. The limit is 4 or 8 MiB, by the shell's block size.
func limitFileSize(cmd *exec.Cmd) {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 8192 && exec "$@"`, "sh"}, cmd.Args...)
}

func TestAppendOfAFileFailsWhenTheDiskDoes(t *testing.T) {
	t.Parallel()
	for _, megabytes := range []int{9, 30} {
		dir, file := filepath.Join(t.TempDir(), "q"), filepath.Join(t.TempDir(), "in")
		require.NoError(t, os.WriteFile(file, []byte("fits\n"+strings.Repeat("x", megabytes<<20)+"\nafter\n"), 0o600))
		p := startWith(t, limitFileSize, "append", dir, file)
		assert.Equal(t, 1, p.wait())
		assert.Regexp(t, `file too large\n  Stored the 1 message before it`, p.stderr.String())
		assert.Equal(t, []string{"fits"}, testq.ReadAll(t, dir))
	}
}

func TestASignalEndsTheWaitForAFullDisk(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "q")
	p := startWith(t, limitFileSize, "append", dir, "--metrics-addr", "127.0.0.1:0")
	p.send("fits\n" + strings.Repeat("x", 9<<20) + "\n")
	waitForText(t, &p.stderr, "file too large")
	assert.Regexp(t, `chronq_append_disk_full\{.*\} 1\n`, appendPage(t, p, "/metrics"))
	assert.Equal(t, "the disk is full\n", appendPage(t, p, "/healthz"))
	p.signal(syscall.SIGTERM)
	assert.Equal(t, 1, p.wait())
	assert.Contains(t, p.stderr.String(), "Stored the 1 message before it. Abandoned 1 message")
	assert.Equal(t, []string{"fits"}, testq.ReadAll(t, dir))
}

// appendPage gets a page from the metrics server of p.
func appendPage(t *testing.T, p *process, path string) string {
	waitForText(t, &p.stderr, "/metrics\n")
	response, err := http.Get(regexp.MustCompile(`http://[\d.:]+`).FindString(p.stderr.String()) + path)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(page)
}

func TestAKillOfAnIdleAppendLosesNothing(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	p := start(t, "append", dir, "--metrics-addr", "127.0.0.1:0")
	for i := range 20 {
		p.send("line\n")
		waitFor(t, "the line is read", func() bool {
			page := appendPage(t, p, "/metrics")
			assert.Regexp(t, `pending_messages\{.*\} 0\n`, page)
			return regexp.MustCompile(fmt.Sprintf(`append_messages_total\{.*\} %d\n`, i+1)).MatchString(page)
		})
	}
	p.signal(syscall.SIGKILL)
	p.wait()
	assert.Len(t, testq.ReadAll(t, dir), 20)
}

func TestASegmentThatIsTakenAwayIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	for name, takeAway := range map[string]func(string) error{
		"deleted": os.Remove,
		"moved":   func(path string) error { return os.Rename(path, filepath.Join(t.TempDir(), "archived")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(t.TempDir(), "q")
			p := start(t, "append", dir)
			p.send("one\n")
			waitForMessages(t, dir, 1)
			segments, _ := filepath.Glob(filepath.Join(dir, "*.cq"))
			require.NoError(t, takeAway(segments[0]))
			_, _ = io.WriteString(p.stdin, "two\n") // it may have ended already
			assert.Equal(t, 1, p.wait())
			assert.Regexp(t, `(deleted|moved)(?s:.*)Appended [12] messages? before it, of which the queue still has 0\.`, p.stderr.String())
			assert.NotContains(t, p.stderr.String(), "disk")
		})
	}
}

// endless reads as its text, over and over.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestTheLargestLinesStayUnderThreeTimesTheLimit(t *testing.T) {
	t.Parallel()
	if build, _ := debug.ReadBuildInfo(); runtime.GOOS != "linux" || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it needs Linux's count of memory, and the race detector adds to that")
	}
	const limit = queue.MaxMessageSize
	for _, c := range []struct {
		format, before, repeated string
		size                     int64
		after                    string
		code                     int
	}{
		{"lines", "", "x", limit, "\r\n", 0},
		{"lines", "", "x", 1 << 40, "", 1},
		{"jsonl", `{"text":"`, "x", limit, `"}`, 0},
		{"jsonl", `{"text":"`, "x", 1 << 40, "", 1},
		{"jsonl", "", `{"text":"no newline"}`, 1 << 40, "", 1},
	} {
		dir := filepath.Join(t.TempDir(), "q")
		p := startWith(t, func(cmd *exec.Cmd) {
			cmd.Stdin = io.MultiReader(strings.NewReader(c.before), io.LimitReader(endless(c.repeated), c.size), strings.NewReader(c.after))
		}, "append", dir, "--input", c.format)
		// The peak in rusage would start from that of this process, so it is read from /proc.
		var peakKiB int64
		for !p.hasEnded() {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
			_, field, _ := strings.Cut(string(status), "VmHWM:")
			_, _ = fmt.Sscan(field, &peakKiB)
			time.Sleep(2 * time.Millisecond)
		}
		require.Equal(t, c.code, p.wait(), p.stderr.String())
		t.Logf("%+v: %d MiB", c, peakKiB>>10)
		assert.Less(t, peakKiB<<10, int64(3*limit), c)
		require.NoError(t, os.RemoveAll(dir))
	}
}
