package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
)

// Package follow tests the many ways in which files rotate. These tests run the real program on the usual ones.

// agent is a queue, a directory of logs, and the qdump that follows them.
type agent struct {
	*process
	t           *testing.T
	queue, logs string
}

func newAgent(t *testing.T) *agent {
	t.Parallel()
	return &agent{t: t, queue: testq.Dir(t), logs: t.TempDir()}
}

func (a *agent) follow(args ...string) {
	a.process = startWith(a.t, func(cmd *exec.Cmd) { cmd.Dir = a.logs }, append([]string{"append", a.queue, "--follow"}, args...)...)
}

func (a *agent) stop() {
	a.signal(syscall.SIGTERM)
	require.Equal(a.t, 143, a.wait(), a.stderr.String())
}

// shell runs a script in the directory of the logs.
func (a *agent) shell(script string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = a.logs
	out, err := cmd.CombinedOutput()
	require.NoError(a.t, err, "%s", out)
}

// expect waits for as many messages as it is given, and compares them.
func (a *agent) expect(msgs ...string) {
	a.t.Helper()
	waitForMessages(a.t, a.queue, uint64(len(msgs)))
	require.Equal(a.t, msgs, testq.ReadAll(a.t, a.queue), a.stderr.String())
}

func TestFollowResumesAfterARestart(t *testing.T) {
	a := newAgent(t)
	a.shell(`printf 'one\ntwo\nth' >app.log`)
	a.follow("app.log")
	a.expect("one", "two")
	a.stop()
	a.shell(`echo ree >>app.log`)
	a.follow("app.log")
	a.expect("one", "two", "three")
	a.stop()
	a.follow("app.log", "--from", "start")
	a.expect("one", "two", "three", "one", "two", "three")
}

func TestFollowFindsAFileThatWasRotatedWhileItWasStopped(t *testing.T) {
	a := newAgent(t)
	a.shell(`echo one >app.log`)
	a.follow("app.log")
	a.expect("one")
	a.stop()
	a.shell(`echo two >>app.log; mv app.log app.log.1; echo three >app.log`)
	a.follow("app.log")
	a.expect("one", "two", "three")
}

func TestFollowCatchesUpAfterItWasSuspended(t *testing.T) {
	a := newAgent(t)
	a.shell(`echo 0 >app.log`)
	a.follow("app.log")
	a.expect("0")
	a.signal(syscall.SIGSTOP)
	a.shell(`for i in 1 2 3; do mv app.log app.log.$i; echo $i >app.log; done`)
	a.signal(syscall.SIGCONT)
	a.expect("0", "1", "2", "3")
	assert.NotContains(t, a.stderr.String(), "lost")
}

func TestFollowKeepsWhatRotatesWhileTheDiskIsFull(t *testing.T) {
	a := newAgent(t)
	if _, err := exec.LookPath("prlimit"); err != nil {
		t.Skip("it needs prlimit")
	}
	a.shell(`echo start >app.log`)
	a.follow("app.log", "--metrics-addr", "127.0.0.1:0")
	a.expect("start")
	a.shell(fmt.Sprintf(`prlimit --pid %d --fsize=4000000:`, a.cmd.Process.Pid))
	long := strings.Repeat("x", 40<<20)
	require.NoError(t, os.WriteFile(filepath.Join(a.logs, "app.log"), []byte("start\n"+long+"\n"), 0o600))
	waitForText(t, &a.stderr, "file too large")
	for i := 1; i <= 3; i++ {
		a.shell(fmt.Sprintf(`rm app.log; echo %d >app.log`, i))
		waitFor(t, "the new file is seen", func() bool {
			return strings.Contains(appendPage(t, a.process, "/metrics"), fmt.Sprintf(`file_lag_bytes{path="app.log",queue=%q} %d`+"\n", a.queue, 2*i))
		})
	}
	a.shell(fmt.Sprintf(`prlimit --pid %d --fsize=unlimited:`, a.cmd.Process.Pid))
	waitForMessages(t, a.queue, 5)
	assert.True(t, slices.Equal([]string{"start", long, "1", "2", "3"}, testq.ReadAll(t, a.queue)))
}

func TestFollowStopsOnAFullDiskAndLosesNothing(t *testing.T) {
	a := newAgent(t)
	long := strings.Repeat("x", 9<<20)
	file := filepath.Join(a.logs, "app.log")
	require.NoError(t, os.WriteFile(file, []byte("fits\n"+long+"\nafter\n"), 0o600))
	a.process = startWith(t, limitFileSize, "append", a.queue, "-f", file)
	waitForText(t, &a.stderr, "file too large")
	a.stop()
	a.follow("app.log")
	waitForMessages(t, a.queue, 3)
	assert.True(t, slices.Equal([]string{"fits", long, "after"}, testq.ReadAll(t, a.queue)))
}

