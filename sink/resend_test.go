package sink

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/testq"
)

// lanesOf writes out the acknowledged batches, the resent ones in brackets.
func lanesOf(r *recorder) string {
	var all []string
	for _, c := range r.calls() {
		if text := strings.Join(c.texts(), ","); c.err == nil && c.Resent {
			all = append(all, "["+text+"]")
		} else if c.err == nil {
			all = append(all, text)
		}
	}
	return strings.Join(all, " ")
}

func TestResendPriorities(t *testing.T) {
	for name, c := range map[string]struct {
		opts             []Option
		running, restart string
	}{
		"one line":     {nil, "[0,1] [2,3] [4,5] 6,7 8,9", "[0,1] [2,3] [4,5] 6,7 8,9"},
		"in turn":      {[]Option{WithResendQueue()}, "[0,1] 6,7 [2,3] 8,9 [4,5]", "[0,1] 6,7 [2,3] 8,9 [4,5]"},
		"live first":   {[]Option{WithResendQueue(), WithResendPriority(LiveFirst)}, "[0,1] 6,7 8,9 [2,3] [4,5]", "6,7 8,9 [0,1] [2,3] [4,5]"},
		"resent first": {[]Option{WithResendQueue(), WithResendPriority(ResentFirst)}, "[0,1] [2,3] [4,5] 6,7 8,9", "[0,1] [2,3] [4,5] 6,7 8,9"},
	} {
		opts := append([]Option{WithBatchSize(2)}, c.opts...)
		t.Run(name, func(t *testing.T) {
			q, attempts := newFeed(t), 0
			q.count(2)
			r := record(func(context.Context, Batch) error {
				if attempts++; attempts <= 2 {
					q.count(2) // during the outage
					return errDown
				} else if attempts == 3 {
					q.count(4) // after it
				}
				return nil
			})
			defer q.run(q.forwarder(r, opts...))()
			eventually(t, "all arrive", func() bool { return len(r.acked()) == 10 })
			assert.Equal(t, c.running, lanesOf(r))
		})
		t.Run(name+", across a restart", func(t *testing.T) {
			q, r := newFeed(t), record(nil)
			q.count(6)
			q.outage(opts...)
			q.count(4)
			q.catchUp(r, opts...)
			assert.Equal(t, c.restart, lanesOf(r))
		})
	}
}

func TestAFailedBatchIsNotMergedWithLaterArrivals(t *testing.T) {
	q := newFeed(t)
	q.count(2)
	r := record(nil)
	r.set(func(context.Context, Batch) error {
		if len(r.calls()) < 2 {
			q.count(2)
			return errDown
		}
		return nil
	})
	f := q.forwarder(r, WithBufferingTime(0))
	defer q.run(f)()
	eventually(t, "all arrive", func() bool { return len(r.acked()) == 6 })
	assert.Equal(t, [][]string{{"0", "1"}, {"0", "1"}, {"0", "1"}, {"2", "3", "4", "5"}}, r.batches())
	assert.Equal(t, []bool{false, true, true, true}, each(r, func(c call) bool { return c.Resent }))
}

func TestArrivalsDuringALongRetryWaitAreSavedAsResent(t *testing.T) {
	q, r := newFeed(t), record(nil)
	q.count(1)
	f := q.forwarder(TargetFunc(down), WithBufferingTime(0), WithRetry(time.Hour, time.Hour, time.Hour))
	stop := q.run(f)
	eventually(t, "an attempt fails", func() bool { return f.Stats().Failures > 0 })
	q.count(2)
	eventually(t, "a kill would find them saved", func() bool { return q.saved().Next == 3 })
	q.count(1)
	stop()
	q.count(1)
	q.catchUp(r)
	assert.Equal(t, "[0] [1,2,3] 4", lanesOf(r))
}

func TestResendDestinationAndField(t *testing.T) {
	for _, way := range []string{"option", "method", "neither"} {
		t.Run(way, func(t *testing.T) {
			q, live, resent := newFeed(t), record(nil), record(nil)
			q.append(`{"n":0}`, "text", `{"again":false}`)
			q.outage()
			q.append(`{"n":3}`)
			switch field := WithResendField("again"); way {
			case "option":
				q.catchUp(live, field, WithResendTarget(resent))
			case "method":
				q.catchUp(resender{live, resent}, field)
			default:
				q.catchUp(live, field)
			}
			assert.Equal(t, []string{`{"n":0,"again":true}`, "text", `{"again":true}`, `{"n":3}`}, append(resent.all(), live.all()...))
			assert.Equal(t, way != "neither", len(live.all()) == 1)
		})
	}
}

