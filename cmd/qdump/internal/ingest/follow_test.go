package ingest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// logFile is a program's log, written without O_APPEND.
type logFile struct {
	*os.File
	t *testing.T
}

func createLog(t *testing.T, path, text string) logFile {
	f, err := os.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	l := logFile{f, t}
	l.write(text)
	return l
}

func (l logFile) write(text string) {
	_, err := l.WriteString(text)
	require.NoError(l.t, err)
}

// followed returns a file's follower as a function that reads all there is now. A new file shows as "|".
func followed(t *testing.T, path string) (readAll func() string) {
	src, err := openSource(path, true, true)
	require.NoError(t, err)
	t.Cleanup(src.close)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	buf := make([]byte, chunkBytes)
	return func() (text string) {
		for {
			n, err := src.read(stopped, buf)
			switch {
			case err == nil:
				text += string(buf[:n])
			case errors.As(err, new(replacedError)):
				text += "|"
			case len(src.(*follower).files) == 1:
				require.ErrorIs(t, err, context.Canceled)
				return text
			}
		}
	}
}

func TestRotationKeepsLateLinesOfTheOldFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "log")
	old := createLog(t, path, "a\n")
	readAll := followed(t, path)
	require.Equal(t, "a\n", readAll())

	require.NoError(t, os.Rename(path, path+".1"))
	old.write("while there is no file\n")
	require.Equal(t, "while there is no file\n", readAll())
	next := createLog(t, path, "")
	require.Empty(t, readAll())
	old.write("late\n")
	next.write("b\n")
	require.Equal(t, "late\n|b\n", readAll())

	require.NoError(t, os.Remove(path))
	createLog(t, path, "c\n")
	require.Equal(t, "|c\n", readAll())
}

func TestTruncation(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "log")
	createLog(t, path, "one\n")
	readAll := followed(t, path)
	require.Equal(t, "one\n", readAll())

	createLog(t, path, "")
	require.Equal(t, "|", readAll())
	createLog(t, path, "two\n")
	require.Equal(t, "two\n", readAll())
	writer := createLog(t, path, "already longer than before\n")
	require.Equal(t, "|already longer than before\n", readAll())

	require.NoError(t, os.Truncate(path, 0))
	writer.write("after a hole\n")
	require.Equal(t, "|after a hole\n", readAll())
}

func TestFollowingSeveralFilesKeepsTheirHalfLinesApart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a, b := createLog(t, filepath.Join(dir, "a"), "a1\nha"), createLog(t, filepath.Join(dir, "b"), "")
	r := newRecorder(Lines)
	r.Follow = true
	ctx, stop := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- r.run(ctx, []string{a.Name(), b.Name()}) }()
	waitFor := func(n int) {
		require.Eventually(t, func() bool { return len(r.emitted()) >= n }, 30*time.Second, time.Millisecond)
	}

	waitFor(1)
	b.write("b1\n")
	waitFor(2)
	a.write("lf\ncut off")
	waitFor(3)
	require.NoError(t, os.Remove(a.Name()))
	createLog(t, a.Name(), "\ufeffnew\n")
	waitFor(5)
	stop()
	require.ErrorIs(t, <-result, context.Canceled)
	assert.Equal(t, []string{"a1", "b1", "half", "cut off", "new"}, r.emitted())
}

func TestBadInputInOneFollowedFileStopsTheOthers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := newRecorder(JSON)
	r.Follow = true
	err := r.run(t.Context(), []string{createLog(t, filepath.Join(dir, "quiet"), "").Name(), createLog(t, filepath.Join(dir, "bad"), "{\n").Name()})
	assert.ErrorContains(t, err, "bad, line 1: bad JSON")
	assert.NotErrorIs(t, err, context.Canceled)
}
