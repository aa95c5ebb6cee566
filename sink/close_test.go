package sink

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

func TestFlush(t *testing.T) {
	inBubble(t, "it waits neither for the buffering time nor for later messages", func(t *testing.T) {
		r := record(func(context.Context, Batch) error { time.Sleep(time.Second); return nil })
		s := newTestSink(t, r, WithBatchSize(2), WithBufferingTime(time.Hour))
		require.NoError(t, s.Flush(bg))
		emit(t, s, "a", "b", "c")
		time.AfterFunc(1500*ms, func() { emit(t, s, "d", "e") })
		require.NoError(t, s.Flush(bg))
		assert.Equal(t, []string{"a", "b", "c"}, r.acked())
		assert.Equal(t, 2*time.Second, time.Since(r.start))
		require.NoError(t, s.Close(bg))
	})
	inBubble(t, "it brings a retry forward, but cannot hammer the target", func(t *testing.T) {
		r := record(down)
		s := newTestSink(t, r, WithBufferingTime(0))
		emit(t, s, "a")
		pass(40 * time.Second)
		for range 3 {
			require.ErrorIs(t, s.Flush(bg), errDown)
		}
		r.set(nil)
		require.NoError(t, s.Flush(bg))
		assert.Equal(t, seconds(31.2, 40, 40.2, 40.4, 40.6), r.times()[6:])
	})
	inBubble(t, "it ends with its context, and a loss after that is told to the next", func(t *testing.T) {
		s := newTestSink(t, TargetFunc(func(context.Context, Batch) error { time.Sleep(time.Minute); return errDown }), WithRetryTime(0))
		emit(t, s, "a")
		require.ErrorIs(t, s.Flush(cancelled()), context.Canceled)
		pass(time.Hour)
		require.ErrorIs(t, s.Flush(bg), errDown)
	})
}

func TestClose(t *testing.T) {
	inBubble(t, "it delivers what is held, and then all is refused", func(t *testing.T) {
		r := record(failFirst(errDown))
		s := newTestSink(t, r, WithBufferingTime(time.Hour))
		emit(t, s, "a", "b")
		require.NoError(t, s.Close(bg))
		assert.Equal(t, []string{"a", "b"}, r.acked())
		_, writeErr := s.Write(nil)
		_, allErr := s.EmitAll(bg, [][]byte{nil})
		for _, err := range []error{s.Emit(bg, nil), s.TryEmit(nil), s.Flush(bg), writeErr, allErr} {
			assert.ErrorIs(t, err, queue.ErrClosed)
		}
		assert.NoError(t, s.Close(bg))
	})
	inBubble(t, "it does not sit out a long retry wait, and backs off afresh", func(t *testing.T) {
		r, lost := record(down), record(nil)
		s := newTestSink(t, r, WithBufferingTime(0), WithListener(lost.listen))
		emit(t, s, "a")
		pass(40 * time.Second)
		ctx, cancel := context.WithTimeout(bg, 2*time.Second)
		defer cancel()
		err := s.Close(ctx)
		assert.Equal(t, seconds(31.2, 40, 40.2, 40.4, 40.8, 41.6), r.times()[6:])
		assert.EqualError(t, err, "sink: gave up 1 message: closed before delivery: context deadline exceeded; the last attempt: down")
		assert.ErrorIs(t, lost.calls()[0].err, context.DeadlineExceeded)
		assert.Equal(t, err, s.Close(bg))
	})
	inBubble(t, "a target that hangs does not hold it, and its late answer changes nothing", func(t *testing.T) {
		release, lost := make(chan struct{}), record(nil)
		r := record(func(context.Context, Batch) error { <-release; return nil })
		s := newTestSink(t, r, WithBatchSize(2), WithListener(lost.listen))
		emit(t, s, "a", "b", "c")
		go func() { assert.ErrorContains(t, s.Flush(bg), "closed before delivery") }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		require.ErrorContains(t, s.Close(ctx), "gave up 3 messages")
		assert.Equal(t, time.Second+delivery.Grace, time.Since(r.start))
		assert.Equal(t, []string{"a", "b", "c"}, lost.all())

		close(release)
		synctest.Wait()
		assert.Equal(t, []string{"a", "b"}, r.all(), "its batch stayed intact")
		assert.EqualValues(t, 3, s.Stats().GivenUp)
		assert.Zero(t, s.Stats().Delivered)
	})
}

