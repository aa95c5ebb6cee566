package tailer_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

func TestMoveToEveryIndex(t *testing.T) {
	for name, size := range map[string]int64{"many segments": 8 << 10, "many index entries": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			const n = 6000
			dir := testq.Dir(t)
			testq.Write(t, dir, n/2, appender.WithSegmentSize(size))
			testq.Fill(t, testq.Appender(t, dir, appender.WithSegmentSize(size), appender.WithSyncOnRequest()), n/2)
			r := testq.Tailer(t, dir)
			for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
				require.NoError(t, r.MoveTo(uint64(i)))
				testq.Expect(t, r, uint64(i), min(uint64(i)+2, n))
			}
			require.NoError(t, r.MoveTo(n))
			testq.ExpectEnd(t, r)

			require.NoError(t, r.MoveTo(7))
			require.ErrorIs(t, r.MoveTo(n+1), queue.ErrOutOfRange)
			testq.Expect(t, r, 7, 9)
			require.NoError(t, r.MoveToEnd())
			assert.EqualValues(t, n, r.NextIndex())
			require.NoError(t, r.MoveToStart())
			testq.Expect(t, r, 0, 1)
		})
	}
}

func TestMoveToTime(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	clock := testq.NewClock(start)
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithClock(clock.Now), appender.WithCycle(roll.Every(time.Minute)))
	for range 200 { // a hundred messages in each even second
		testq.Fill(t, a, 100)
		clock.Add(2 * time.Second)
	}
	r := testq.Tailer(t, dir)
	for second := -2; second < 398; second++ {
		require.NoError(t, r.MoveToTime(start.Add(time.Duration(second)*time.Second)))
		msg, ok, err := r.TryNext()
		require.True(t, ok, err)
		round := max(second+1, 0) / 2
		require.EqualValues(t, round*100, msg.Index)
		require.Equal(t, start.Add(time.Duration(2*round)*time.Second), msg.Time().UTC())
	}
	for at, want := range map[time.Time]uint64{{}: 0, clock.Now(): 20000, time.Unix(1<<60, 0): 20000} {
		require.NoError(t, r.MoveToTime(at))
		assert.Equal(t, want, r.NextIndex())
	}
}

func TestMoveAfter(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 100, small)
	testq.Write(t, dir, 100, small)
	var positions []queue.Position
	for msg, err := range testq.Tailer(t, dir).All() {
		require.NoError(t, err)
		positions = append(positions, msg.Position())
	}
	require.Len(t, positions, 200)
	assert.Greater(t, positions[100].Epoch, positions[99].Epoch)
	r := testq.Tailer(t, dir)
	for _, p := range positions {
		require.NoError(t, r.MoveAfter(p))
		testq.Expect(t, r, p.Index+1, 200)
	}

	// The first epoch never had an index 150, as far as this queue knows.
	require.NoError(t, r.MoveAfter(queue.Position{Epoch: positions[0].Epoch, Index: 150}))
	_, _, err := r.TryNext()
	assert.Equal(t, &queue.RewindError{From: 100}, err)
	testq.Expect(t, r, 100, 200)
}

func TestBackward(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 300, small)
	testq.Write(t, dir, 0)
	testq.Fill(t, testq.Appender(t, dir), 3000)
	r := testq.Tailer(t, dir)
	for _, from := range []uint64{0, 1, 6, 7, 300, 301, 3300} {
		require.NoError(t, r.MoveTo(from))
		want := from
		for msg, err := range r.Backward() {
			want--
			require.NoError(t, err)
			require.Equal(t, want, msg.Index)
			require.Equal(t, testq.Message(want), string(msg.Data))
		}
		assert.Zero(t, want)
		assert.Equal(t, from, r.NextIndex())
	}
}
