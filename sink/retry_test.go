package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink/internal/delivery"
)

func TestRetrying(t *testing.T) {
	inBubble(t, "a sink follows the table, and the tenth batch takes the backlog", func(t *testing.T) {
		r, lost := record(down), record(nil)
		s := newTestSink(t, r, WithBatchSize(1), WithListener(lost.listen),
			WithRetry(2*time.Second, 5*time.Second, time.Minute), WithRetryTime(600*time.Second))
		emit(t, s, numbers(0, 13)...)
		pass(time.Hour)
		require.Len(t, r.calls(), 22)
		assert.Equal(t, seconds(0, 2, 12, 32, 72), r.times()[:5])
		assert.Equal(t, numbers(0, 13), lost.all())
		assert.Equal(t, seconds(552, 612, 672, 732, 792, 852, 912, 972, 1032, 1092, 1092, 1092, 1092), lost.times())
		assert.ErrorIs(t, lost.calls()[12].err, errDown)

		r.set(nil)
		emit(t, s, "later")
		assert.ErrorIs(t, s.Flush(bg), errDown, "the loss is told once")
		assert.NoError(t, s.Flush(bg))
		assert.Equal(t, Stats{Accepted: 14, Delivered: 1, GivenUp: 13, Batches: 1, Failures: 22}, s.Stats())
	})
	inBubble(t, "a retry time of 0 gives up at once, also in Close", func(t *testing.T) {
		r, lost := record(down), record(nil)
		s := newTestSink(t, r, WithRetryTime(0), WithBatchSize(2), WithListener(lost.listen))
		emit(t, s, numbers(0, 5)...)
		require.ErrorIs(t, s.Close(bg), errDown)
		assert.Equal(t, [][]string{{"0", "1"}, {"2", "3"}, {"4"}}, lost.batches())
		assert.Equal(t, seconds(0, 0, 0), lost.times())
	})
	inBubble(t, "by default it retries for ever", func(t *testing.T) {
		r := record(down)
		s := newTestSink(t, r)
		emit(t, s, "a")
		pass(24 * time.Hour)
		r.set(nil)
		pass(30 * time.Second)
		assert.Equal(t, []string{"a"}, r.acked())
	})
	inBubble(t, "a retry-after is honoured, even by Flush and Close", func(t *testing.T) {
		later := fmt.Errorf("wrapped: %w", RetryAfter(errDown, time.Minute))
		r := record(failFirst(later, later))
		s := newTestSink(t, r)
		emit(t, s, "a")
		require.ErrorIs(t, s.Flush(bg), errDown)
		require.ErrorIs(t, s.Flush(bg), errDown)
		require.NoError(t, s.Close(bg))
		assert.Equal(t, seconds(0, 60, 120), r.times())
	})
	inBubble(t, "a panic is a failure like any other", func(t *testing.T) {
		r := record(func(context.Context, Batch) error { panic("boom") })
		s := newTestSink(t, r)
		emit(t, s, "a")
		require.ErrorContains(t, s.Flush(bg), "target panicked: boom")
		r.set(nil)
		require.NoError(t, s.Flush(bg))
		assert.Equal(t, []string{"a"}, r.acked())
	})
	inBubble(t, "a refused batch is halved, and only the culprit is given up", func(t *testing.T) {
		r, lost := record(refuse("2")), record(nil)
		s := newTestSink(t, r, WithListener(lost.listen))
		emit(t, s, numbers(0, 8)...)
		assert.True(t, IsPermanent(s.Close(bg)))
		assert.Equal(t, [][]string{numbers(0, 8), numbers(0, 4), {"0", "1"}, {"2", "3"}, {"2"}, {"3"}, numbers(4, 8)}, r.batches())
		assert.Equal(t, []string{"2"}, lost.all())
		assert.EqualValues(t, 2, lost.calls()[0].Messages[0].Position.Index)
		assert.Zero(t, time.Since(r.start))
	})
	inBubble(t, "a run of refusals holds", func(t *testing.T) {
		r, lost := record(refuse(numbers(0, 50)...)), record(nil)
		s := newTestSink(t, r, WithListener(lost.listen))
		emit(t, s, numbers(0, 50)...)
		pass(time.Hour)
		assert.Equal(t, numbers(0, 10), lost.all())
		assert.True(t, IsHold(s.Flush(bg)))
		r.set(nil)
		require.NoError(t, s.Close(bg))
		assert.Equal(t, numbers(10, 50), r.acked())
	})
}