func TestStep(t *testing.T) {
	inBubble(t, "nothing moves but by a step, Flush or Close", func(t *testing.T) {
		r := record(failFirst(errDown))
		s := newTestSink(t, r, WithoutWorker(), WithBatchSize(2))
		emit(t, s, "a", "b", "c")
		pass(time.Hour)
		assert.Empty(t, r.calls())
		assert.Equal(t, NoProgress, s.Stall().Reason)
		_, err := s.Step(bg)
		require.ErrorIs(t, err, errDown)
		for _, want := range []int{2, 1, 0} {
			n, err := s.Step(bg)
			require.NoError(t, err)
			assert.Equal(t, want, n)
		}
		emit(t, s, "d", "e", "f")
		require.NoError(t, s.Flush(bg))
		assert.Len(t, r.acked(), 6)
		emit(t, s, "g")
		require.NoError(t, s.Close(bg))
		assert.Len(t, r.acked(), 7)
		_, err = s.Step(bg)
		assert.ErrorIs(t, err, queue.ErrClosed)
	})
	inBubble(t, "it is an error beside a worker", func(t *testing.T) {
		_, err := newTestSink(t, record(nil)).Step(bg)
		assert.ErrorContains(t, err, "WithoutWorker")
	})
}

// Each seed is a sink with random options, a moody target, busy producers and a Close at a random moment.
func TestAcceptedIsDeliveredPlusReported(t *testing.T) {
	var total Stats
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			st := runAtRandom(t, seed)
			total.Delivered, total.GivenUp, total.Refused = total.Delivered+st.Delivered, total.GivenUp+st.GivenUp, total.Refused+st.Refused
		})
	}
	assert.Greater(t, min(total.Delivered, total.GivenUp, total.Refused), uint64(500), "%+v", total)
}

func runAtRandom(t *testing.T, seed uint64) Stats {
	random, moods := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
	var sending atomic.Bool
	lost, failing := record(nil), random.IntN(8)
	r := record(func(ctx context.Context, _ Batch) error {
		assert.False(t, sending.Swap(true), "two batches at once")
		defer sending.Store(false)
		if !delivery.Sleep(ctx, nil, time.Duration(moods.IntN(20))*ms) {
			return ctx.Err()
		}
		if moods.IntN(10) >= failing {
			return nil
		} else if moods.IntN(5) == 0 {
			panic("boom")
		}
		return []error{errDown, Permanent(errDown), Hold(errDown), RetryAfter(errDown, 30*ms)}[moods.IntN(4)]
	})
	opts := []Option{
		WithListener(lost.listen), WithBatchSize(1 + random.IntN(20)), WithBatchBytes(1 + random.IntN(300)),
		WithMemoryLimit(1 + random.IntN(5000)), WithRetry(ms, ms, 50*ms), WithBufferingTime(time.Duration(random.IntN(30)) * ms),
	}
	if random.IntN(2) == 0 {
		opts = append(opts, WithRetryTime(time.Duration(random.IntN(20))*ms))
	}
	s := newTestSink(t, r, opts...)

	var wg sync.WaitGroup
	accepted := make([][]string, 6)
	for p := range accepted {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(2+p)))
			for i := 0; ; i++ {
				msg := fmt.Sprintf("%d %05d", p, i)
				ctx, cancel := context.WithTimeout(bg, time.Duration(random.IntN(50))*ms)
				var err error
				if random.IntN(3) == 0 {
					err = s.TryEmit([]byte(msg))
				} else {
					err = s.Emit(ctx, []byte(msg))
				}
				if err == nil {
					accepted[p] = append(accepted[p], msg)
					if random.IntN(20) == 0 && s.Flush(ctx) == nil {
						assert.True(t, slices.Contains(r.acked(), msg) || slices.Contains(lost.all(), msg), "seed %d: flushed %q", seed, msg)
					}
				}
				if cancel(); errors.Is(err, queue.ErrClosed) {
					return
				}
				time.Sleep(time.Duration(random.IntN(4)) * ms)
			}
		})
	}
	time.Sleep(time.Duration(random.IntN(300)) * ms)
	ctx, cancel := context.WithTimeout(bg, time.Duration(random.IntN(200))*ms)
	defer cancel()
	_ = s.Close(ctx)
	delivered, reported, st := r.acked(), lost.all(), s.Stats()
	wg.Wait()

	all := slices.Concat(accepted...)
	require.Equal(t, all, slices.Sorted(slices.Values(slices.Concat(delivered, reported))), "seed %d", seed)
	require.Equal(t, []int{len(all), len(delivered), len(reported)}, []int{int(st.Accepted), int(st.Delivered), int(st.GivenUp)}, "seed %d", seed)
	slices.SortStableFunc(delivered, func(a, b string) int { return int(a[0]) - int(b[0]) })
	require.True(t, slices.IsSorted(delivered), "seed %d: a producer's messages are out of order", seed)
	return st
}
