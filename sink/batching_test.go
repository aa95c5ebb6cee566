package sink

import (
	"context"
	"encoding/binary"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
)

func TestBatching(t *testing.T) {
	inBubble(t, "seven at a limit of three go as 3, 3, 1", func(t *testing.T) {
		r := record(nil)
		emit(t, newTestSink(t, r, WithBatchSize(3)), numbers(0, 7)...)
		pass(time.Minute)
		assert.Equal(t, [][]string{{"0", "1", "2"}, {"3", "4", "5"}, {"6"}}, r.batches())
		assert.Equal(t, seconds(0, 0, 0.2), r.times())
	})
	inBubble(t, "the defaults are 1000 messages and 200 ms", func(t *testing.T) {
		r := record(nil)
		emit(t, newTestSink(t, r), numbers(0, 1001)...)
		pass(time.Minute)
		assert.Equal(t, [][]string{numbers(0, 1000), {"1000"}}, r.batches())
		assert.Equal(t, seconds(0, 0.2), r.times())
	})
	inBubble(t, "the byte limit holds, and a larger message goes alone", func(t *testing.T) {
		r, large := record(nil), strings.Repeat("x", 50)
		emit(t, newTestSink(t, r, WithBatchBytes(20)), "aaaaaa", "bbbbbb", "cccccc", "ddddddd", large, "", "e")
		pass(time.Minute)
		assert.Equal(t, [][]string{{"aaaaaa", "bbbbbb"}, {"cccccc"}, {"ddddddd"}, {large}, {"", "e"}}, r.batches())
		assert.Equal(t, seconds(0, 0, 0, 0, 0.2), r.times())
	})
	inBubble(t, "a trickle waits no longer than its oldest message may", func(t *testing.T) {
		r := record(nil)
		s := newTestSink(t, r, WithBufferingTime(time.Second))
		for _, m := range numbers(0, 8) {
			emit(t, s, m)
			pass(300 * time.Millisecond)
		}
		assert.Equal(t, [][]string{numbers(0, 4), numbers(4, 8)}, r.batches())
		assert.Equal(t, seconds(1, 2.2), r.times())
	})
	inBubble(t, "time spent behind a slow send counts as waiting", func(t *testing.T) {
		r := record(func(context.Context, Batch) error { time.Sleep(5 * time.Second); return nil })
		s := newTestSink(t, r, WithBufferingTime(time.Second))
		emit(t, s, "a")
		pass(2 * time.Second)
		emit(t, s, "b")
		pass(time.Minute)
		assert.Equal(t, seconds(1, 6), r.times())
	})
	inBubble(t, "only the first message is eager", func(t *testing.T) {
		r := record(nil)
		emit(t, newTestSink(t, r, WithEagerFirst()), "a", "b", "c")
		pass(time.Minute)
		assert.Equal(t, [][]string{{"a"}, {"b", "c"}}, r.batches())
		assert.Equal(t, seconds(0, 0.2), r.times())
	})
	inBubble(t, "the empty callback comes for each buffering time with nothing to send", func(t *testing.T) {
		var empties atomic.Int32
		s := newTestSink(t, record(nil), WithBufferingTime(time.Second), WithOnEmpty(func() { empties.Add(1); panic("survived") }))
		pass(3500 * time.Millisecond)
		assert.EqualValues(t, 3, empties.Load())
		emit(t, s, "a")
		pass(1900 * time.Millisecond)
		assert.EqualValues(t, 3, empties.Load())
		pass(100 * time.Millisecond)
		assert.EqualValues(t, 4, empties.Load())
	})
	inBubble(t, "a failed batch stays as it is, and a full one behind it does not shorten the wait", func(t *testing.T) {
		r := record(failFirst(errDown, errDown))
		s := newTestSink(t, r, WithBatchSize(3))
		emit(t, s, "a", "b")
		pass(300 * time.Millisecond)
		emit(t, s, "c", "d", "e", "f")
		pass(time.Minute)
		assert.Equal(t, [][]string{{"a", "b"}, {"a", "b"}, {"a", "b"}, {"c", "d", "e"}, {"f"}}, r.batches())
		assert.Equal(t, seconds(0.2, 0.4, 1.4, 1.4, 1.4), r.times())
		assert.Equal(t, r.calls()[0].Batch, r.calls()[2].Batch)
		assert.Equal(t, Stats{Accepted: 6, Delivered: 6, Batches: 3, Failures: 2}, s.Stats())
	})
	inBubble(t, "messages are copied, numbered and timed", func(t *testing.T) {
		r, start, buf := record(nil), time.Now(), []byte("a")
		s := newTestSink(t, r)
		require.NoError(t, s.Emit(bg, buf))
		pass(50 * time.Millisecond)
		buf[0] = 'b'
		n, err := s.EmitAll(bg, [][]byte{buf, nil})
		require.NoError(t, err)
		require.Equal(t, 2, n)
		require.NoError(t, s.Close(bg))

		b := r.calls()[0]
		assert.Equal(t, []string{"a", "b", ""}, b.texts())
		assert.NotZero(t, b.Queue)
		for i, after := range seconds(0, 0.05, 0.05) {
			assert.Equal(t, queue.Position{Epoch: uint64(start.UnixMilli()), Index: uint64(i)}, b.Messages[i].Position)
			assert.Equal(t, after, b.Messages[i].Time.Sub(start))
		}
		assert.NotEqual(t, newTestSink(t, r).identity.queue, b.Queue)
		assert.Equal(t, binary.LittleEndian.Uint64(b.Queue[:]), b.Messages[0].Salt)
	})
}

