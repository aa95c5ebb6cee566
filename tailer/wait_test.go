package tailer_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

func eachWayToWait(t *testing.T, test func(t *testing.T, opts ...tailer.Option)) {
	t.Run("spin then sleep", func(t *testing.T) { test(t) })
	t.Run("busy spin", func(t *testing.T) { test(t, tailer.BusySpin()) })
	t.Run("poll", func(t *testing.T) { test(t, tailer.Poll(time.Millisecond)) })
}

func TestFollowAcrossRollsAndRestarts(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, opts ...tailer.Option) {
		dir := testq.Dir(t)
		testq.Write(t, dir, 0)
		r := testq.Tailer(t, dir, opts...)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		got := make(chan uint64)
		go func() {
			var next uint64
			for msg, err := range r.Follow(ctx) {
				if err != nil {
					assert.ErrorIs(t, err, context.Canceled)
				} else if assert.Equal(t, testq.Message(next), string(msg.Data)) {
					next++
				}
				if next == 900 {
					cancel()
				}
			}
			got <- next
		}()
		for range 3 {
			a := testq.Appender(t, dir, small)
			for range 10 {
				time.Sleep(300 * time.Microsecond)
				testq.Fill(t, a, 30)
			}
			require.NoError(t, a.Close())
		}
		assert.EqualValues(t, 900, <-got)
	})
}

func TestWaitingEnds(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, opts ...tailer.Option) {
		dir := testq.Dir(t)
		testq.Appender(t, dir)
		r := testq.Tailer(t, dir, opts...)
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Millisecond)
			_, err := r.Next(ctx)
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		time.AfterFunc(3*time.Millisecond, func() { assert.NoError(t, r.Close()) })
		_, err := r.Next(t.Context())
		require.ErrorIs(t, err, queue.ErrClosed)
		require.ErrorIs(t, r.MoveTo(0), queue.ErrClosed)
	})
}

func TestCloseWhileReading(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 5000, small)
	for i := range 50 {
		r := testq.Tailer(t, dir)
		time.AfterFunc(time.Duration(i)*10*time.Microsecond, func() { _ = r.Close() })
		var err error
		for err == nil {
			_, err = r.Next(t.Context())
		}
		require.ErrorIs(t, err, queue.ErrClosed)
	}
}

func TestOnlyASleepingTailerCostsTheAppenderACall(t *testing.T) {
	needFutex(t)
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	waitFor := func(r *tailer.Tailer, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		_, err := r.Next(ctx)
		return err
	}
	for _, opt := range []tailer.Option{tailer.Poll(time.Millisecond), tailer.BusySpin()} {
		require.ErrorIs(t, waitFor(testq.Tailer(t, dir, opt), 5*time.Millisecond), context.DeadlineExceeded)
	}
	assert.Zero(t, wakeWord(t, dir))

	r, done := testq.Tailer(t, dir), make(chan error)
	go func() { done <- waitFor(r, time.Minute) }()
	require.Eventually(t, func() bool { return wakeWord(t, dir) == 1 }, time.Minute, time.Millisecond)
	testq.Fill(t, a, 1)
	require.NoError(t, <-done)
	testq.Fill(t, a, 1)
	woken := wakeWord(t, dir)
	testq.Fill(t, a, 100)
	assert.Contains(t, []byte{2, 4}, woken)
	assert.Equal(t, woken, wakeWord(t, dir))
}

func TestAQueueThatWasReplacedIsAnError(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 1)
	r := testq.Tailer(t, dir)
	testq.Expect(t, r, 0, 1)
	require.NoError(t, os.RemoveAll(dir))
	testq.Write(t, dir, 5)
	_, err := r.Next(t.Context())
	require.ErrorContains(t, err, "deleted")
	require.ErrorIs(t, r.MoveTo(0), queue.ErrNoQueue)
}

func TestWaitingInADeletedQueueIsAnError(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, opts ...tailer.Option) {
		t.Parallel()
		dir := t.TempDir()
		a := testq.Appender(t, dir)
		r := testq.Tailer(t, dir, opts...)
		require.NoError(t, os.Remove(testq.Segments(t, dir)[0]))
		_, err := r.Next(t.Context())
		require.ErrorContains(t, err, "deleted")
		require.ErrorIs(t, a.Close(), queue.ErrFailed)
	})
}
