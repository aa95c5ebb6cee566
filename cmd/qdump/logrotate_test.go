package main

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

// TestLogrotateWithKillsAndPowerCuts runs a logging program, the real logrotate and qdump all at once.
// The oracle is the files that logrotate leaves: the queue must hold each of their entries once, in order.
// CHRONQ_ROTATIONS makes it run longer.
func TestLogrotateWithKillsAndPowerCuts(t *testing.T) {
	t.Parallel()
	logrotate, err := exec.LookPath("logrotate")
	if err != nil {
		if logrotate, err = exec.LookPath("/usr/sbin/logrotate"); err != nil {
			t.Skip("it needs logrotate")
		}
	}
	rotations := 12
	_, _ = fmt.Sscan(os.Getenv("CHRONQ_ROTATIONS"), &rotations)
	for seed, mode := range []string{"create", "create compress", "nocreate compress delaycompress", "copytruncate", "copytruncate compress"} {
		t.Run(mode, func(t *testing.T) {
			a := newAgent(t)
			random := rand.New(rand.NewPCG(uint64(seed), uint64(rotations)))
			copying := strings.Contains(mode, "copytruncate")
			app := startLogging(t, filepath.Join(a.logs, "app.log"))
			config := filepath.Join(t.TempDir(), "config")
			// As with a real service, the script returns once the program has opened the new file.
			require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "%s {\nrotate %d\n%s\npostrotate\ntouch %s\nwhile [ -e %[4]s ]; do sleep 0.005; done\nendscript\n}\n",
				app.path, rotations+1, strings.ReplaceAll(mode, " ", "\n"), app.reopenFlag), 0o600))

			args := []string{"app.log", "--multiline", "timestamp", "--multiline-timeout", "1h"}
			a.follow(args...)
			waitForMessages(t, a.queue, 1)
			a.stop()
			var rotating sync.WaitGroup
			var done atomic.Bool
			rotating.Go(func() {
				defer done.Store(true)
				for i := range rotations {
					time.Sleep(time.Duration(i%4) * 30 * time.Millisecond)
					if out, err := exec.Command(logrotate, "--force", "--state", config+".state", config).CombinedOutput(); err != nil {
						t.Errorf("logrotate: %v: %s", err, out)
					}
				}
			})
			kills, cutMessages := 0, uint64(0)
			for ; !done.Load(); kills++ {
				a.follow(args...)
				time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
				a.signal(syscall.SIGKILL)
				require.Equal(t, -1, a.wait(), a.stderr.String())
				if random.IntN(2) == 0 {
					cutMessages += cutPower(t, a.queue, random)
				}
				time.Sleep(time.Duration(random.IntN(3)/2*random.IntN(300)) * time.Millisecond)
			}
			rotating.Wait()
			written := app.stop()
			a.shell(`echo '12:00:00 last' >>app.log; echo '12:00:00 stays open' >>app.log`)
			a.follow(args...)
			waitFor(t, "the last entry is stored", func() bool { return strings.HasSuffix(run(t, "", a.queue, "-n", "1"), "last\n") })

			got := testq.ReadAll(t, a.queue)
			got = got[:len(got)-1]
			want := entriesInFiles(t, app.path, rotations)
			if copying {
				// What is written between the copy and the truncation is in no file. qdump has it only if it was running then.
				inFiles := map[string]bool{}
				for _, entry := range want {
					inFiles[entry] = true
				}
				require.True(t, slices.IsSorted(got), "entries are out of order")
				require.Len(t, slices.Compact(slices.Clone(got)), len(got), "entries are repeated")
				got = slices.DeleteFunc(got, func(entry string) bool { return !inFiles[entry] })
			} else {
				require.Len(t, want, written)
			}
			for i := range min(len(want), len(got)) {
				require.Equal(t, want[i], got[i], "entry %d", i)
			}
			require.Equal(t, len(want), len(got))
			t.Logf("%d entries, %d kills, %d messages taken back by power cuts", len(want), kills, cutMessages)
		})
	}
}

// loggingProgram writes numbered entries of two lines, and opens its file again whenever a flag file appears.
type loggingProgram struct {
	path, reopenFlag string
	stop             func() (entries int)
}

func startLogging(t *testing.T, path string) loggingProgram {
	p := loggingProgram{path: path, reopenFlag: filepath.Join(t.TempDir(), "reopen")}
	var stopped atomic.Bool
	count := make(chan int)
	go func() {
		var file *os.File
		n := 0
		for ; !stopped.Load(); time.Sleep(time.Millisecond) {
			if _, err := os.Stat(p.reopenFlag); file == nil || err == nil {
				file.Close()
				file, _ = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
				os.Remove(p.reopenFlag)
			}
			// Each entry is 64 bytes, so none straddles two pages, and no copy can end inside one.
			fmt.Fprintf(file, "12:00:00 entry %010d\n\tat a line of its trace %013d\n", n, n)
			n++
		}
		file.Close()
		count <- n
	}()
	p.stop = sync.OnceValue(func() int {
		stopped.Store(true)
		return <-count
	})
	t.Cleanup(func() { p.stop() })
	return p
}

func entriesInFiles(t *testing.T, path string, rotations int) (entries []string) {
	for n := rotations; n >= 0; n-- {
		name := strings.TrimSuffix(fmt.Sprint(path, ".", n), ".0")
		var text io.Reader
		file, err := os.Open(name)
		if text = file; err != nil {
			file, err = os.Open(name + ".gz")
			require.NoError(t, err)
			text, err = gzip.NewReader(file)
			require.NoError(t, err)
		}
		for lines := bufio.NewScanner(text); lines.Scan(); {
			if line := lines.Text(); line[0] == '\t' {
				entries[len(entries)-1] += "\n" + line
			} else if strings.Contains(line, "entry") {
				entries = append(entries, line)
			}
		}
		file.Close()
	}
	return entries
}

// cutPower does to the queue of a killed appender what a power cut may do: from some byte on, what was not synced is zeros.
func cutPower(t *testing.T, dir string, random *rand.Rand) (messages uint64) {
	s, err := queue.Info(dir)
	require.NoError(t, err)
	if s.Next <= s.Durable {
		return 0
	}
	index := s.Durable + random.Uint64N(s.Next-s.Durable)
	var frame struct {
		File   string
		Offset int64
		Kind   string
		Count  int
	}
	for frames := json.NewDecoder(strings.NewReader(run(t, "", dir, "--frames", "--from", fmt.Sprint(index), "-o", "jsonl"))); frame.Count == 0; {
		require.NoError(t, frames.Decode(&frame))
	}
	segment := filepath.Join(dir, filepath.Base(frame.File))
	info, err := os.Stat(segment)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(segment, frame.Offset+random.Int64N(40)))
	require.NoError(t, os.Truncate(segment, info.Size()))
	after, err := queue.Info(dir)
	require.NoError(t, err)
	require.LessOrEqual(t, after.Next, index)
	return s.Next - after.Next
}