// fillUp emits msg until there is no room, and returns how often it could.
func fillUp(t *testing.T, s *Sink, msg []byte) (n int) {
	for ; ; n++ {
		if err := s.TryEmit(msg); err != nil {
			require.ErrorIs(t, err, ErrFull)
			return n
		}
	}
}

func TestMemoryLimit(t *testing.T) {
	msg := make([]byte, 1000)
	inBubble(t, "TryEmit refuses, and Emit waits for room or its context", func(t *testing.T) {
		r := record(down)
		s := newTestSink(t, r, WithMemoryLimit(11_000), WithBufferingTime(time.Hour))
		require.Equal(t, 10, fillUp(t, s, msg))
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		n, err := s.EmitAll(ctx, [][]byte{nil, msg})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 1, n)

		r.set(nil)
		require.NoError(t, s.Emit(bg, msg))
		assert.Less(t, time.Since(r.start), 2*time.Second, "a full sink does not wait out the buffering time")
		require.NoError(t, s.Close(bg))
		assert.Len(t, r.acked(), 12)
		assert.EqualValues(t, 1, s.Stats().Refused)
		assert.Zero(t, s.held)
	})
	inBubble(t, "a message over the limit gets its turn among small ones", func(t *testing.T) {
		r := record(func(context.Context, Batch) error { time.Sleep(time.Second); return nil })
		s := newTestSink(t, r, WithMemoryLimit(11_000), WithBatchSize(1))
		go func() {
			for s.Emit(bg, msg) == nil {
			}
		}()
		pass(time.Second)
		ctx, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		require.NoError(t, s.Emit(ctx, make([]byte, 50_000)))
		require.NoError(t, s.Close(bg))
		assert.Contains(t, r.acked(), string(make([]byte, 50_000)))
	})
	inBubble(t, "a waiter that leaves lets those behind it in", func(t *testing.T) {
		s := newTestSink(t, TargetFunc(stuck), WithMemoryLimit(11_000))
		emit(t, s, "held")
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		go func() { assert.Error(t, s.Emit(ctx, make([]byte, 50_000))) }()
		synctest.Wait()
		require.NoError(t, s.Emit(bg, msg))
	})
	inBubble(t, "refusals leave no buffers behind", func(t *testing.T) {
		s, large := newTestSink(t, TargetFunc(stuck)), make([]byte, 300<<10)
		fillUp(t, s, large)
		for range 200 {
			require.NoError(t, s.TryEmit([]byte("small")))
			require.ErrorIs(t, s.TryEmit(large), ErrFull)
		}
		synctest.Wait()
		capacity := 0
		for b := s.head; b != nil; b = b.next {
			capacity += cap(b.Data)
		}
		assert.Less(t, capacity, s.memoryLimit*3/2)
	})
	inBubble(t, "Close turns away those who wait", func(t *testing.T) {
		s := newTestSink(t, TargetFunc(stuck), WithMemoryLimit(11_000))
		n := fillUp(t, s, msg)
		go func() { assert.ErrorIs(t, s.Emit(bg, msg), queue.ErrClosed) }()
		synctest.Wait()
		require.Error(t, s.Close(cancelled()))
		assert.EqualValues(t, n, s.Stats().Accepted)
	})
	inBubble(t, "unbounded memory takes more than the default limit", func(t *testing.T) {
		s, large := newTestSink(t, TargetFunc(stuck), WithUnboundedMemory()), make([]byte, 1<<20)
		for range 20 {
			require.NoError(t, s.TryEmit(large))
		}
		assert.Equal(t, 15, fillUp(t, newTestSink(t, TargetFunc(stuck)), large))
	})
	inBubble(t, "a message past the queue's limit is refused", func(t *testing.T) {
		s := newTestSink(t, record(nil), WithUnboundedMemory(), WithBatchBytes(queue.MaxBatchSize))
		emit(t, s, "a")
		require.ErrorIs(t, s.Emit(bg, make([]byte, queue.MaxMessageSize+1)), queue.ErrTooLarge)
		assert.EqualValues(t, 1, s.Stats().Accepted)
	})
}
