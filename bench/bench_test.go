package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/worker"
)

var withJava = flag.Bool("java", false, "test the Java harness too, which needs a JDK, Maven and the peers")

// The driver starts its own executable for each job, which here is the test binary.
func TestMain(m *testing.M) {
	if os.Getenv(jobVariable) != "" {
		main()
		return
	}
	m.Run()
}

// tiny runs the driver on a few messages, and returns its report and its -out.
func tiny(t *testing.T, rows, contenders string) (r report.Report, out string, err error) {
	out, scratch := t.TempDir(), t.TempDir()
	err = runCommand(t.Context(), []string{
		"-rows", rows, "-contenders", contenders, "-scale", "0.00001", "-runs", "1", "-rounds", "1", "-idle", "0",
		"-out", out, "-dir", scratch, "-tmpfs", scratch,
	}, io.Discard)
	left, _ := os.ReadDir(scratch)
	assert.Empty(t, left)
	text, readErr := os.ReadFile(filepath.Join(out, strings.ReplaceAll(rows, ",", "+")+".json"))
	require.NoError(t, readErr, err)
	require.NoError(t, json.Unmarshal(text, &r))
	return r, out, err
}

func TestEveryTargetGetsItsFigures(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("some rows need Linux")
	}
	t.Setenv("PATH", "") // no Java, so its peers must be reported and left without figures
	r, out, err := tiny(t, "all", "all")
	require.NoError(t, err)
	for _, c := range r.Contenders {
		isJava := strings.HasPrefix(c.Name, "chronicle") || strings.HasPrefix(c.Name, "aeron")
		assert.Equal(t, isJava, c.Unavailable != "", c.Name)
	}
	var targets []report.Target
	for _, row := range rows {
		targets = append(targets, row.targets...)
	}
	require.Len(t, r.Verdicts, len(targets))
	for i, target := range targets {
		if target.Or != nil { // either way to meet it may decide
			assert.NotEmpty(t, r.Verdicts[i].Measured, target.Name)
			continue
		}
		against := fmt.Sprint(target.Against)
		needsJava := strings.Contains(against, "chronicle") || strings.Contains(against, "aeron")
		assert.Equal(t, needsJava, r.Verdicts[i].Outcome == report.NotMeasured, target.Name)
	}
	requireEveryBlockIsFilled(t, r)
	assert.FileExists(t, filepath.Join(out, "all-throughput.svg"))
	assert.FileExists(t, filepath.Join(out, "all-latency.svg"))
}

func TestBadSelectionsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"-rows apend":                   `no row is called "apend"`,
		"-contenders chronq,kafka":      `no contender is called "kafka"`,
		"-rows sync -contenders wal":    "none of the contenders",
		"-runs 0":                       "above zero",
		"-rounds -1":                    "negative",
		"-docs internal":                "-docs: ",
		"append":                        "choose rows with -rows",
		"-rows append -dir no/such/dir": "-dir: ",
		"-rows wide -logs internal":     "-logs: no lines",
	} {
		err := runCommand(t.Context(), append([]string{"-out", t.TempDir()}, strings.Fields(args)...), io.Discard)
		assert.ErrorContains(t, err, want, args)
	}
}

// The workers of both languages must notice a message too many, too few, or out of place.
func TestWorkersCheckTheWholeQueue(t *testing.T) {
	names := []string{"chronq"}
	if *withJava {
		names = append(names, "chronicle5", "chronicle3")
	}
	for _, name := range names {
		e := startEntrant(t, name, 1)
		for _, endsOnly := range []bool{false, true} {
			// readBack writes messages 0 to 9 the given number of times, and reads count.
			readBack := func(times, count int) (err error) {
				c := worker.Command{Size: 64, Count: 10, EndsOnly: endsOnly, Path: t.TempDir()}
				for range times {
					require.NoError(t, do(e.workers[0], c, worker.OpenWriter, worker.Write, worker.Close))
				}
				c.Count = count
				err = do(e.workers[0], c, worker.OpenReader, worker.Read)
				require.NoError(t, do(e.workers[0], c, worker.Close))
				return err
			}
			assert.NoError(t, readBack(1, 10), name)
			assert.ErrorContains(t, readBack(1, 9), "more than 9 messages", name)
			assert.ErrorContains(t, readBack(1, 11), "no more messages", name)
			assert.ErrorContains(t, readBack(2, 20), "wrong message", name)
		}
	}
}

func TestAeronReadersCheckTheirMessages(t *testing.T) {
	if !*withJava {
		t.Skip("needs -java")
	}
	for _, name := range []string{"aeron", "aeron-packed"} {
		e := startEntrant(t, name, 2)
		sent := worker.Command{Size: 64, Count: 10, Path: t.TempDir()}
		expected := sent
		expected.Size++
		require.NoError(t, do(e.workers[0], sent, worker.OpenWriter))
		require.NoError(t, do(e.workers[1], expected, worker.OpenFollower))
		require.NoError(t, do(e.workers[0], sent, worker.Write))
		assert.ErrorContains(t, do(e.workers[1], expected, worker.Read), "wrong message", name)
		require.NoError(t, do(e.workers[1], expected, worker.Close))
		require.NoError(t, do(e.workers[0], sent, worker.Close))
	}
}

func startEntrant(t *testing.T, name string, workers int) *entrant {
	e := newEntrant(t.Context(), config{}, name)
	require.NoError(t, e.unavailable)
	require.NoError(t, e.start(workers))
	t.Cleanup(func() { _ = e.stop() }) // the test's context has killed them by now
	return e
}

func do(w *worker.Process, c worker.Command, ops ...worker.Op) error {
	for _, c.Op = range ops {
		if _, err := w.Do(c); err != nil {
			return err
		}
	}
	return nil
}

// A block whose title has a typing error would keep its old figures for ever.
func requireEveryBlockIsFilled(t *testing.T, r report.Report) {
	page, err := os.ReadFile(filepath.Join("..", "docs", docsPage))
	require.NoError(t, err)
	starts := regexp.MustCompile(`<!-- \w+: .* -->\n`).FindAllString(string(page), -1)
	require.NotEmpty(t, starts)
	for _, start := range starts {
		empty := start + "<!-- end -->"
		assert.NotEqual(t, empty, r.Fill(empty))
	}
}
