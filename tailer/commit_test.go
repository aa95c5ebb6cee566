package tailer_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

func TestNamedTailerResumesAfterItsCommit(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 300, small)
	reopen := func(old *tailer.Tailer) *tailer.Tailer {
		require.NoError(t, old.Close())
		return testq.Tailer(t, dir, tailer.Named("billing"))
	}
	r := testq.Tailer(t, dir, tailer.Named("billing"))
	_, err := tailer.Open(dir, tailer.Named("billing"))
	require.ErrorIs(t, err, queue.ErrLocked)

	testq.Expect(t, r, 0, 6) // into a batch
	require.NoError(t, r.Commit())
	testq.Expect(t, r, 6, 50)
	r = reopen(r)
	msg, _, err := r.TryNext()
	require.NoError(t, err)
	require.EqualValues(t, 6, msg.Index)
	testq.Expect(t, r, 7, 200)
	require.NoError(t, r.CommitThrough(queue.Position{Epoch: msg.Position().Epoch, Index: 120}))
	require.ErrorIs(t, r.CommitThrough(queue.Position{Epoch: msg.Position().Epoch, Index: 200}), queue.ErrOutOfRange)
	require.ErrorIs(t, r.CommitThrough(queue.Position{Index: 150}), queue.ErrOutOfRange)
	testq.Expect(t, reopen(r), 121, 300)

	testq.Expect(t, testq.Tailer(t, dir, tailer.Named("другой")), 0, 300)
	require.ErrorContains(t, testq.Tailer(t, dir).Commit(), "without a name")
}

func TestANameCannotEscape(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 1)
	for _, name := range []string{"", ".", "..", "../x", "a/b", "/etc/x", `a\b`, "a\x00", "a\n", ".hidden", "-f", "\xff", "a\u202e", strings.Repeat("a", 201)} {
		_, err := tailer.Open(dir, tailer.Named(name))
		require.ErrorIs(t, err, queue.ErrBadName, "%q", name)
	}

	outside := filepath.Join(t.TempDir(), "victim")
	require.NoError(t, os.WriteFile(outside, []byte("keep"), 0o600))
	link := filepath.Join(dir, "tailers", "link.pos")
	require.NoError(t, os.Symlink(outside, link))
	_, err := tailer.Open(dir, tailer.Named("link"))
	require.ErrorIs(t, err, syscall.ELOOP)
	require.NoError(t, os.Remove(link))
}
