package tailer_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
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

func TestWorkersCommitWhileTheTailerWaits(t *testing.T) {
	const count = 300
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small)
	r := testq.Tailer(t, dir, tailer.Named("a"))
	work := make(chan queue.Position, count)
	var reading, working sync.WaitGroup
	reading.Go(func() {
		for msg, err := range r.Follow(t.Context()) {
			if err != nil {
				assert.ErrorIs(t, err, queue.ErrClosed)
			} else if work <- msg.Position(); msg.Index == count-1 {
				close(work)
			}
		}
	})
	var last queue.Position
	for range 4 {
		working.Go(func() {
			for p := range work {
				if assert.NoError(t, r.CommitThrough(p)); p.Index == count-1 {
					last = p
				}
			}
		})
	}
	testq.Fill(t, a, count)
	working.Wait()
	require.NoError(t, r.CommitThrough(last))
	assert.EqualValues(t, count, testq.Info(t, dir).Tailers[0].Next)
	require.NoError(t, r.Close())
	reading.Wait()
	require.ErrorIs(t, r.CommitThrough(last), queue.ErrClosed)
}

func TestTheZeroPositionIsTheStart(t *testing.T) {
	dir := t.TempDir()
	testq.Write(t, dir, 300, small)
	for _, trimmed := range []bool{false, true} {
		if trimmed {
			require.NoError(t, os.Remove(testq.Segments(t, dir)[0]))
		}
		first := testq.Info(t, dir).First
		r := testq.Tailer(t, dir, tailer.Named("a"))
		require.NoError(t, r.MoveToEnd())
		require.NoError(t, r.Commit())
		require.NoError(t, r.CommitThrough(queue.Position{}))
		require.NoError(t, r.MoveAfter(queue.Position{}))
		testq.Expect(t, r, first, 300)
		require.NoError(t, r.Close())
		r = testq.Tailer(t, dir, tailer.Named("a"))
		testq.Expect(t, r, first, 300)
		require.NoError(t, r.Close())
	}
}

func TestACommitThatWouldHideARewindFails(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 10)
	r := testq.Tailer(t, dir, tailer.Named("a"))
	msg, _, err := r.TryNext()
	require.NoError(t, err)
	require.NoError(t, r.MoveAfter(queue.Position{Epoch: msg.Epoch, Index: 20}))
	rewind := &queue.RewindError{From: 10}
	assert.Equal(t, rewind, r.Commit())
	assert.Equal(t, rewind, r.CommitThrough(msg.Position()))
	_, _, err = r.TryNext()
	assert.Equal(t, rewind, err)
	require.NoError(t, r.Commit())
	assert.EqualValues(t, 10, testq.Info(t, dir).Tailers[0].Next)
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