func TestMoreOutagesThanAPositionHasRanges(t *testing.T) {
	q, r := newFeed(t), record(nil)
	opts := []Option{WithResendQueue(), WithResendPriority(LiveFirst), WithBatchSize(1), WithBufferingTime(0)}
	most, outages := 0, 0
	q.count(5)
	r.set(func(_ context.Context, b Batch) error {
		most = max(most, len(q.saved().Pending))
		last := r.calls()
		switch {
		case outages == 3*layout.MaxPending:
		case !b.Resent && (len(last) == 0 || !last[len(last)-1].Resent):
			outages++ // every second live batch begins one, with a backlog
			q.count(5)
			return errDown
		case b.Resent && last[len(last)-1].err != nil:
			q.count(2)
		}
		return nil
	})
	f := q.forwarder(r, opts...)
	stop := q.run(f)
	total := 5 + 7*3*layout.MaxPending - 2
	eventually(t, "all arrive", func() bool { return len(r.acked()) >= total })
	stop()
	assert.ElementsMatch(t, numbers(0, total), r.acked(), "nothing is lost or repeated")
	assert.GreaterOrEqual(t, most, layout.MaxPending-1)
}

func TestCatchUpRate(t *testing.T) {
	t.Run("it paces a backlog", func(t *testing.T) {
		for _, outage := range []bool{false, true} {
			q, r := newFeed(t), record(nil)
			if q.count(100); outage {
				q.outage(WithBatchSize(20))
			}
			q.catchUp(r, WithCatchUpRate(1000), WithBatchSize(20))
			require.Len(t, r.calls(), 5)
			assert.GreaterOrEqual(t, r.times()[4], 80*ms)
		}
	})
	t.Run("it leaves live messages alone", func(t *testing.T) {
		q, r := newFeed(t), record(nil)
		q.count(1000)
		q.outage(WithBatchSize(1))
		f := q.forwarder(r, WithCatchUpRate(1), WithResendQueue(), WithResendPriority(ResentFirst), WithBufferingTime(time.Hour))
		defer q.run(f)()
		eventually(t, "the backlog starts", func() bool { return f.Stats().Resent > 0 })
		q.count(1000)
		eventually(t, "the live messages pass it", func() bool { st := f.Stats(); return st.Sent-st.Resent == 1000 })
		assert.Less(t, f.Stats().Resent, uint64(30))
	})
}

// Each seed is a queue that grows while forwarders with random options come and go, and the target fails at random.
func TestRandomOutagesAndRestarts(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			scale := 1 + int(seed%2)*50 // at the larger scale, batches are read ahead
			total := uint64(300 * scale)
			random := rand.New(rand.NewPCG(seed, 0))
			q, r := newFeed(t, appender.WithSegmentSize(int64(scale)<<12)), record(nil)
			resendQueue, bad := seed%3 > 0, []string{"17", "200", "201"}
			for q.count(1); q.a.NextIndex() < total; q.count(1) {
				opts := []Option{WithBatchSize(scale * (1 + random.IntN(9))), WithBatchBytes(scale * (1 + random.IntN(60)))}
				if resendQueue {
					opts = append(opts, WithResendQueue(), WithResendPriority(Priority(random.IntN(3)-1)))
				}
				if seed%3 == 2 {
					opts = append(opts, WithResendTarget(r))
				}
				ctx, cancel := context.WithCancel(q.timeout())
				r.set(func(ctx context.Context, b Batch) error {
					q.count(min(random.IntN(9*scale), max(int(total)-1-int(q.a.NextIndex()), 0)))
					if random.IntN(30) == 0 {
						cancel()
						return ctx.Err()
					}
					if random.IntN(5) == 0 {
						return errDown
					}
					return refuse(bad...)(ctx, b)
				})
				f := q.forwarder(r, opts...)
				err := f.CatchUp(ctx)
				for ; err == nil && f.Stats().Lag > 0; err = f.CatchUp(ctx) {
				}
				require.True(t, err == nil || errors.Is(err, context.Canceled), err)
				cancel()
				require.NoError(t, f.Close(bg))
			}
			r.set(refuse(bad...))
			q.catchUp(r)

			want := slices.DeleteFunc(numbers(0, int(q.a.NextIndex())), func(s string) bool { return slices.Contains(bad, s) })
			failed, last := map[uint64]bool{}, map[bool]uint64{}
			for _, c := range r.calls() {
				for _, m := range c.Messages {
					i := m.Position.Index
					if strconv.FormatUint(i, 10) != string(m.Data) {
						require.Failf(t, "wrong bytes", "message %d is %q", i, m.Data)
					}
					if c.err == nil {
						if i < last[c.Resent] || failed[i] && !c.Resent {
							require.Failf(t, "wrong lane or order", "message %d, resent %t, after %d", i, c.Resent, last[c.Resent])
						}
						last[c.Resent] = i
					}
					failed[i] = failed[i] || errors.Is(c.err, errDown)
				}
			}
			got := r.acked()
			if resendQueue {
				slices.Sort(want)
				slices.Sort(got)
			}
			assert.True(t, slices.Equal(want, got), "%d arrived, for %d", len(got), len(want))
		})
	}
}

