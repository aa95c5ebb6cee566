package queue_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// hours makes a queue with a segment of 100 messages for each of the last n hours, and returns their sizes.
func hours(t *testing.T, n int) (dir string, start time.Time, sizes []int64) {
	dir, start = testq.Dir(t), time.Now().Add(-time.Duration(n)*time.Hour).Truncate(time.Millisecond)
	clock := testq.NewClock(start)
	a := testq.Appender(t, dir, appender.WithClock(clock.Now), appender.WithCycle(roll.Hourly), appender.WithSegmentSize(1<<20))
	for range n {
		testq.Fill(t, a, 100)
		clock.Add(time.Hour)
	}
	require.NoError(t, a.Close())
	for _, path := range testq.Segments(t, dir) {
		usage, err := sys.UsageOf(path)
		require.NoError(t, err)
		sizes = append(sizes, usage.Bytes)
	}
	return dir, start, sizes
}

func TestInfo(t *testing.T) {
	dir, start, sizes := hours(t, 3)
	require.NoError(t, queue.SetTailer(dir, "slow", 100))
	require.NoError(t, queue.SetTailer(dir, "done", 300))
	before := contents(t, dir)
	s := testq.Info(t, dir)
	assert.Equal(t, before, contents(t, dir))

	assert.Equal(t, []uint64{0, 300, 300}, []uint64{s.First, s.Next, s.Durable})
	assert.True(t, s.FirstTime.Equal(start) && s.LastTime.Equal(start.Add(2*time.Hour)))
	assert.Equal(t, 3, s.Segments)
	assert.Equal(t, sizes[0]+sizes[1]+sizes[2], s.Bytes)
	assert.False(t, s.AppenderAlive)
	require.Len(t, s.Tailers, 2)
	assert.Equal(t, queue.Tailer{Name: "done", Next: 300}, s.Tailers[0])
	slow := s.Tailers[1]
	assert.Equal(t, []uint64{100, 200}, []uint64{slow.Next, slow.Lag})
	assert.InDelta(t, sizes[1]+sizes[2], slow.LagBytes, 8000)
	assert.InDelta(t, 2, slow.LagAge.Hours(), 0.1)
	assert.Equal(t, sizes[1], slow.HeldBytes)

	a := testq.Appender(t, dir, appender.WithSyncOnRequest())
	assert.True(t, testq.Info(t, dir).LastTime.Equal(s.LastTime), "an empty segment has no message to give its time")
	testq.Fill(t, a, 5000)
	s = testq.Info(t, dir)
	assert.Equal(t, []uint64{5300, 300, 5000, a.Epoch()}, []uint64{s.Next, s.Durable, s.Tailers[0].Lag, s.Epoch})
	assert.Equal(t, a.ID(), s.ID)
	assert.True(t, s.AppenderAlive)
}

func TestInfoDoesNotReadTheMessages(t *testing.T) {
	dir := t.TempDir()
	a := testq.Appender(t, dir, appender.WithSyncOnRequest())
	testq.Fill(t, a, 10000)
	require.NoError(t, a.Sync()) // this writes the index
	testq.Overwrite(t, testq.Segments(t, dir)[0], 200_000, make([]byte, 300_000))
	assert.EqualValues(t, 10000, testq.Info(t, dir).Next)
}

func TestTrim(t *testing.T) {
	for name, c := range map[string]struct {
		keep    roll.Retention
		tailers map[string]uint64
		deleted int
		heldBy  []string
	}{
		"nothing set":               {roll.Retention{}, nil, 0, nil},
		"age":                       {roll.Retention{MaxAge: 210 * time.Minute}, nil, 2, nil},
		"size":                      {roll.Retention{MaxBytes: 30_000}, nil, 3, nil},
		"the newest stays":          {roll.Retention{MaxBytes: 1, Force: true}, nil, 4, nil},
		"consumed, with no tailers": {roll.Retention{Consumed: true}, nil, 0, nil},
		"consumed":                  {roll.Retention{Consumed: true}, map[string]uint64{"a": 299, "b": 300}, 2, []string{"a"}},
		"the slowest is in the way": {roll.Retention{MaxBytes: 1}, map[string]uint64{"a": 100, "b": 199, "c": 200}, 1, []string{"a", "b"}},
		"forced":                    {roll.Retention{MaxBytes: 1, Force: true}, map[string]uint64{"a": 100, "b": 400}, 4, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, _, sizes := hours(t, 5)
			for name, index := range c.tailers {
				require.NoError(t, queue.SetTailer(dir, name, index))
			}
			segments, first := testq.Segments(t, dir), uint64(100*c.deleted)
			want := queue.Trimmed{Next: first, HeldBy: c.heldBy}
			for i := range c.deleted {
				want.Files, want.Bytes = append(want.Files, segments[i]), want.Bytes+sizes[i]
			}
			plan, err := queue.PlanTrim(dir, c.keep)
			require.NoError(t, err)
			assert.Equal(t, want, plan)
			assert.Equal(t, segments, testq.Segments(t, dir))
			done, err := queue.Trim(dir, c.keep)
			require.NoError(t, err)
			assert.Equal(t, want, done)
			assert.Equal(t, segments[c.deleted:], testq.Segments(t, dir))

			for name, index := range c.tailers {
				r := testq.Tailer(t, dir, tailer.Named(name))
				if index < first {
					_, _, err := r.TryNext()
					assert.Equal(t, &queue.GapError{First: index, Next: first}, err)
				}
				testq.Expect(t, r, max(index, first), 500)
			}
		})
	}
}

