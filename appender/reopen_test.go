package appender_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// noon keeps a test within one cycle.
func noon() appender.Option {
	return appender.WithClock(testq.NewClock(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)).Now)
}

func TestManyShortRunsLeaveFewFiles(t *testing.T) {
	dir := testq.QuickDir(t)
	testq.Write(t, dir, 1, noon())
	for range 300 {
		testq.Write(t, dir, 0, noon())
	}
	assert.Len(t, testq.Segments(t, dir), 1)
	for range 1500 {
		testq.Write(t, dir, 1, noon())
	}
	assert.LessOrEqual(t, len(testq.Segments(t, dir)), 4)
	assert.Less(t, testq.Info(t, dir).Bytes, int64(512<<10), "a file for each run would take 12 MiB")
	testq.Expect(t, testq.Tailer(t, dir), 0, 1501)
}

func TestAMessageKeepsItsNameWhenALaterRunGoesOnInItsSegment(t *testing.T) {
	type name struct {
		queue.Position
		tailer.Source
		time int64
	}
	read := func(r *tailer.Tailer) (names []name) {
		for {
			msg, ok, err := r.TryNext()
			if require.NoError(t, err); !ok {
				return names
			}
			names = append(names, name{msg.Position(), r.Source(), msg.Time().UnixNano()})
		}
	}
	dir, clock := testq.QuickDir(t), testq.NewClock(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))
	write := func(n int) {
		clock.Add(time.Second)
		testq.Write(t, dir, n, appender.WithClock(clock.Now))
	}
	write(3)
	follower, dozer := testq.Tailer(t, dir), testq.Tailer(t, dir)
	want := read(follower)
	backup := dir + ".link"
	require.NoError(t, os.Link(testq.Segments(t, dir)[0], backup))
	before, err := os.ReadFile(backup)
	require.NoError(t, err)

	for _, n := range []int{0, 20, 1, 0, 5, 2000, 4} { // 2000 make the segment too large to go on in
		write(n)
		added := read(follower)
		require.Len(t, added, n)
		if n > 0 {
			require.Greater(t, added[0].Epoch, want[len(want)-1].Epoch)
		}
		want = append(want, added...)
	}
	assert.Len(t, testq.Segments(t, dir), 2)
	assert.Equal(t, want, read(dozer))
	r := testq.Tailer(t, dir)
	assert.Equal(t, want, read(r))
	for _, i := range []int{0, 2, 3, 23, 28} {
		require.NoError(t, r.MoveAfter(want[i].Position))
		assert.Equal(t, want[i+1:], read(r))
	}
	after, err := os.ReadFile(backup)
	require.NoError(t, err)
	assert.Equal(t, before, after, "no byte of the old file has changed")
}
