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
	"github.com/chronq/chronq/tailer"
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

// tailerOverTimes returns a tailer on a queue that has one message for each time.
func tailerOverTimes(t *testing.T, times ...time.Time) *tailer.Tailer {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithClock(testq.NewClock(times[0]).Now))
	for _, at := range times {
		_, _, err := a.AppendPackedAt(at, []byte("\x01\x00\x00\x00m"))
		require.NoError(t, err)
	}
	return testq.Tailer(t, dir)
}

func TestMoveToTimeToTheNanosecond(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 999_998, time.UTC)
	r := tailerOverTimes(t, start, start.Add(1), start.Add(1), start.Add(3))
	for nanos, want := range []uint64{0, 1, 3, 3, 4} {
		require.NoError(t, r.MoveToTime(start.Add(time.Duration(nanos))))
		assert.Equal(t, want, r.NextIndex(), "%d ns", nanos)
	}
	inOrder, err := r.TimesInOrder()
	require.NoError(t, err)
	assert.True(t, inOrder)
}

func TestMoveToTimeAfterAWrongClockWasCorrected(t *testing.T) {
	const year = 365 * 24 * 60
	at := func(minutes int) time.Time { return time.Date(2030, 1, 1, 0, minutes, 0, 0, time.UTC) }
	for name, c := range map[string]struct {
		minutes []int
		want    map[int]uint64
	}{
		"a year ahead":           {[]int{10, 20, year + 30, 40, 50}, map[int]uint64{0: 0, 15: 1, 22: 2, 38: 3, 40: 3, 45: 4, 51: 5, year + 30: 2, 2 * year: 5}},
		"a year behind":          {[]int{10, 20, 30 - year, 40, 50}, map[int]uint64{-2 * year: 0, 0: 0, 15: 1, 22: 3, 45: 4, 51: 5, 30 - year: 0}},
		"ahead from the start":   {[]int{year, year + 10, 20, 30}, map[int]uint64{0: 0, 25: 3, 30: 3, 31: 4, year + 10: 1}},
		"twice":                  {[]int{10, year, 20, 30, year, 40, 50}, map[int]uint64{10: 0, 19: 2, 25: 3, 39: 5, 50: 6, 60: 7}},
		"the same minutes again": {[]int{10, 20, 30, 15, 20, 25}, map[int]uint64{11: 1, 16: 4, 20: 4, 30: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			var times []time.Time
			for _, minutes := range c.minutes {
				times = append(times, at(minutes))
			}
			r := tailerOverTimes(t, times...)
			for minutes, want := range c.want {
				require.NoError(t, r.MoveToTime(at(minutes)))
				assert.Equal(t, want, r.NextIndex(), "minute %d", minutes)
			}
			inOrder, err := r.TimesInOrder()
			require.NoError(t, err)
			assert.False(t, inOrder)
		})
	}
}

func TestAPositionOfAnotherQueueIsRefused(t *testing.T) {
	lastPosition := func(dir string) (p queue.Position) {
		for msg, err := range testq.Tailer(t, dir).All() {
			require.NoError(t, err)
			p = msg.Position()
		}
		return p
	}
	// One pair of queues in 4096 has the same bits of their ids in their epochs.
	otherThan := func(dir string) queue.Position {
		for {
			other := t.TempDir()
			testq.Write(t, other, 50)
			if p := lastPosition(other); uint16(p.Epoch<<4) != uint16(lastPosition(dir).Epoch<<4) {
				return p
			}
		}
	}
	dir := testq.Dir(t)
	testq.Write(t, dir, 200, small)
	first := lastPosition(dir)
	testq.Write(t, dir, 200, small)
	second := lastPosition(dir)
	newer := otherThan(dir)
	older := queue.Position{Epoch: newer.Epoch - 1<<40, Index: newer.Index}
	r := testq.Tailer(t, dir, tailer.Named("a"))
	testq.Expect(t, r, 0, 400)
	for _, p := range []queue.Position{newer, older, {Epoch: older.Epoch, Index: 399}, {Epoch: second.Epoch, Index: first.Index}} {
		require.ErrorIs(t, r.MoveAfter(p), queue.ErrOutOfRange, p)
		require.ErrorContains(t, r.CommitThrough(p), "another queue", p)
	}
	require.ErrorIs(t, r.MoveAfter(queue.Position{Epoch: newer.Epoch, Index: 1000}), queue.ErrOutOfRange)
	require.ErrorIs(t, r.CommitThrough(queue.Position{Epoch: first.Epoch, Index: second.Index}), queue.ErrOutOfRange)
	assert.Equal(t, []uint64{400, 0}, []uint64{r.NextIndex(), testq.Info(t, dir).Tailers[0].Next})
	require.NoError(t, r.CommitThrough(first))
	require.NoError(t, r.CommitThrough(second))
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
