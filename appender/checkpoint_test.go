package appender_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

func setCheckpoint(t *testing.T, a *appender.Appender, name, value string) {
	t.Helper()
	_, err := a.AppendWithCheckpoint(nil, name, []byte(value))
	require.NoError(t, err)
}

func storedCheckpoints(t *testing.T, dir string) []queue.Checkpoint {
	t.Helper()
	all, err := queue.Checkpoints(dir)
	require.NoError(t, err)
	return all
}

func TestACheckpointIsPublishedWithItsMessagesAndTailersDoNotSeeIt(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	value := []byte("after b")
	first, err := a.AppendWithCheckpoint([][]byte{[]byte("a"), []byte("b")}, "in", value)
	require.NoError(t, err)
	assert.Zero(t, first)
	clear(value)
	setCheckpoint(t, a, "empty", "")
	setCheckpoint(t, a, "gone", "soon")
	first, count, err := a.AppendPacked(packed.Append(nil, []byte("c")), appender.Checkpoint{Name: "gone", Remove: true}, appender.Checkpoint{Name: "new", Value: []byte("n")})
	require.NoError(t, err)
	assert.Equal(t, []int{2, 1}, []int{int(first), count})
	require.NoError(t, a.RemoveCheckpoint("never set"))

	want := []queue.Checkpoint{{Name: "empty", Value: []byte{}}, {Name: "in", Value: []byte("after b")}, {Name: "new", Value: []byte("n")}}
	assert.Equal(t, want, a.Checkpoints())
	assert.Equal(t, want, storedCheckpoints(t, dir), "beside the live appender, before any sync")
	assert.Equal(t, []string{"a", "b", "c"}, testq.ReadAll(t, dir))
	_, ok := a.Checkpoint("gone")
	assert.False(t, ok)
	got, _ := a.Checkpoint("in")
	clear(got)
	assert.Equal(t, want, a.Checkpoints(), "the caller got a copy")
}

func TestCheckpointsOutliveRollsRetentionRepairAndOpen(t *testing.T) {
	dir := testq.QuickDir(t)
	a := testq.Appender(t, dir, small, appender.WithRetention(roll.Retention{MaxBytes: 256 << 10}))
	setCheckpoint(t, a, "kept", "from the start")
	setCheckpoint(t, a, "removed", "x")
	require.NoError(t, a.RemoveCheckpoint("removed"))
	testq.Fill(t, a, 10_000)
	require.NoError(t, a.Close())
	require.Positive(t, testq.Info(t, dir).First)

	repaired := filepath.Join(t.TempDir(), "repaired")
	_, err := queue.Repair(t.Context(), dir, repaired, nil)
	require.NoError(t, err)
	for _, dir := range []string{dir, dir, repaired} {
		a := testq.Appender(t, dir)
		assert.Equal(t, []queue.Checkpoint{{Name: "kept", Value: []byte("from the start")}}, a.Checkpoints())
		require.NoError(t, a.Close())
	}
}

// Damage far from the end shows how far back Open reads: it would be an error if Open came by it.
func TestOpenFindsCheckpointsWithoutReadingTheSegmentThrough(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "q")
	a := testq.Appender(t, dir)
	setCheckpoint(t, a, "early", "value")
	testq.Fill(t, a, 60_000) // about 4.5 MiB
	require.NoError(t, a.Close())
	testq.Overwrite(t, testq.Segments(t, dir)[0], 2<<20, bytes.Repeat([]byte{0xff}, 64))
	require.NotEmpty(t, testq.Verify(t, dir).Damage)
	value, _ := testq.Appender(t, dir).Checkpoint("early")
	assert.Equal(t, "value", string(value))
}

func TestOpenRefusesToGuessADamagedCheckpoint(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "q")
	a := testq.Appender(t, dir)
	setCheckpoint(t, a, "in", "older")
	setCheckpoint(t, a, "in", "newer")
	require.NoError(t, a.Close())
	last := lastCheckpointFrame(t, dir)
	testq.Overwrite(t, last.File, last.Offset+30, []byte("??"))
	_, err := appender.Open(dir)
	require.ErrorAs(t, err, new(*queue.DamageError))

	_, err = queue.Repair(t.Context(), dir, dir+".new", nil)
	require.NoError(t, err)
	value, _ := testq.Appender(t, dir+".new").Checkpoint("in")
	assert.Equal(t, "older", string(value), "the value that belongs to what the repair kept")
}

