package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

// patience is how long a test waits for what should happen at once.
const patience = 30 * time.Second

// process is a running qdump.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr testq.Buffer
	ended          chan struct{}
}

// start runs qdump with pipes for its three streams.
func start(t *testing.T, args ...string) *process {
	return startWith(t, func(*exec.Cmd) {}, args...)
}

// startWith lets prepare replace some of the streams.
func startWith(t *testing.T, prepare func(*exec.Cmd), args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command("qdump", args...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	if prepare(p.cmd); p.cmd.Stdin == nil {
		var err error
		p.stdin, err = p.cmd.StdinPipe()
		require.NoError(t, err)
	}
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reports the code
		close(p.ended)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.ended
	})
	return p
}

func (p *process) send(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, text)
	require.NoError(p.t, err, p.stderr.String())
}

func (p *process) signal(sig os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(sig), p.stderr.String())
}

// complaints returns standard error without the note that a slow end after a signal brings.
func (p *process) complaints() string {
	return strings.ReplaceAll(p.stderr.String(), "qdump: "+stillFinishing+"\n", "")
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// wait returns the exit code, or -1 if a signal killed the process.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		require.FailNow(p.t, "qdump did not end", p.stderr.String())
	}
	return p.cmd.ProcessState.ExitCode()
}

// run returns the standard output of a qdump that must succeed.
func run(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	p := startWith(t, func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(stdin) }, args...)
	require.Zero(t, p.wait(), p.stderr.String())
	return p.stdout.String()
}

func waitFor(t *testing.T, what string, happened func() bool) {
	t.Helper()
	require.Eventually(t, happened, patience, 2*time.Millisecond, what)
}

func waitForText(t *testing.T, o *testq.Buffer, text string) {
	t.Helper()
	waitFor(t, "the output holds "+text, func() bool { return strings.Contains(o.String(), text) })
}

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
