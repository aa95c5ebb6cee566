// Package e2e tests the targets, the mirror and their commands against real servers.
// It is a module of its own, so that a program which imports chronq does not depend on
// those servers, and it is one package because linking nats-server is slow.
package e2e

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
)

var (
	kills = flag.Int("kills", 8, "how often each test of kills ends a process")
	seed  = flag.Uint64("seed", 1, "the seed for the moments of kills and outages")

	qdump string // the path of the command
)

const qdumpSource = "../cmd/qdump"

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "chronq-e2e")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	qdump = filepath.Join(dir, "qdump")
	if out, err := exec.Command("go", "build", "-C", qdumpSource, "-buildvcs=false", "-ldflags=-s", "-o", qdump).CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	m.Run()
}

func newRand() *rand.Rand { return rand.New(rand.NewPCG(*seed, 0)) }

// pause waits a random time of up to limit.
func pause(r *rand.Rand, limit time.Duration) { time.Sleep(time.Duration(r.Int64N(int64(limit)))) }

func eventually(t *testing.T, condition func() bool, about ...any) {
	t.Helper()
	require.Eventually(t, condition, testserver.Patience, 2*time.Millisecond, about...)
}

type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr testq.Buffer
	exited chan struct{}
}

// start runs qdump. Leading words of the form QDUMP_NAME=value go into its environment.
func start(t *testing.T, args ...string) *process {
	// Reading the directory tells "go test" that a cached result depends on it.
	_, _ = os.ReadDir(qdumpSource)
	var env []string
	for ; strings.HasPrefix(args[0], "QDUMP_"); args = args[1:] {
		env = append(env, args[0])
	}
	p := &process{t: t, cmd: exec.Command(qdump, args...), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(env, "TZ=UTC"), &p.stderr
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.exited
	})
	return p
}

func (p *process) wait() (exitCode int) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(testserver.Patience):
		require.FailNow(p.t, "qdump did not exit", p.stderr.String())
	}
	return p.cmd.ProcessState.ExitCode()
}

// exits waits for the given exit code, and returns the standard error.
func (p *process) exits(code int) string {
	p.t.Helper()
	require.Equal(p.t, code, p.wait(), p.stderr.String())
	return p.stderr.String()
}

// kill requires that the process has lived until now.
func (p *process) kill() {
	p.t.Helper()
	_ = p.cmd.Process.Kill()
	p.exits(-1)
}

func (p *process) says(words string) {
	p.t.Helper()
	eventually(p.t, func() bool { return strings.Contains(p.stderr.String(), words) }, "no %q in:\n%v", words, &p.stderr)
}

// forward starts a forwarder that wastes no time.
func forward(t *testing.T, dir, url string, more ...string) *process {
	return start(t, append([]string{"forward", dir, "--name", "out", "--to", url, "--retry-max", "20ms", "--batch-timeout", "1ms"}, more...)...)
}

// message is a JSON object, so that the resend field applies.
func message(n int) string { return fmt.Sprintf(`{"n":%d}`, n) }

func messages(first, next int) (all []string) {
	for n := first; n < next; n++ {
		all = append(all, message(n))
	}
	return all
}

type source struct {
	dir string
	*appender.Appender
}

// newSource returns a queue with n messages.
func newSource(t *testing.T, n int) source {
	dir := testq.Dir(t)
	s := source{dir, testq.Appender(t, dir)}
	s.add(t, n)
	return s
}

func (s source) len() int { return int(s.NextIndex()) }

func (s source) add(t *testing.T, n int) { s.put(t, messages(s.len(), s.len()+n)...) }

func (s source) put(t *testing.T, texts ...string) {
	for _, text := range texts {
		if _, err := s.Append([]byte(text)); err != nil {
			t.Error(err)
		}
	}
}

// trickle appends n messages each millisecond, until stop. It pauses for a forwarder
// that is far behind, or a slow machine would get more work the longer it takes.
func (s source) trickle(t *testing.T, n int) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-quit:
				return
			case <-time.After(time.Millisecond):
				if s.len() < committed(s.dir)+200*n {
					s.add(t, n)
				}
			}
		}
	}()
	stop = sync.OnceFunc(func() { close(quit); <-done })
	t.Cleanup(stop)
	return stop
}

// batch numbers texts from first on.
func batch(first int, texts ...string) (b sink.Batch) {
	for i, text := range texts {
		m := sink.Message{Data: []byte(text), Salt: 1}
		m.Position.Index = uint64(first + i)
		b.Messages = append(b.Messages, m)
	}
	return b
}

// same is require.Equal for long lists, whose diff would take minutes.
func same(t *testing.T, want, got []string, about ...any) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		if want[i] != got[i] {
			require.Fail(t, fmt.Sprintf("at %d: want %.40q, got %.40q", i, want[i], got[i:min(i+3, len(got))]), about...)
		}
	}
	require.Equal(t, len(want), len(got), about...)
}

func tempFile(t *testing.T, contents string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}