func TestATrickleDoesNotStarveTheBacklog(t *testing.T) {
	q := newFeed(t)
	q.count(30)
	q.outage(WithBatchSize(10))
	r := record(func(context.Context, Batch) error { q.count(1); return nil })
	st := q.catchUp(r, WithResendQueue(), WithResendPriority(LiveFirst), WithBatchSize(10))
	assert.EqualValues(t, 30, st.Resent)
	assert.Equal(t, []bool{true, false, true, false, true}, each(r, func(c call) bool { return c.Resent }))
}

func TestAFailingResendDestinationHoldsUpOnlyTheBacklog(t *testing.T) {
	start := func(t *testing.T, answer TargetFunc, opts ...Option) (q *feed, live, late *recorder, f *Forwarder) {
		q, live, late = newFeed(t), record(nil), record(answer)
		q.count(4)
		q.outage(WithBatchSize(2))
		return q, live, late, q.forwarder(live, append(opts, WithResendQueue(), WithResendTarget(late), WithBufferingTime(0))...)
	}
	t.Run("live messages stay live, and the failed batch goes again as it was", func(t *testing.T) {
		q, live, late, f := start(t, down)
		defer q.run(f)()
		for n := range 3 {
			seen := len(late.calls())
			eventually(t, "the backlog is tried", func() bool { return len(late.calls()) > seen })
			q.count(1)
			eventually(t, "a live message passes it", func() bool { return f.Stats().Sent == uint64(n+1) })
		}
		assert.Equal(t, "4 5 6", lanesOf(live))
		eventually(t, "the failure is reported", func() bool { return errors.Is(f.Stats().Err, errDown) })
		late.set(nil)
		eventually(t, "the backlog drains", func() bool { return f.Stats().Lag == 0 })
		assert.Equal(t, [][]string{{"0", "1"}, {"2", "3"}}, slices.CompactFunc(late.batches(), slices.Equal))
		assert.NoError(t, f.Stats().Err)
	})
	t.Run("live successes do not shorten its wait", func(t *testing.T) {
		q, live, late, f := start(t, down, WithRetry(time.Hour, time.Hour, time.Hour))
		defer q.run(f)()
		for n := range 3 {
			q.count(1)
			eventually(t, "a live message", func() bool { return len(live.calls()) > n })
		}
		assert.Len(t, late.calls(), 1)
	})
	t.Run("nor end its run of refusals, and CatchUp tells of the hold when the live lane is done", func(t *testing.T) {
		q, live, late, f := start(t, refuse(numbers(0, 4)...), WithRefusalLimit(2))
		for range 3 {
			q.count(1)
			require.True(t, IsHold(f.CatchUp(q.timeout())))
		}
		require.NoError(t, f.Close(bg))
		f = q.forwarder(live, WithResendQueue(), WithResendTarget(late), WithRefusalLimit(2))
		require.True(t, IsHold(f.CatchUp(q.timeout())), "nor does a restart")
		assert.Equal(t, numbers(4, 7), live.acked())
		assert.Equal(t, numbers(0, 2), testq.ReadAll(t, f.DeadLetterDir()))
	})
	t.Run("the live lane comes back from a long outage without it", func(t *testing.T) {
		q, live, late, f := start(t, down)
		live.set(down)
		defer q.run(f)()
		eventually(t, "more failures than a position has ranges", func() bool { q.count(1); return len(live.calls()) > layout.MaxPending })
		live.set(nil)
		eventually(t, "a live message", func() bool { q.count(1); return len(live.acked()) > 0 })
		late.set(nil)
		eventually(t, "all arrive", func() bool { return f.Stats().Lag == 0 })
		assert.ElementsMatch(t, numbers(0, int(q.a.NextIndex())), append(late.acked(), live.acked()...))
	})
}

func TestAHoldOutlastsSuccessAtAnotherDestination(t *testing.T) {
	for name, opts := range map[string][]Option{"in one line": nil, "with the resend queue": {WithResendQueue()}} {
		t.Run(name, func(t *testing.T) {
			q, live, late := newFeed(t), record(failFirst(Hold(errDown))), record(nil)
			f := q.forwarder(live, append(opts, WithResendTarget(late), WithBufferingTime(0))...)
			defer q.run(f)()
			q.count(1)
			eventually(t, "it is resent", func() bool { return f.Stats().Resent == 1 })
			assert.True(t, IsHold(f.Stats().Err))
			q.count(1)
			eventually(t, "the usual destination takes one", func() bool { return f.Stats().Sent == 2 })
			assert.Equal(t, "1", lanesOf(live))
			assert.NoError(t, f.Stats().Err)
		})
	}
}
