package tailer_test

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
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

var small = appender.WithSegmentSize(8 << 10)

func TestReadsAcrossSegmentsAndEpochs(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 500, small)
	r := testq.Tailer(t, dir)
	testq.Expect(t, r, 0, 500)
	testq.ExpectEnd(t, r)
	testq.Write(t, dir, 0)
	a := testq.Appender(t, dir, small)
	for i := uint64(500); i < 1000; i += 10 {
		testq.ExpectEnd(t, r)
		testq.Fill(t, a, 10)
		testq.Expect(t, r, i, i+10)
	}
	assert.Equal(t, a.ID(), r.Source().Queue)
	assert.Greater(t, len(testq.Segments(t, dir)), 10)
}

func TestMissingQueueIsAnErrorAndNothingIsCreated(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "q")
	for _, opts := range [][]tailer.Option{nil, {tailer.Named("a")}} {
		_, err := tailer.Open(dir, opts...)
		require.ErrorIs(t, err, queue.ErrNoQueue)
		require.ErrorIs(t, err, fs.ErrNotExist)
		_, err = tailer.Open(parent, opts...)
		require.ErrorIs(t, err, queue.ErrNoQueue)
	}
	left, err := os.ReadDir(parent)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestWaitForQueue(t *testing.T) {
	dir := testq.Dir(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	_, err := tailer.Open(dir, tailer.WaitForQueue(ctx))
	require.ErrorIs(t, err, context.DeadlineExceeded)

	opened := make(chan *tailer.Tailer)
	go func() {
		r, err := tailer.Open(dir, tailer.WaitForQueue(t.Context()))
		assert.NoError(t, err)
		opened <- r
	}()
	testq.Write(t, dir, 3)
	r := <-opened
	defer r.Close()
	testq.Expect(t, r, 0, 3)
}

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

	var last tailer.Message
	for msg, err := range r.Backward() {
		require.NoError(t, err)
		if last = msg; last.Index == 3 {
			break
		}
	}
	assert.Equal(t, testq.Message(3), string(last.Data), "the last message outlives the loop")
}

func TestIteratorsGoOnAfterAGap(t *testing.T) {
	dir := t.TempDir()
	testq.Write(t, dir, 10)
	testq.Write(t, dir, 10)
	testq.Write(t, dir, 10)
	require.NoError(t, os.Remove(testq.Segments(t, dir)[1]))
	r := testq.Tailer(t, dir)
	for _, all := range []func(func(tailer.Message, error) bool){r.All(), r.Backward()} {
		var errs []error
		count := 0
		for msg, err := range all {
			if err != nil {
				errs = append(errs, err)
				assert.Equal(t, 10, count)
				continue
			}
			assert.Equal(t, testq.Message(msg.Index), string(msg.Data))
			count++
		}
		assert.Equal(t, []error{&queue.GapError{First: 10, Next: 20}}, errs)
		assert.Equal(t, 20, count)
	}
	require.NoError(t, r.MoveTo(15))
	_, _, err := r.TryNext()
	assert.Equal(t, &queue.GapError{First: 15, Next: 20}, err)
	testq.Expect(t, r, 20, 30)
}

func TestDurableOnly(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small, appender.WithSyncOnRequest())
	r := testq.Tailer(t, dir, tailer.DurableOnly())
	for i := uint64(0); i < 1000; i += 200 {
		testq.Fill(t, a, 200)
		testq.ExpectEnd(t, r)
		require.NoError(t, r.MoveToEnd())
		require.Equal(t, i, r.NextIndex())
		require.NoError(t, a.Sync())
		testq.Expect(t, r, i, i+200)
	}

	testq.Fill(t, a, 20)
	require.NoError(t, r.MoveTo(1014))
	testq.ExpectEnd(t, r)
	time.AfterFunc(5*time.Millisecond, func() { assert.NoError(t, a.Sync()) })
	msg, err := r.Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, testq.Message(1014), string(msg.Data))
}