func TestFollowReadsALateWriterAndThenLetsGoOfItsDeletedFile(t *testing.T) {
	a := newAgent(t)
	writer, err := os.Create(filepath.Join(a.logs, "app.log"))
	require.NoError(t, err)
	defer writer.Close()
	fmt.Fprintln(writer, "one")
	a.follow("app.log")
	a.expect("one")
	a.shell(`mv app.log app.log.1; echo two >app.log`)
	a.expect("one", "two")
	fmt.Fprintln(writer, "late")
	a.expect("one", "two", "late")
	a.shell(`rm app.log.1`)
	require.NoError(t, writer.Close())
	if runtime.GOOS == "linux" {
		waitFor(t, "no deleted log is open", func() bool {
			open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", a.cmd.Process.Pid))
			return len(open) > 0 && !slices.ContainsFunc(open, func(fd string) bool {
				target, _ := os.Readlink(fd)
				return strings.Contains(target, "app.log.1")
			})
		})
	}
}

func TestFollowWaitsForMissingFilesAndPicksUpNewOnes(t *testing.T) {
	a := newAgent(t)
	a.shell(`echo one >a.log; mkdir directory`)
	a.follow("a.log", "b.log", "directory", "more/*.log", "--with-path", "--metrics-addr", "127.0.0.1:0")
	want := []string{`{"path":"a.log","text":"one"}`, `{"path":"b.log","text":"two"}`, `{"path":"more/c.log","text":"three"}`}
	a.expect(want[0])
	waitForText(t, &a.stderr, "b.log: no such file")
	waitForText(t, &a.stderr, "directory: not a regular file")
	assert.Regexp(t, `file_readable\{path="b.log",.*\} 0\n`, appendPage(t, a.process, "/metrics"))
	a.shell(`echo two >b.log`)
	a.expect(want[:2]...)
	a.shell(`mkdir more; echo hidden >more/.c.log; echo three >more/c.log`)
	a.expect(want...)

	page := appendPage(t, a.process, "/metrics")
	for _, sample := range []string{`file_lag_bytes\{path="more/c.log",.*\} `, `append_stalled\{.*\} 0`, `append_lost_files_total\{.*\} 0`, `chronq_queue_\w+\{`} {
		assert.Regexp(t, sample, page)
	}
	problems, err := promlint.New(strings.NewReader(page)).Lint()
	require.NoError(t, err)
	assert.Empty(t, slices.DeleteFunc(problems, func(p promlint.Problem) bool { return !strings.HasPrefix(p.Metric, "chronq_") }))
	assert.Equal(t, "ok\n", appendPage(t, a.process, "/healthz"))
}

func TestFollowDoesNotRepeatALogThatLostItsEnd(t *testing.T) {
	a := newAgent(t)
	file := filepath.Join(a.logs, "app.log")
	require.NoError(t, os.WriteFile(file, []byte(numbered(0, 20_000)), 0o600))
	a.follow("app.log", "--with-path")
	waitForMessages(t, a.queue, 20_000)
	a.stop()
	require.NoError(t, os.WriteFile(file, []byte(numbered(0, 15_000)+numbered(30_000, 36_000)), 0o600))
	a.follow("app.log", "--with-path")
	waitFor(t, "the last line is stored", func() bool { return strings.Contains(run(t, "", a.queue, "-n", "1"), "35999") })
	assert.Equal(t, "26000\n", run(t, "", a.queue, "--count"))
	waitForText(t, &a.stderr, "app.log has lost its last 65,000 bytes")
}

func TestFollowSkipsZerosAtTheStart(t *testing.T) {
	a := newAgent(t)
	a.shell(`dd if=/dev/null of=app.log bs=1048576 seek=200; printf 'one\ntwo\n' >>app.log`)
	a.follow("app.log")
	a.expect("one", "two")
}

func TestSharedFollowersResumeEachTheirOwnFile(t *testing.T) {
	a := newAgent(t)
	a.shell(`echo a1 >a.log`)
	a.follow("a.log", "--shared")
	a.expect("a1")
	first := a.process
	a.shell(`echo b1 >b.log`)
	a.follow("b.log", "--shared")
	a.expect("a1", "b1")
	first.signal(syscall.SIGKILL)
	first.wait()
	a.shell(`echo b2 >>b.log; echo a2 >>a.log`)
	a.expect("a1", "b1", "b2")
	a.follow("a.log", "--shared")
	a.expect("a1", "b1", "b2", "a2")
}
