package tailer_test

import (
	"context"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

var small = appender.WithSegmentSize(8 << 10)

// writeSegment appends n messages in a new epoch, which starts a segment of its own.
func writeSegment(t *testing.T, dir string, n int) {
	t.Helper()
	a := testq.Appender(t, dir)
	require.NoError(t, a.Roll())
	testq.Fill(t, a, n)
	require.NoError(t, a.Close())
}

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

func TestIteratorsGoOnAfterAGap(t *testing.T) {
	dir := t.TempDir()
	writeSegment(t, dir, 10)
	writeSegment(t, dir, 10)
	writeSegment(t, dir, 10)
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
	older, stop := iter.Pull2(r.Backward())
	newest, err, _ := older()
	stop()
	require.NoError(t, err)
	assert.EqualValues(t, 999, newest.Index)
	time.AfterFunc(5*time.Millisecond, func() { assert.NoError(t, a.Sync()) })
	msg, err := r.Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, testq.Message(1014), string(msg.Data))
}

func TestOneSegmentFile(t *testing.T) {
	dir := testq.Dir(t)
	for range 3 {
		writeSegment(t, dir, 10)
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
	for range 99_001 { // fast enough to be verified in groups
		_, _, _ = r.TryNext()
	}
	packed, count = rest()
	assert.Equal(t, []int{999, 4 * 999}, []int{count, len(packed)})
	testq.ExpectEnd(t, r)
}

// The clock of a bubble stands still while it reads, so the tailer takes messages in groups on any machine.
func TestABurstKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		a := testq.Appender(t, dir)
		for i := range uint64(20_000) { // no batches, which would end a group
			if _, err := a.Append([]byte(testq.Message(i))); err != nil {
				require.NoError(t, err)
			}
		}
		require.NoError(t, a.Close())
		r := testq.Tailer(t, dir, tailer.Named("a"))
		testq.Expect(t, r, 0, 6001)
		require.NoError(t, r.Commit())
		assert.EqualValues(t, 6001, testq.Info(t, dir).Tailers[0].Next)
		testq.Expect(t, r, 6001, 12_000)

		require.NoError(t, r.MoveTo(7))
		testq.Expect(t, r, 7, 6001)

		require.NoError(t, os.Truncate(testq.Segments(t, dir)[0], 0))
		for msg, err := range r.All() { // it has verified some already, and must not copy them from the cut file
			require.ErrorContains(t, err, "cut short", "index %d", msg.Index)
		}
		_, _, err := r.TryNext()
		require.ErrorContains(t, err, "cut short")
	})
}

// AllocsPerRun counts the whole process and rounds down, so it takes many runs to leave out background work.
func TestReadingDoesNotAllocate(t *testing.T) {
	const runs, each = 200, 200
	dir := testq.Dir(t)
	testq.Write(t, dir, (runs+1)*each)
	testq.Appender(t, dir) // behind a closed one, a tailer looks at the directory
	r := testq.Tailer(t, dir, tailer.Named("a"))
	assert.Zero(t, testing.AllocsPerRun(runs, func() {
		for range each - 1 {
			_, _, _ = r.TryNext()
		}
		_, _ = r.Next(t.Context())
	}))
	assert.EqualValues(t, (runs+1)*each, r.NextIndex())
	assert.Zero(t, testing.AllocsPerRun(runs, func() {
		_, _, _ = r.TryNext()
		_ = r.Commit()
	}))
}