func TestOneSegmentFile(t *testing.T) {
	dir := testq.Dir(t)
	for range 3 {
		testq.Write(t, dir, 10)
	}
	middle := testq.Segments(t, dir)[1]
	renamed := filepath.Join(t.TempDir(), "saved")
	require.NoError(t, os.Link(middle, renamed))
	for _, path := range []string{middle, renamed} {
		r := testq.Tailer(t, path)
		testq.Expect(t, r, 10, 20)
		testq.ExpectEnd(t, r)
		_, err := tailer.Open(path, tailer.Named("a"))
		require.ErrorIs(t, err, queue.ErrNoQueue)
	}
	_, err := tailer.Open(filepath.Join(dir, "wake"))
	require.ErrorIs(t, err, queue.ErrNoQueue)
}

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
	require.Error(t, err)
	require.NoError(t, os.Remove(link))
}

func TestRestOfBatch(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	testq.Fill(t, a, 9) // 5, 6 and 7 are a batch
	r := testq.Tailer(t, dir)
	rest := func() (string, int) {
		packed, count := r.RestOfBatch()
		return string(packed), count
	}
	testq.Expect(t, r, 0, 5)
	_, count := rest()
	assert.Zero(t, count)
	testq.Expect(t, r, 5, 6)
	packed, count := rest()
	assert.Equal(t, "\x32\x00\x00\x00"+testq.Message(6)+"\x39\x00\x00\x00"+testq.Message(7), packed)
	assert.Equal(t, 2, count)
	_, count = rest()
	assert.Zero(t, count)
	testq.Expect(t, r, 8, 9)

	_, err := a.AppendAll(make([][]byte, 100_000))
	require.NoError(t, err)
	race(r, 99_001)
	packed, count = rest()
	assert.Equal(t, []int{999, 4 * 999}, []int{count, len(packed)})
	testq.ExpectEnd(t, r)
}

// race reads n messages as fast as it can, so that the tailer takes them by the handful.
func race(r *tailer.Tailer, n int) {
	for range n {
		_, _, _ = r.TryNext()
	}
}

func TestABurstKeepsItsPlace(t *testing.T) {
	dir := t.TempDir()
	a := testq.Appender(t, dir)
	for i := range uint64(100_000) {
		_, _ = a.Append([]byte(testq.Message(i)))
	}
	require.NoError(t, a.Close())
	r := testq.Tailer(t, dir, tailer.Named("a"))
	race(r, 30_001)
	require.NoError(t, r.Commit())
	s, err := queue.Info(dir)
	require.NoError(t, err)
	assert.EqualValues(t, 30_001, s.Tailers[0].Next)
	time.Sleep(10 * time.Millisecond)
	testq.Expect(t, r, 30_001, 30_100)

	race(r, 30_000)
	require.NoError(t, r.MoveTo(7))
	testq.Expect(t, r, 7, 8)

	race(r, 30_000)
	require.NoError(t, os.Truncate(testq.Segments(t, dir)[0], 0))
	time.Sleep(200 * time.Millisecond)
	_, _, err = r.TryNext()
	require.ErrorContains(t, err, "cut short")
}

func TestReadingDoesNotAllocate(t *testing.T) {
	dir := testq.Dir(t)
	testq.Fill(t, testq.Appender(t, dir, appender.WithSyncOnRequest()), 4000)
	r := testq.Tailer(t, dir, tailer.Named("a"))
	read := 0
	assert.Zero(t, testing.AllocsPerRun(1, func() {
		for range 1500 {
			if _, ok, _ := r.TryNext(); ok {
				read++
			}
		}
		_, _ = r.Next(t.Context())
	}))
	assert.Equal(t, 3000, read)
	require.NoError(t, r.MoveToEnd())
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		_, _, _ = r.TryNext()
		_ = r.Commit()
	}))
}
