package appender_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func timesOf(t *testing.T, dir string) (times []time.Time) {
	for msg, err := range testq.Tailer(t, dir).All() {
		require.NoError(t, err)
		times = append(times, msg.Time().UTC())
	}
	return times
}

// Each append is bracketed by two readings of the clock, so these checks hold however slow the machine is.
func TestAMessagesTimeIsAReadingOfTheClock(t *testing.T) {
	afterEachBurst := func(i int) time.Duration {
		if i%1000 < 990 {
			return 0
		}
		return time.Duration(1+i%2*2000) * time.Microsecond
	}
	for name, c := range map[string]struct {
		options []appender.Option
		pause   func(i int) time.Duration
		inBurst time.Duration // how much older than its append a time may be without a pause before it
	}{
		"a microsecond apart": {nil, func(int) time.Duration { return time.Microsecond }, 0},
		"bursts and pauses":   {nil, afterEachBurst, 20 * time.Microsecond},
		"exact":               {[]appender.Option{appender.WithExactTime()}, afterEachBurst, 0},
	} {
		t.Run(name, func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that no other goroutine can help
			dir := testq.Dir(t)
			a := testq.Appender(t, dir, c.options...)
			earliest, latest := make([]int64, 20_000), make([]int64, 20_000)
			for i := range earliest {
				pause := c.pause(i)
				for start := time.Now(); time.Since(start) < pause; {
				}
				if earliest[i] = time.Now().UnixNano(); pause == 0 {
					earliest[i] -= int64(c.inBurst)
				}
				_, err := a.Append(nil)
				if latest[i] = time.Now().UnixNano(); err != nil {
					require.NoError(t, err)
				}
			}
			times := timesOf(t, dir)
			require.Len(t, times, len(earliest))
			for i, at := range times {
				if n := at.UnixNano(); n < earliest[i] || n > latest[i] {
					require.Failf(t, "wrong time", "message %d has %d, outside %d to %d", i, n, earliest[i], latest[i])
				}
			}
		})
	}
}

func TestTimesAndCyclesFollowAClockThatIsSetRight(t *testing.T) {
	const day = 24 * time.Hour
	clock := testq.NewClock(time.Date(2030, 1, 1, 23, 59, 59, 0, time.UTC))
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithClock(clock.Now))
	step := func(d time.Duration) {
		clock.Add(d)
		testq.Fill(t, a, 1)
	}
	step(999 * time.Millisecond)
	step(time.Millisecond)
	step(365 * day) // over many cycles without a file
	step(-365*day + time.Minute)
	step(-time.Second) // a small step back makes times stand still
	step(365 * day)
	require.NoError(t, a.Close())
	clock.Add(-364 * day)
	a = testq.Appender(t, dir, appender.WithClock(clock.Now))
	step(0)

	var times []string
	for _, at := range timesOf(t, dir) {
		times = append(times, at.Format("2006-01-02 15:04:05.000"))
	}
	assert.Equal(t, []string{"2030-01-01 23:59:59.999", "2030-01-02 00:00:00.000", "2031-01-02 00:00:00.000",
		"2030-01-02 00:01:00.000", "2030-01-02 00:01:00.000", "2031-01-02 00:00:59.000", "2030-01-03 00:00:59.000"}, times)
	assert.Equal(t, []string{"000000000001-20300101T000000.cq", "000000000002-20300102T000000.cq", "000000000003-20310102T000000.cq",
		"000000000004-20300102T000000.cq", "000000000005-20310102T000000.cq", "000000000006-20300103T000000.cq"}, names(t, dir))
}

func TestMessagesKeepTimesOfTheirOwn(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	old, msg := time.Date(2011, 2, 3, 4, 5, 6, 7, time.UTC), packed.Append(nil, []byte("old"))
	want := []time.Time{old, old.Add(1), old, old.Add(48 * time.Hour), time.Date(1969, 1, 1, 0, 0, 0, 1, time.UTC)}
	for _, at := range want {
		_, _, err := a.AppendPackedAt(at, msg)
		require.NoError(t, err)
		_, err = a.AppendWithCheckpoint(nil, "place", nil) // it has no message, so it must not move the time
		require.NoError(t, err)
	}
	assert.Len(t, testq.Segments(t, dir), 5, "the one from Open, and one for each step back or new day")
	_, _, err := a.AppendPackedAt(time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC), msg)
	require.ErrorIs(t, err, queue.ErrOutOfRange)

	before := time.Now()
	testq.Fill(t, a, 1)
	times := timesOf(t, dir)
	assert.Equal(t, want, times[:len(want)])
	assert.WithinRange(t, times[len(want)], before, time.Now())
}
