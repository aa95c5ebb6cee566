package tailer_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// search looks for the message of that index by its text, and returns where the tailer ends up.
func search(t *testing.T, r *tailer.Tailer, index uint64) uint64 {
	t.Helper()
	calls := 0
	require.NoError(t, r.Search(func(m tailer.Message) bool {
		calls++
		return string(m.Data) < testq.Message(index)
	}))
	require.LessOrEqual(t, calls, 10, "there are fewer than 1024 messages")
	return r.NextIndex()
}

func TestSearchFindsEveryMessage(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small, appender.WithSyncOnRequest())
	r, durable := testq.Tailer(t, dir), testq.Tailer(t, dir, tailer.DurableOnly())
	assert.Zero(t, search(t, r, 5))
	testq.Fill(t, a, 400)
	require.NoError(t, a.Sync())
	testq.Fill(t, a, 10)
	for i := range uint64(415) {
		require.Equal(t, min(i, 410), search(t, r, i))
		testq.Expect(t, r, min(i, 410), min(i+2, 410))
	}
	assert.EqualValues(t, 400, search(t, durable, 405))
}

func TestSearchStepsOverGapsAndStopsAtDamage(t *testing.T) {
	dir := t.TempDir()
	testq.Write(t, dir, 600, small)
	segments := testq.Segments(t, dir)
	first := func(i int) uint64 { return testq.Info(t, segments[i]).First }
	oldest, from, to := first(1), first(3), first(5)
	for _, i := range []int{0, 3, 4} {
		require.NoError(t, os.Remove(segments[i]))
	}
	r := testq.Tailer(t, dir)
	for i := range uint64(600) {
		want := max(i, oldest)
		if i >= from && i < to {
			want = to
		}
		require.Equal(t, want, search(t, r, i))
	}

	testq.Overwrite(t, segments[1], 4000, []byte("damage"))
	require.NoError(t, r.MoveTo(to))
	err := r.Search(func(m tailer.Message) bool { return m.Index < first(2)-1 })
	require.ErrorAs(t, err, new(*queue.DamageError))
	testq.Expect(t, r, to, to+1)
}
