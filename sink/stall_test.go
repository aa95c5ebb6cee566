package sink

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/sink/internal/delivery"
)

const (
	ms    = time.Millisecond
	never = 1000 * time.Hour
)

// slowSink delivers one message at a time, and each takes as long as it says.
type slowSink struct {
	*Sink
	t *testing.T
}

func newSlowSink(t *testing.T, maxPending uint64, opts ...Option) slowSink {
	target := TargetFunc(func(ctx context.Context, b Batch) error {
		d, _ := time.ParseDuration(string(b.Messages[0].Data))
		delivery.Sleep(ctx, nil, d)
		return ctx.Err()
	})
	return slowSink{newTestSink(t, target, append(opts, WithBatchSize(1), WithStallBounds(10*time.Second, maxPending))...), t}
}

func (s slowSink) submit(n int, each time.Duration) {
	emit(s.t, s.Sink, slices.Repeat([]string{each.String()}, n)...)
}

func (s slowSink) expectAfter(d time.Duration, reason StallReason, pending uint64) {
	s.t.Helper()
	pass(d)
	v := s.Stall()
	assert.Equal(s.t, reason, v.Reason, v.String())
	assert.Equal(s.t, pending, v.Pending)
}

func TestStallVerdict(t *testing.T) {
	row := func(name string, maxPending uint64, f func(s slowSink)) {
		inBubble(t, name, func(t *testing.T) { f(newSlowSink(t, maxPending)) })
	}
	row("empty for 60 s, then one stuck message", 100, func(s slowSink) {
		s.expectAfter(time.Minute, Healthy, 0)
		s.submit(1, never)
		s.expectAfter(0, Healthy, 1)
	})
	row("one stuck message", 100, func(s slowSink) {
		s.submit(1, never)
		s.expectAfter(5*time.Second, Healthy, 1)
		s.expectAfter(5*time.Second, Healthy, 1)
		s.expectAfter(5*time.Second, NoProgress, 1)
	})
	row("stuck, and 5 more 4 s apart", 100, func(s slowSink) {
		s.submit(1, never)
		for range 5 {
			pass(4 * time.Second)
			s.submit(1, never)
		}
		s.expectAfter(0, NoProgress, 6)
	})
	row("max 3", 3, func(s slowSink) {
		s.submit(2, never)
		s.expectAfter(0, Healthy, 2)
		s.submit(1, never)
		s.expectAfter(0, BacklogFull, 3)
		s.expectAfter(11*time.Second, NoProgress, 3)
		s.submit(1, never) // the verdict does not limit
	})
	row("90 of 0.1 s", 100, func(s slowSink) {
		s.submit(90, 100*ms)
		s.expectAfter(1550*ms, Healthy, 75)
	})
	row("20 of 1 s", 100, func(s slowSink) {
		s.submit(20, time.Second)
		s.expectAfter(500*ms, Healthy, 20)
		s.expectAfter(time.Second, BacklogFull, 19)
	})
	row("300 of 10 ms, and the 150th takes 0.9 s", 1000, func(s slowSink) {
		s.submit(149, 10*ms)
		s.submit(1, 900*ms)
		s.submit(150, 10*ms)
		s.expectAfter(2395*ms, Healthy, 150)
	})
	row("one of 60 s, then 1000 of 1 ms", 2000, func(s slowSink) {
		s.submit(1, time.Minute)
		s.submit(1000, ms)
		s.expectAfter(60300*ms, Healthy, 700)
	})
	row("three of 2 s, an idle hour, then 11 stuck", 100, func(s slowSink) {
		s.submit(3, 2*time.Second)
		pass(time.Hour)
		s.submit(11, never)
		s.expectAfter(0, Healthy, 11)
	})
	row("long pauses count when they repeat", 100, func(s slowSink) {
		s.submit(10, 5*time.Second)
		s.expectAfter(6*time.Second, Healthy, 9)
		s.expectAfter(5*time.Second, BacklogFull, 8)
	})
	row("a maximum of 0 turns BacklogFull off", 0, func(s slowSink) {
		s.submit(20, time.Second)
		s.expectAfter(1500*ms, Healthy, 19)
	})
	inBubble(t, "failures and giving up are not progress", func(t *testing.T) {
		s := newTestSink(t, TargetFunc(down), WithBatchSize(1), WithRetryTime(0))
		emit(t, s, numbers(0, 9)...)
		pass(16 * time.Second)
		assert.Equal(t, Stall{NoProgress, 3, 16 * time.Second}, s.Stall())
	})
}

func TestStallReports(t *testing.T) {
	inBubble(t, "backlog, bounds and text", func(t *testing.T) {
		s := newSlowSink(t, 100)
		pending, since := s.Backlog()
		assert.Zero(t, pending)
		assert.Zero(t, since)
		s.submit(1, time.Second)
		s.submit(2, never)
		pass(15 * time.Second)
		pending, since = s.Backlog()
		assert.EqualValues(t, 2, pending)
		assert.Equal(t, 14*time.Second, since)
		assert.True(t, s.Stall().Stalled())
		assert.Equal(t, "no progress: 2 messages pending, none completed for 14s", s.Stall().String())
		noProgressFor, maxPending := s.Bounds()
		assert.Equal(t, 10*time.Second, noProgressFor)
		assert.EqualValues(t, 100, maxPending)
	})
	inBubble(t, "a long buffering time is no stall", func(t *testing.T) {
		s := newTestSink(t, record(nil), WithBufferingTime(time.Minute))
		emit(t, s, "a")
		pass(59 * time.Second)
		assert.False(t, s.Stall().Stalled())
	})
	inBubble(t, "the callback tells of each stall and recovery while the target hangs", func(t *testing.T) {
		changes := make(chan StallReason, 10)
		s := newSlowSink(t, 100, WithOnStall(func(v Stall) { changes <- v.Reason }))
		for range 2 {
			s.submit(1, 30*time.Second)
			pass(20 * time.Second)
			require.Len(t, changes, 1)
			assert.Equal(t, NoProgress, <-changes)
			pass(time.Minute)
			require.Len(t, changes, 1)
			assert.Equal(t, Healthy, <-changes)
		}
	})
}
