package filetarget

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
)

func batch(texts ...string) (b sink.Batch) {
	for i, text := range texts {
		b.Messages = append(b.Messages, sink.Message{Data: []byte(text), Position: queue.Position{Epoch: 5, Index: uint64(i)}, Time: time.Unix(0, 0)})
	}
	return b
}

func newTarget(t *testing.T, path string, f format.Format) *Target {
	target, err := New(path, WithFormat(f))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, target.Close()) })
	return target
}

func contents(t *testing.T, path string) string {
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(b)
}

func tempFile(t *testing.T) string { return filepath.Join(t.TempDir(), "out") }

func TestFormats(t *testing.T) {
	for f, want := range map[format.Format]string{
		format.Lines: "a\n\xff\n",
		format.Len32: "\x01\x00\x00\x00a\x01\x00\x00\x00\xff",
		format.JSONL: `{"epoch":5,"index":0,"time":"1970-01-01T00:00:00.000000000Z","text":"a"}` + "\n" +
			`{"epoch":5,"index":1,"time":"1970-01-01T00:00:00.000000000Z","base64":"/w=="}` + "\n",
	} {
		path := tempFile(t)
		target := newTarget(t, path, f)
		require.NoError(t, target.Send(t.Context(), batch("a", "\xff")))
		require.NoError(t, target.Close())
		assert.Equal(t, want, contents(t, path))
		assert.ErrorIs(t, target.Send(t.Context(), batch("b")), core.ErrClosed)

		entries, err := os.ReadDir(filepath.Dir(path))
		require.NoError(t, err)
		require.Len(t, entries, 1, "Close removes the marker")
		info, err := entries[0].Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o007)
	}
	_, err := New("out", WithFormat("csv"))
	assert.ErrorContains(t, err, `unknown format "csv"`)
}

func TestPartialWriteIsUndone(t *testing.T) {
	path := tempFile(t)
	target := newTarget(t, path, format.Lines)
	require.NoError(t, target.Send(t.Context(), batch("first")))

	const room = 1 << 20 // the limit also holds for the files that "go test" keeps
	var before syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: before.Max}))
	large := strings.Repeat("x", room)
	err := target.Send(t.Context(), batch("second", large))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before))
	require.ErrorIs(t, err, syscall.EFBIG)
	assert.False(t, sink.IsPermanent(err))
	require.True(t, contents(t, path) == "first\n")

	require.NoError(t, target.Send(t.Context(), batch("second", large)))
	assert.True(t, contents(t, path) == "first\nsecond\n"+large+"\n")
}

func TestUnsyncedBatchIsNotAcknowledged(t *testing.T) {
	path := tempFile(t)
	target := newTarget(t, path, format.Lines)
	require.NoError(t, target.Send(t.Context(), batch("first")))
	syncFile = func(*os.File) error { return syscall.EIO }
	err := target.Send(t.Context(), batch("second"))
	syncFile = (*os.File).Sync
	require.ErrorIs(t, err, syscall.EIO)
	require.NoError(t, target.Send(t.Context(), batch("second")))
	assert.Equal(t, "first\nsecond\n", contents(t, path))
}

func TestCrashAtEveryByteLeavesWholeMessages(t *testing.T) {
	for _, f := range []format.Format{format.JSONL, format.Lines, format.Len32} {
		whole := string(f.Append(nil, batch("one")))
		for cut := range len(whole) + 1 {
			path := tempFile(t)
			dying := newTarget(t, path, f)
			require.NoError(t, dying.Send(t.Context(), batch("one")))
			_, err := dying.file.out.WriteString(whole[:cut])
			require.NoError(t, err)
			require.NoError(t, dying.file.out.Close())
			require.NoError(t, dying.file.marker.Close())
			dying.file = nil

			require.NoError(t, newTarget(t, path, f).Send(t.Context(), batch("one")))
			require.Equal(t, strings.Repeat(whole, 2+cut/len(whole)), contents(t, path), "%s cut at %d", f, cut)
		}
	}
}

// The text here is the stored format, and must never change.
func TestTheMarkerOfVersion1(t *testing.T) {
	path := tempFile(t)
	marker := filepath.Join(filepath.Dir(path), ".out.open")
	require.NoError(t, os.WriteFile(path, []byte("one\ntwo\nthr"), 0o600))
	info, err := os.Stat(path)
	require.NoError(t, err)
	inode := fmt.Sprintf("%20d", info.Sys().(*syscall.Stat_t).Ino)
	target := newTarget(t, path, format.Lines)

	require.NoError(t, os.WriteFile(marker, []byte("CQFT 2 anything\n"), 0o600))
	err = target.Send(t.Context(), batch("three"))
	assert.ErrorIs(t, err, core.ErrUnsupported)
	assert.True(t, sink.IsHold(err))

	require.NoError(t, os.WriteFile(marker, []byte("CQFT 1 "+inode+"                    4 lines\n"), 0o600))
	require.NoError(t, target.Send(t.Context(), batch("three")))
	assert.Equal(t, "one\ntwo\nthree\n", contents(t, path))
	assert.Equal(t, "CQFT 1 "+inode+"                    8 lines\n", contents(t, marker))
}

func TestEndOfWholeBehindMessagesLargerThanItsBuffer(t *testing.T) {
	for _, f := range []format.Format{format.Lines, format.Len32} {
		whole := string(f.Append(nil, batch(strings.Repeat("x", 600<<10))))
		end, err := endOfWhole(strings.NewReader(whole+whole+whole[:len(whole)-1]), f)
		require.NoError(t, err)
		assert.EqualValues(t, 2*len(whole), end)
	}
}

func TestSomebodyElsesLastLineIsKept(t *testing.T) {
	path := tempFile(t)
	require.NoError(t, os.WriteFile(path, []byte("no newline"), 0o600))
	require.NoError(t, newTarget(t, path, format.Lines).Send(t.Context(), batch("ours")))
	assert.Equal(t, "no newline\nours\n", contents(t, path))
}

func TestRotation(t *testing.T) {
	path := tempFile(t)
	target := newTarget(t, path, format.Lines)
	for _, rotate := range []func() error{
		func() error { return os.Rename(path, path+".1") },
		func() error { return os.Truncate(path, 0) },
		func() error { return os.Remove(path) },
	} {
		require.NoError(t, target.Send(t.Context(), batch("before")))
		require.NoError(t, rotate())
		require.NoError(t, target.Send(t.Context(), batch("after")))
		assert.Equal(t, "after\n", contents(t, path))
	}
	assert.Equal(t, "before\n", contents(t, path+".1"))
}

func TestHolds(t *testing.T) {
	busy := tempFile(t)
	require.NoError(t, newTarget(t, busy, format.Lines).Send(t.Context(), batch("a")))
	fifo := tempFile(t)
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	for path, want := range map[string]string{
		busy:                              "another forwarder",
		fifo:                              "not a regular file",
		t.TempDir():                       "not a regular file",
		filepath.Join(tempFile(t), "out"): "no such file",
	} {
		err := newTarget(t, path, format.Lines).Send(t.Context(), batch("b"))
		assert.ErrorContains(t, err, want)
		assert.True(t, sink.IsHold(err), want)
	}
	assert.Equal(t, "a\n", contents(t, busy))
}
