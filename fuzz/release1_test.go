package fuzz

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

// release1Commit is the last release that knows only format version 1.
const release1Commit = "48b215c"

// release1 is the path of testdata/release1, built against that release.
type release1 string

func buildRelease1(t *testing.T) release1 {
	testq.SkipIfEmulated(t, "it runs other programs")
	if exec.Command("git", "cat-file", "-e", release1Commit).Run() != nil {
		t.Skip("it needs the project's git history")
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "release1"), os.DirFS("testdata/release1")))
	out, err := exec.Command("sh", "-ec", `git -C .. archive "$1" | tar -x -C "$2"; go -C "$2" build -trimpath -o program ./release1`, "sh", release1Commit, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return release1(filepath.Join(dir, "program"))
}

func (r release1) run(t *testing.T, action, dir string) string {
	out, err := exec.Command(string(r), action, dir).Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(out))
}

// newQueue returns a queue of 100 testq.Messages in format version 1. Its tailer billing has committed none.
func (r release1) newQueue(t *testing.T, action string) string {
	dir := testq.Dir(t)
	require.Equal(t, "0 ok", r.run(t, action, dir))
	require.Equal(t, "100 ok", r.run(t, "read named", dir))
	return dir
}

func segmentContents(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	for _, path := range testq.Segments(t, dir) {
		b, err := os.ReadFile(path)
		require.NoError(t, err)
		contents[path] = string(b)
	}
	return contents
}

// A program that has not been upgraded must say so. It must never report a gap, damage or an early end, nor change a segment.
func TestRelease1RefusesWhatIsNew(t *testing.T) {
	old := buildRelease1(t)
	for name, c := range map[string]struct {
		readable string // how many messages come before the error
		make     func(t *testing.T) (dir string)
	}{
		"a new queue": {"0", func(t *testing.T) string {
			dir := testq.Dir(t)
			testq.Write(t, dir, 10)
			return dir
		}},
		"an old queue that goes on": {"100", func(t *testing.T) string {
			dir := old.newQueue(t, "write")
			testq.Write(t, dir, 10)
			return dir
		}},
		"an old queue that was recovered": {"100", func(t *testing.T) string {
			dir := old.newQueue(t, "write and die")
			testq.Write(t, dir, 10)
			return dir
		}},
		"an old queue with only a checkpoint more": {"100", func(t *testing.T) string {
			dir := old.newQueue(t, "write")
			a := testq.Appender(t, dir)
			_, err := a.AppendWithCheckpoint(nil, "name", []byte("value"))
			require.NoError(t, err)
			require.NoError(t, a.Close())
			return dir
		}},
		"a queue whose old segments were deleted": {"0", func(t *testing.T) string {
			dir := old.newQueue(t, "write")
			testq.Write(t, dir, 10)
			_, err := queue.Trim(dir, roll.Retention{MaxBytes: 1, Force: true})
			require.NoError(t, err)
			return dir
		}},
		"an old queue that was compressed": {"0", func(t *testing.T) string {
			dir := old.newQueue(t, "write")
			_, err := queue.Compress(t.Context(), dir, 0, nil)
			require.NoError(t, err)
			return dir
		}},
		"a repaired copy of an old queue": {"0", func(t *testing.T) string {
			dir := testq.Dir(t)
			_, err := queue.Repair(t.Context(), old.newQueue(t, "write"), dir, nil)
			require.NoError(t, err)
			return dir
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := c.make(t)
			before := segmentContents(t, dir)
			for _, action := range []string{"read", "read named"} {
				assert.Equal(t, c.readable+" unsupported", old.run(t, action, dir), action)
			}
			assert.Regexp(t, `^\d+ unsupported$`, old.run(t, "read durable", dir))
			for _, action := range []string{"move to end", "info", "verify", "repair", "write"} {
				assert.Equal(t, "0 unsupported", old.run(t, action, dir), action)
			}
			assert.True(t, assert.ObjectsAreEqual(before, segmentContents(t, dir)), "a segment has changed")
		})
	}

	for _, action := range []string{"write", "write and die"} {
		t.Run("a tailer that waits after "+action, func(t *testing.T) {
			dir := old.newQueue(t, action)
			cmd := exec.CommandContext(t.Context(), string(old), "follow", dir)
			pipe, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			out := bufio.NewReader(pipe)
			line, err := out.ReadString('\n')
			require.NoError(t, err)
			require.Equal(t, "waiting\n", line)

			testq.Fill(t, testq.Appender(t, dir), 1)
			rest, err := io.ReadAll(out)
			require.NoError(t, err)
			require.Equal(t, "100 unsupported\n", string(rest))
			require.NoError(t, cmd.Wait())
		})
	}
}
