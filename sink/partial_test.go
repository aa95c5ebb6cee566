package sink

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
)

// stored returns the messages that the target acknowledged, in whole batches or in part.
func (r *recorder) stored() (all []string) {
	for _, c := range r.calls() {
		if c.err == nil {
			all = append(all, c.texts()...)
		} else {
			all = append(all, c.texts()[:Acknowledged(c.err)]...)
		}
	}
	return all
}

// quota takes n messages of each batch.
func quota(n int) TargetFunc {
	return func(_ context.Context, b Batch) error {
		if len(b.Messages) <= n {
			return nil
		}
		return Partial(n, errDown)
	}
}

// stopAt takes the messages before bad, and answers bad with err.
func stopAt(bad string, err error) TargetFunc {
	return func(_ context.Context, b Batch) error {
		if i := slices.Index(call{Batch: b}.texts(), bad); i >= 0 {
			return Partial(i, err)
		}
		return nil
	}
}

func TestAnAcknowledgedPrefixIsNotSentAgain(t *testing.T) {
	inBubble(t, "a sink gets past a quota without backing off further", func(t *testing.T) {
		target := record(quota(3))
		s := newTestSink(t, target, WithBatchSize(10), WithRetryTime(time.Second))
		emit(t, s, numbers(0, 10)...)
		pass(time.Minute)
		assert.Equal(t, numbers(0, 10), target.stored())
		assert.Equal(t, seconds(0, 0.2, 0.4, 0.6), target.times())
		assert.Equal(t, Stats{Accepted: 10, Delivered: 10, Batches: 1, Failures: 3}, s.Stats())
	})
	inBubble(t, "the message after the prefix is tried alone when it is refused", func(t *testing.T) {
		target, listener := record(stopAt("2", Permanent(errDown))), record(nil)
		s := newTestSink(t, target, WithBatchSize(8), WithListener(listener.listen))
		emit(t, s, numbers(0, 8)...)
		pass(time.Second)
		assert.Equal(t, [][]string{numbers(0, 8), {"2"}, numbers(3, 8)}, target.batches())
		assert.Equal(t, []string{"2"}, listener.all())
	})
	inBubble(t, "a count outside the batch is clamped", func(t *testing.T) {
		target := record(failFirst(Partial(-1, errDown), Partial(9, errDown)))
		s := newTestSink(t, target, WithBatchSize(2))
		emit(t, s, "a", "b")
		pass(time.Minute)
		assert.Equal(t, Stats{Accepted: 2, Delivered: 2, Batches: 1, Failures: 1}, s.Stats())
	})
	for name, opts := range map[string][]Option{"a forwarder": nil, "with the resend queue": {WithResendQueue()}} {
		t.Run(name, func(t *testing.T) {
			q, target := newFeed(t), record(quota(7))
			q.count(100)
			assert.EqualValues(t, 100, q.catchUp(target, opts...).Sent)
			assert.Equal(t, numbers(0, 100), target.stored())
		})
	}
}

func TestAMessageThatIsAlwaysRejectedBecomesAHold(t *testing.T) {
	q, target := newFeed(t), record(stopAt("4", Rejected(errDown)))
	q.count(10)
	f := q.forwarder(target)
	err := f.CatchUp(q.timeout())
	require.True(t, IsHold(err), err)
	require.ErrorContains(t, err, "message 4 was rejected 3 times")
	require.NoError(t, f.Close(bg))

	target.set(failFirst(Rejected(errDown), Rejected(errDown))) // a reason that passes is no hold
	q.catchUp(target)
	assert.Equal(t, numbers(0, 10), target.stored())
}

func TestABatchNeverSpansEpochs(t *testing.T) {
	q := newFeed(t)
	for range 3 {
		q.count(5)
		require.NoError(t, q.a.Close())
		q.a = testq.Appender(t, q.dir)
	}
	target := record(failFirst(errDown))
	q.catchUp(target)
	assert.Equal(t, [][]string{numbers(0, 5), numbers(0, 5), numbers(5, 10), numbers(10, 15)}, target.batches())
}