func TestTheLimitsOfCheckpoints(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small)
	msgs := [][]byte{[]byte("must not appear")}
	_, err := a.AppendWithCheckpoint(msgs, "", nil)
	require.ErrorContains(t, err, "needs a name")
	_, err = a.AppendWithCheckpoint(msgs, strings.Repeat("n", queue.MaxCheckpointName+1), nil)
	require.ErrorIs(t, err, queue.ErrTooLarge)
	_, err = a.AppendWithCheckpoint(msgs, "n", make([]byte, queue.MaxCheckpointValue+1))
	require.ErrorIs(t, err, queue.ErrTooLarge)

	setCheckpoint(t, a, strings.Repeat("n", queue.MaxCheckpointName), strings.Repeat("v", queue.MaxCheckpointValue))
	for i := 1; i < queue.MaxCheckpoints; i++ {
		setCheckpoint(t, a, fmt.Sprint(i), "")
	}
	_, err = a.AppendWithCheckpoint(msgs, "one too many", nil)
	require.ErrorIs(t, err, queue.ErrTooLarge)
	setCheckpoint(t, a, "1", "a name that exists may still change")
	_, _, err = a.AppendPacked(nil, appender.Checkpoint{Name: "in its place"}, appender.Checkpoint{Name: "2", Remove: true})
	require.NoError(t, err)
	require.NoError(t, a.Close())

	assert.Empty(t, testq.ReadAll(t, dir))
	assert.Less(t, len(testq.Segments(t, dir)), 30, "segments grow with the checkpoints, so that restating them stays cheap")
	assert.Equal(t, a.Checkpoints(), testq.Appender(t, dir, small).Checkpoints())
}

func TestAppendPackedChecksItsInput(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	two := packed.Append(packed.Append(nil, []byte("one")), []byte("two"))
	for _, size := range []int{1, 6, 8, len(two) - 1} {
		_, count, err := a.AppendPacked(two[:size], appender.Checkpoint{Name: "n"})
		require.ErrorIs(t, err, queue.ErrBadBatch)
		require.Zero(t, count)
	}
	for _, size := range []int{0, 7, len(two)} {
		_, count, err := a.AppendPacked(two[:size])
		require.NoError(t, err)
		require.Equal(t, size/7, count)
	}
	assert.Equal(t, []string{"one", "one", "two"}, testq.ReadAll(t, dir))
	assert.Empty(t, a.Checkpoints())
}

// The copy of a small segment is larger than the original: it lists the earlier epochs, and has the checkpoints in a frame of their own.
func TestOpenHasRoomForTheCopyOfASmallSegment(t *testing.T) {
	tiny := appender.WithSegmentSize(4 << 10)
	for size := 300; size < 440; size += 20 {
		dir := testq.QuickDir(t)
		a := testq.Appender(t, dir, tiny)
		_, err := a.AppendWithCheckpoint([][]byte{make([]byte, size)}, "name", make([]byte, 950))
		require.NoError(t, err)
		require.NoError(t, a.Close())
		assert.Equal(t, a.Checkpoints(), testq.Appender(t, dir, tiny).Checkpoints())
	}
}

func TestRepairDoesNotBringBackARemovedCheckpoint(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "q")
	a := testq.Appender(t, dir)
	setCheckpoint(t, a, "kept", "k")
	setCheckpoint(t, a, "removed", "r")
	testq.Fill(t, a, 1)
	require.NoError(t, a.RemoveCheckpoint("removed"))
	removal := lastCheckpointFrame(t, dir)
	require.NoError(t, a.Roll())
	require.NoError(t, a.Close())
	testq.Overwrite(t, removal.File, removal.Offset+30, []byte("??"))

	report, err := queue.Repair(t.Context(), dir, dir+".new", nil)
	require.NoError(t, err)
	require.NotEmpty(t, report.Damage)
	assert.Equal(t, []queue.Checkpoint{{Name: "kept", Value: []byte("k")}}, storedCheckpoints(t, dir+".new"))
}

func lastCheckpointFrame(t *testing.T, dir string) (last queue.Frame) {
	for f, err := range queue.Frames(dir) {
		require.NoError(t, err)
		if f.Kind == "checkpoint" {
			last = f
		}
	}
	return last
}