func TestErrorMarks(t *testing.T) {
	assert.NoError(t, errors.Join(Permanent(nil), Hold(nil), RetryAfter(nil, time.Second)))
	err := RetryAfter(Hold(Permanent(errDown)), time.Second)
	assert.ErrorIs(t, err, errDown)
	assert.EqualError(t, err, "down")
	assert.True(t, IsHold(err))
	assert.False(t, IsPermanent(err), "a hold keeps the messages")
	assert.Equal(t, time.Second, RetryDelay(err))
	assert.Zero(t, RetryDelay(RetryAfter(errDown, -time.Second)))
}

func TestFallback(t *testing.T) {
	inBubble(t, "it takes what is given up, also after the context of Close has ended", func(t *testing.T) {
		spare := record(func(ctx context.Context, _ Batch) error { return ctx.Err() })
		s := newTestSink(t, TargetFunc(stuck), WithBatchSize(2), WithListener(Fallback(spare, time.Second)))
		emit(t, s, "a", "b", "c")
		require.Error(t, s.Close(cancelled()))
		assert.Equal(t, []string{"a", "b", "c"}, spare.acked())
	})
	inBubble(t, "one that times out costs a single timeout", func(t *testing.T) {
		start := time.Now()
		s := newTestSink(t, TargetFunc(stuck), WithBatchSize(1), WithListener(Fallback(TargetFunc(stuck), time.Second)))
		emit(t, s, numbers(0, 100)...)
		require.Error(t, s.Close(cancelled()))
		assert.Equal(t, time.Second, time.Since(start))
	})
	inBubble(t, "one that hangs costs a single timeout, and is logged", func(t *testing.T) {
		var log testq.Buffer
		release, start := make(chan struct{}), time.Now()
		defer close(release)
		hangs := TargetFunc(func(context.Context, Batch) error { <-release; return nil })
		s := newTestSink(t, TargetFunc(stuck), WithBatchSize(1), WithListener(Fallback(hangs, time.Second)), WithLogger(log.Logger()))
		emit(t, s, numbers(0, 100)...)
		require.Error(t, s.Close(cancelled()))
		assert.Equal(t, time.Second+delivery.Grace, time.Since(start))
		assert.Contains(t, log.String(), "fallback: context deadline exceeded")
	})
}

func TestLog(t *testing.T) {
	inBubble(t, "it is rate-limited and holds no payloads", func(t *testing.T) {
		var log testq.Buffer
		r := record(down)
		s := newTestSink(t, r, WithLogger(log.Logger()), WithRetry(time.Second, time.Second, time.Second), WithBufferingTime(0),
			WithListener(func(Batch, error) error { panic("boom") }))
		emit(t, s, "secret")
		pass(25500 * time.Millisecond)
		assert.Equal(t, 3, strings.Count(log.String(), "delivery failed"))
		assert.Equal(t, 2, strings.Count(log.String(), "suppressed=9"))
		r.set(failFirst(Hold(errDown), Permanent(errDown)))
		pass(time.Minute)
		for _, want := range []string{"level=ERROR msg=\"chronq delivery is held", "delivery stalled", "gave up messages", "listener panicked", "delivery resumed"} {
			assert.Contains(t, log.String(), want)
		}
		assert.NotContains(t, log.String(), "secret")
		assert.False(t, slices.Contains(r.acked(), "secret"))
	})
}