func TestANewNameOrADamagedOneHoldsEverything(t *testing.T) {
	dir, _, _ := hours(t, 3)
	testq.Tailer(t, dir, tailer.Named("new"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tailers", "bad.pos"), nil, 0o600))
	done, err := queue.Trim(dir, roll.Retention{MaxBytes: 1})
	require.NoError(t, err)
	assert.Equal(t, queue.Trimmed{HeldBy: []string{"bad", "new"}}, done)
	assert.Error(t, testq.Info(t, dir).Tailers[0].Err)
	require.NoError(t, queue.RemoveTailer(dir, "bad"))
}

func TestEverythingWorksBesideALiveAppenderAndTrim(t *testing.T) {
	const n = 30000
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small, appender.WithSyncInterval(time.Millisecond))
	named := testq.Tailer(t, dir, tailer.Named("a"))
	done := make(chan struct{})
	var all sync.WaitGroup
	repeat := func(f func() error) {
		all.Go(func() {
			for assert.NoError(t, f()) {
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
			}
		})
	}
	repeat(func() error {
		_, err := queue.Trim(dir, roll.Retention{MaxBytes: 1})
		return err
	})
	repeat(func() error {
		s, err := queue.Info(dir)
		assert.True(t, s.First <= s.Durable && s.Durable <= s.Next, "%+v", s)
		return err
	})
	repeat(func() error {
		report, err := queue.Verify(t.Context(), dir, nil)
		assert.Empty(t, report.Damage)
		return err
	})
	for i := uint64(0); i < n; i += 100 {
		testq.Fill(t, a, 100)
		testq.Expect(t, named, i, i+100)
		require.NoError(t, named.Commit())
		time.Sleep(time.Millisecond)
	}
	close(done)
	all.Wait()
	assert.NotZero(t, testq.Info(t, dir).First)
}

func TestSetRewindAndRemoveATailer(t *testing.T) {
	dir, _, _ := hours(t, 3)
	_, err := queue.Trim(dir, roll.Retention{MaxAge: 150 * time.Minute})
	require.NoError(t, err)
	require.ErrorIs(t, queue.RewindTailer(dir, "a"), queue.ErrNoTailer)
	require.ErrorIs(t, queue.RemoveTailer(dir, "a"), queue.ErrNoTailer)
	require.ErrorIs(t, queue.SetTailer(dir, "a", 99), queue.ErrOutOfRange)
	require.ErrorIs(t, queue.SetTailer(dir, "a", 301), queue.ErrOutOfRange)
	require.ErrorIs(t, queue.SetTailer(dir, "../a", 100), queue.ErrBadName)
	assert.Empty(t, testq.Info(t, dir).Tailers)

	require.NoError(t, queue.SetTailer(dir, "a", 150))
	r := testq.Tailer(t, dir, tailer.Named("a"))
	testq.Expect(t, r, 150, 151)
	for _, err := range []error{queue.SetTailer(dir, "a", 100), queue.RewindTailer(dir, "a"), queue.RemoveTailer(dir, "a")} {
		require.ErrorIs(t, err, queue.ErrLocked)
	}
	require.NoError(t, r.Close())
	require.NoError(t, queue.RewindTailer(dir, "a"))
	assert.EqualValues(t, 100, testq.Info(t, dir).Tailers[0].Next)
	require.NoError(t, queue.RemoveTailer(dir, "a"))
	assert.Empty(t, testq.Info(t, dir).Tailers)
}

// It has more segments than a view of the directory remembers.
func TestALongQueue(t *testing.T) {
	const n = 4300
	dir := testq.QuickDir(t)
	for range 3 {
		testq.Write(t, dir, 1)
	}
	a := testq.Appender(t, dir, appender.WithSegmentSize(4096))
	for range n {
		_, err := a.Append(make([]byte, 1000))
		require.NoError(t, err)
	}
	require.NoError(t, a.Close())
	for range 3 {
		testq.Write(t, dir, 1)
	}
	r := testq.Tailer(t, dir)
	for _, from := range []uint64{0, n, 200, 4200} {
		require.NoError(t, r.MoveTo(from))
		for msg, err := range r.All() {
			require.NoError(t, err)
			require.Equal(t, from, msg.Index)
			from++
		}
		require.Equal(t, testq.Info(t, dir).Next, from)
		testq.Write(t, dir, 1)
		testq.Expect(t, r, from, from+1)
	}
}
