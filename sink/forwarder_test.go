package sink

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// feed is a queue with an open appender, for forwarders named "f".
type feed struct {
	t   *testing.T
	dir string
	a   *appender.Appender
}

func newFeed(t *testing.T, opts ...appender.Option) *feed {
	return feedAt(t, testq.Dir(t), opts...)
}

// feedAt is for a queue that will not pass Verify.
func feedAt(t *testing.T, dir string, opts ...appender.Option) *feed {
	return &feed{t, dir, testq.Appender(t, dir, opts...)}
}

func (q *feed) append(msgs ...string) {
	for _, m := range msgs {
		_, err := q.a.Append([]byte(m))
		assert.NoError(q.t, err)
	}
}

// count appends n messages, each its own index.
func (q *feed) count(n int) {
	next := int(q.a.NextIndex())
	q.append(numbers(next, next+n)...)
}

func (q *feed) forwarder(target Target, opts ...Option) *Forwarder {
	q.t.Helper()
	f, err := NewForwarder(q.dir, "f", target, append([]Option{silent, quickRetry}, opts...)...)
	require.NoError(q.t, err)
	q.t.Cleanup(func() { _ = f.Close(cancelled()) })
	return f
}

func (q *feed) timeout() context.Context {
	ctx, cancel := context.WithTimeout(bg, 20*time.Second)
	q.t.Cleanup(cancel)
	return ctx
}

// catchUp is one whole life of a forwarder.
func (q *feed) catchUp(target Target, opts ...Option) ForwarderStats {
	q.t.Helper()
	f := q.forwarder(target, opts...)
	require.NoError(q.t, f.CatchUp(q.timeout()))
	require.NoError(q.t, f.Close(bg))
	return f.Stats()
}

// saved returns the position as it is in the forwarder's file.
func (q *feed) saved() layout.Saved {
	data, err := os.ReadFile(filepath.Join(q.dir, "tailers", "f.pos"))
	assert.NoError(q.t, err)
	saved, _, err := layout.ParseSaved(data)
	assert.NoError(q.t, err)
	return saved
}

// run starts f, and returns a function that closes it.
func (q *feed) run(f *Forwarder) (stop func()) {
	done := make(chan error, 1)
	go func() { done <- f.Run(bg) }()
	return func() {
		require.NoError(q.t, f.Close(q.timeout()))
		if err := <-done; !errors.Is(err, queue.ErrClosed) { // Close came before Run
			require.NoError(q.t, err)
		}
	}
}

// outage is the life of a forwarder whose target is down.
func (q *feed) outage(opts ...Option) {
	f := q.forwarder(TargetFunc(down), opts...)
	stop := q.run(f)
	eventually(q.t, "an attempt fails", func() bool { return f.Stats().Failures > 0 })
	stop()
}

func (q *feed) committed() uint64 { return testq.Info(q.t, q.dir).Tailers[0].Next }

func TestForwardingInOrderAcrossRestarts(t *testing.T) {
	expectGoroutinesGone(t)
	q, r := newFeed(t, appender.WithSegmentSize(4096)), record(nil)
	q.catchUp(r)
	q.count(7)
	st := q.catchUp(r, WithBatchSize(3), WithBufferingTime(time.Hour))
	assert.Equal(t, [][]string{{"0", "1", "2"}, {"3", "4", "5"}, {"6"}}, r.batches())
	assert.Equal(t, ForwarderStats{Sent: 7}, st)

	q.count(300)
	require.NoError(t, q.a.Close())
	q.a = testq.Appender(t, q.dir)
	q.count(10)
	q.catchUp(r, WithBatchBytes(500))
	q.catchUp(r)
	assert.Equal(t, numbers(0, 317), r.all())
	assert.EqualValues(t, 317, q.committed())

	reader := testq.Tailer(t, q.dir)
	for _, c := range r.calls() {
		assert.False(t, c.Resent)
		assert.Equal(t, q.a.ID(), c.Queue)
		assert.LessOrEqual(t, len(strings.Join(c.texts(), ""))+packed.PrefixSize*len(c.Messages), 500)
		for _, got := range c.Messages {
			m, _, err := reader.TryNext()
			require.NoError(t, err)
			require.Equal(t, Message{m.Data, m.Position(), m.Time(), reader.Source().Salt}, got)
		}
	}
}

func TestForwarderBatching(t *testing.T) {
	t.Run("a batch goes when it is full, and Close sends what was read", func(t *testing.T) {
		q, r := newFeed(t), record(nil)
		q.count(5)
		f := q.forwarder(r, WithBatchSize(3), WithBufferingTime(time.Hour), WithEagerFirst())
		stop := q.run(f)
		eventually(t, "two batches", func() bool { return len(r.calls()) == 2 })
		assert.ErrorContains(t, f.Run(bg), "already running")
		stop()
		assert.Subset(t, [][]string{{"0"}, {"1", "2", "3"}, {"4"}}, r.batches())
		assert.EqualValues(t, len(r.all()), q.committed())
		assert.ErrorIs(t, f.Run(bg), queue.ErrClosed)
		assert.ErrorIs(t, f.CatchUp(bg), queue.ErrClosed)
	})
	t.Run("a batch goes when its time is up, and the empty callback comes between", func(t *testing.T) {
		var empties atomic.Int32
		q, r := newFeed(t), record(nil)
		defer q.run(q.forwarder(r, WithBufferingTime(5*ms), WithOnEmpty(func() { empties.Add(1) })))()
		for i := range 3 {
			seen := empties.Load()
			eventually(t, "an empty callback", func() bool { return empties.Load() > seen })
			q.count(1)
			eventually(t, "a batch", func() bool { return len(r.calls()) == i+1 })
		}
	})
	t.Run("time in the queue counts as waiting", func(t *testing.T) {
		q, r := newFeed(t, appender.WithClock(func() time.Time { return time.Now().Add(-2 * time.Hour) })), record(nil)
		q.count(2)
		f := q.forwarder(r, WithBufferingTime(time.Hour))
		assert.GreaterOrEqual(t, f.Stats().OldestAge, 2*time.Hour)
		defer q.run(f)()
		eventually(t, "a batch", func() bool { return len(r.all()) == 2 })
	})
	t.Run("durable only", func(t *testing.T) {
		q, r := newFeed(t, appender.WithSyncOnRequest()), record(nil)
		q.count(2)
		require.NoError(t, q.a.Sync())
		q.count(2)
		q.catchUp(r, WithDurableOnly())
		assert.Equal(t, numbers(0, 2), r.all())
	})
}

func TestOnlyWhatWasAcknowledgedIsCommitted(t *testing.T) {
	q := newFeed(t)
	q.count(6)
	var committed []uint64
	answers := failFirst(nil, RetryAfter(errDown, 30*ms), errDown)
	r := record(func(ctx context.Context, b Batch) error {
		committed = append(committed, q.committed())
		return answers(ctx, b)
	})
	st := q.catchUp(r, WithBatchSize(2))
	assert.Equal(t, []uint64{0, 2, 2, 2, 4}, committed)
	assert.Equal(t, numbers(0, 6), r.acked())
	assert.GreaterOrEqual(t, r.times()[2]-r.times()[1], 30*ms)
	assert.Equal(t, ForwarderStats{Sent: 6, Resent: 4, Retried: 4, Failures: 2}, st)
}

func TestAHoldKeepsTheMessagesAndEndsCatchUp(t *testing.T) {
	q, r := newFeed(t), record(failFirst(Hold(errDown)))
	q.count(3)
	f := q.forwarder(r)
	require.True(t, IsHold(f.CatchUp(q.timeout())))
	assert.True(t, IsHold(f.Stats().Err))
	assert.EqualValues(t, 3, f.Stats().Lag)
	require.NoError(t, f.CatchUp(q.timeout()))
	assert.Equal(t, numbers(0, 3), r.acked())
	assert.NoError(t, f.Stats().Err)
	assert.NoDirExists(t, f.DeadLetterDir())
}

func TestAForwarderWithAHungTarget(t *testing.T) {
	expectGoroutinesGone(t)
	q, release, stalls := newFeed(t), make(chan struct{}), make(chan Stall, 10)
	q.count(1)
	sending := make(chan struct{}, 2)
	f := q.forwarder(TargetFunc(func(context.Context, Batch) error { sending <- struct{}{}; <-release; return nil }),
		WithBufferingTime(0), WithStallBounds(20*ms, 0), WithOnStall(func(s Stall) { stalls <- s }))
	done := make(chan error)
	go func() { done <- f.Run(bg) }()
	assert.Equal(t, NoProgress, (<-stalls).Reason)
	release <- struct{}{}
	assert.Equal(t, Healthy, (<-stalls).Reason)

	q.count(1)
	<-sending
	<-sending
	assert.Equal(t, NoProgress, (<-stalls).Reason)
	q.count(5)
	eventually(t, "the oldest message ages", func() bool { return f.Stats().OldestAge >= 20*ms })
	st := f.Stats()
	assert.EqualValues(t, 6, st.Lag, "the lag grows though the loop is stuck")
	assert.True(t, st.Stall.Stalled())

	require.NoError(t, f.Close(cancelled()))
	require.NoError(t, <-done)
	r := record(nil)
	q.catchUp(r)
	close(release)
	assert.Equal(t, numbers(1, 7), r.all())
}

func TestADeepBacklogIsNoStallByDefault(t *testing.T) {
	q := newFeed(t)
	q.count(100_001)
	f := q.forwarder(record(nil))
	assert.Equal(t, Stall{Pending: 100_001}, f.Stall())
	require.NoError(t, f.Close(bg))
	assert.Equal(t, BacklogFull, q.forwarder(record(nil), WithStallBounds(time.Minute, 100)).Stall().Reason)
}

func TestRunEndsWithItsContext(t *testing.T) {
	q, r := newFeed(t), record(nil)
	q.count(2)
	ctx, cancel := context.WithCancel(bg)
	r.set(func(ctx context.Context, b Batch) error { cancel(); return stuck(ctx, b) })
	f := q.forwarder(r, WithBatchSize(2))
	require.ErrorIs(t, f.Run(ctx), context.Canceled)
	assert.Zero(t, q.committed())
	assert.Zero(t, f.Stats().Failures)
}

func TestARunWaitsForACancelledOneThatIsSlowToEnd(t *testing.T) {
	q, release := newFeed(t), make(chan struct{})
	q.count(2)
	ctx, cancel := context.WithCancel(bg)
	r := record(func(context.Context, Batch) error { cancel(); <-release; return nil })
	f := q.forwarder(r)
	require.ErrorIs(t, f.CatchUp(ctx), context.Canceled)
	require.ErrorIs(t, f.CatchUp(cancelled()), context.Canceled)
	time.AfterFunc(10*ms, func() { close(release) })
	require.NoError(t, f.CatchUp(q.timeout()))
	assert.Equal(t, numbers(0, 2), r.all())
}

func TestDeadLetters(t *testing.T) {
	t.Run("halving finds the culprits, which are durable before the position moves, and can be replayed", func(t *testing.T) {
		q, r, told := newFeed(t), record(refuse("5", "13", "19")), record(nil)
		q.count(20)
		dead := filepath.Join(q.dir, "dead", "f")
		st := q.catchUp(r, WithListener(func(b Batch, reason error) error {
			assert.Equal(t, b.Messages[0].Position.Index, q.committed())
			assert.EqualValues(t, len(told.calls())+1, testq.Info(t, dead).Durable)
			return told.listen(b, reason)
		}))
		assert.Equal(t, slices.Concat(numbers(0, 5), numbers(6, 13), numbers(14, 19)), r.acked())
		assert.Equal(t, []string{"5", "13", "19"}, told.all())
		assert.Equal(t, []uint64{17, 3, 0, 0}, []uint64{st.Sent, st.DeadLettered, st.Resent, st.Lag})

		again := record(nil)
		(&feed{t: t, dir: dead}).catchUp(again)
		assert.Equal(t, []string{"5", "13", "19"}, again.all())
	})
	t.Run("they keep their bytes, whatever the resend field", func(t *testing.T) {
		q, dead := newFeed(t), testq.Dir(t)
		q.append(`{"a":1}`, `{"a":2}`)
		q.outage()
		q.catchUp(refuse(`{"a":1,"again":true}`), WithResendField("again"), WithDeadLetters(dead))
		assert.Equal(t, []string{`{"a":1}`}, testq.ReadAll(t, dead))
	})
	t.Run("a run of refusals holds", func(t *testing.T) {
		q, r := newFeed(t), record(refuse(numbers(0, 100)...))
		q.count(100)
		f := q.forwarder(r, WithRefusalLimit(3))
		err := f.CatchUp(q.timeout())
		assert.True(t, IsHold(err))
		assert.ErrorContains(t, err, "4 messages refused in a row")
		assert.Equal(t, numbers(0, 3), testq.ReadAll(t, f.DeadLetterDir()))
		assert.EqualValues(t, 3, q.committed())

		for _, limit := range []int{3, 5} {
			require.NoError(t, f.Close(bg))
			f = q.forwarder(r, WithRefusalLimit(limit))
			assert.True(t, IsHold(f.CatchUp(q.timeout())))
			assert.Equal(t, numbers(0, limit), testq.ReadAll(t, f.DeadLetterDir()), "the run outlasts a restart")
		}
		r.set(nil)
		require.NoError(t, f.CatchUp(q.timeout()))
		assert.Equal(t, numbers(5, 100), r.acked())
		require.NoError(t, f.Close(bg))
		q.count(1)
		assert.EqualValues(t, 1, q.catchUp(refuse("100"), WithRefusalLimit(1)).DeadLettered, "and so does its end")
	})
	t.Run("one that cannot be kept holds", func(t *testing.T) {
		q := newFeed(t)
		q.count(2)
		f, full := q.forwarder(refuse("0")), failCalls(t, syscall.ENOSPC, sys.OpCreate)
		full.Store(true)
		require.ErrorIs(t, f.CatchUp(q.timeout()), syscall.ENOSPC)
		assert.Zero(t, q.committed())
		full.Store(false)
		require.NoError(t, f.CatchUp(q.timeout()))
		assert.Equal(t, []string{"0"}, testq.ReadAll(t, f.DeadLetterDir()))
	})
}

func TestGapsAreReportedAndPassed(t *testing.T) {
	for _, lane := range []string{"live", "resent"} {
		t.Run(lane, func(t *testing.T) {
			var log testq.Buffer
			q, r := feedAt(t, t.TempDir(), appender.WithSegmentSize(4096)), record(nil)
			q.catchUp(r)
			if q.count(1000); lane == "resent" {
				q.outage(WithBatchSize(10))
			}
			require.NoError(t, q.a.Close())
			require.NoError(t, os.Remove(testq.Segments(t, q.dir)[0]))
			require.NoError(t, os.Remove(testq.Segments(t, q.dir)[1]))
			var want []string
			for m, err := range testq.Tailer(t, q.dir).All() {
				if err == nil {
					want = append(want, string(m.Data))
				}
			}

			st := q.catchUp(r, WithLogger(log.Logger()))
			assert.Equal(t, want, r.all())
			assert.EqualValues(t, 1000-len(want), st.Skipped)
			assert.Equal(t, 2, strings.Count(log.String(), "deleted"))
			assert.Zero(t, q.catchUp(r).Skipped)
			assert.Len(t, r.all(), len(want))
		})
	}
}

func TestMessagesThatReuseLostIndexesAreForwarded(t *testing.T) {
	for _, lane := range []string{"live", "resent"} {
		t.Run(lane, func(t *testing.T) {
			// A copy of the segment from before the last appends stands for what a power cut leaves.
			q, r := newFeed(t), record(nil)
			q.count(3)
			require.NoError(t, q.a.Sync())
			segment := testq.Segments(t, q.dir)[0]
			synced, err := os.ReadFile(segment)
			require.NoError(t, err)
			q.count(3)
			want := []string{"new 3", "new 4", "new 5", "new 6"}
			if lane == "live" {
				q.catchUp(record(nil))
			} else {
				q.outage()
				want = append(numbers(0, 3), want...)
			}
			require.NoError(t, q.a.Close())
			require.NoError(t, os.WriteFile(segment, synced, 0o600))
			q.a = testq.Appender(t, q.dir)
			q.append("new 3", "new 4", "new 5", "new 6")

			var log testq.Buffer
			q.catchUp(r, WithLogger(log.Logger()))
			assert.Equal(t, want, r.all())
			assert.False(t, r.calls()[len(r.calls())-1].Resent)
			assert.Contains(t, log.String(), "going on from index 3")
		})
	}
}

func TestDamageEndsTheRunAfterWhatLiesBeforeIt(t *testing.T) {
	q, r := feedAt(t, t.TempDir()), record(nil)
	q.append("first", "second", "third")
	require.NoError(t, q.a.Close())
	segment := testq.Segments(t, q.dir)[0]
	data, err := os.ReadFile(segment)
	require.NoError(t, err)
	testq.Overwrite(t, segment, int64(strings.Index(string(data), "second")), []byte("x"))

	f := q.forwarder(r)
	var damage *queue.DamageError
	require.ErrorAs(t, f.CatchUp(q.timeout()), &damage)
	require.ErrorAs(t, f.Run(q.timeout()), &damage)
	assert.Equal(t, []string{"first"}, r.all())
}

func TestAPositionThatCannotBeSavedEndsTheRun(t *testing.T) {
	q, r := newFeed(t), record(nil)
	q.count(4)
	require.NoError(t, q.a.Close()) // or its own writes could fail too
	f := q.forwarder(r, WithBatchSize(2))
	failCalls(t, syscall.EIO, sys.OpWrite).Store(true)
	require.ErrorIs(t, f.CatchUp(q.timeout()), syscall.EIO)
	assert.Len(t, r.calls(), 1)
}

func TestRetentionRespectsTheLowestLane(t *testing.T) {
	q := newFeed(t, appender.WithSegmentSize(4096))
	q.count(500)
	q.outage(WithBatchSize(1))
	q.count(500)
	require.NoError(t, q.a.Sync())
	r := record(nil)
	f := q.forwarder(r, WithResendQueue(), WithResendPriority(LiveFirst), WithResendTarget(TargetFunc(stuck)))
	ctx, cancel := context.WithCancel(bg)
	r.set(func(context.Context, Batch) error { cancel(); return nil })
	require.ErrorIs(t, f.Run(ctx), context.Canceled)
	eventually(t, "the live lane is done", func() bool { return f.Stats().Lag == 500 })
	require.NoError(t, f.Close(bg))

	trimmed, err := queue.Trim(q.dir, roll.Retention{Consumed: true})
	require.NoError(t, err)
	assert.Empty(t, trimmed.Files)
	reader := testq.Tailer(t, q.dir, tailer.Named("f"))
	assert.Zero(t, reader.NextIndex())
}

func TestCloseLeavesADeepBacklogInTheQueue(t *testing.T) {
	q, r := newFeed(t), record(nil)
	q.count(5000)
	f := q.forwarder(r, WithBatchSize(100)) // large enough to be read ahead
	r.set(func(context.Context, Batch) error {
		for !errors.Is(f.Run(bg), queue.ErrClosed) { // until Close has begun
			time.Sleep(ms)
		}
		return nil
	})
	stop := q.run(f)
	eventually(t, "it has begun", func() bool { return f.Stall().Since > 0 })
	stop()
	assert.Contains(t, []int{1, 2}, len(r.calls()), "the batch in flight, and at most one read ahead")
	assert.EqualValues(t, len(r.all()), q.committed())
}

func TestCatchUpSaysWhenCloseStoppedItShort(t *testing.T) {
	for _, answer := range []TargetFunc{down, stuck} {
		q, sending, done := newFeed(t), make(chan struct{}), make(chan error)
		q.count(5)
		signal := sync.OnceFunc(func() { close(sending) })
		f := q.forwarder(TargetFunc(func(ctx context.Context, b Batch) error { signal(); return answer(ctx, b) }))
		go func() { done <- f.CatchUp(bg) }()
		<-sending
		ctx, cancel := context.WithTimeout(bg, 20*ms)
		require.NoError(t, f.Close(ctx))
		cancel()
		assert.ErrorIs(t, <-done, queue.ErrClosed)
	}
}

func TestDeadLettersAreEachLoggedAndAsPrivateAsTheQueue(t *testing.T) {
	var log testq.Buffer
	q := newFeed(t, appender.WithFileMode(0o600))
	q.count(3)
	q.catchUp(refuse("0", "1", "2"), WithLogger(log.Logger()))
	assert.Equal(t, 3, strings.Count(log.String(), "bad request"))
	stat, err := os.Stat(testq.Segments(t, filepath.Join(q.dir, "dead", "f"))[0])
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, stat.Mode().Perm())
}

// Version 1 wrote testdata/v1. Never rewrite it.
func TestAForwardersPlaceFromVersion1(t *testing.T) {
	q, live, late := &feed{t: t, dir: testq.Dir(t)}, record(nil), record(nil)
	require.NoError(t, os.CopyFS(q.dir, os.DirFS("testdata/v1")))
	f := q.forwarder(live, WithResendQueue(), WithResendTarget(late))
	assert.Equal(t, [2]uint32{2, 1}, q.saved().Refusals)
	require.NoError(t, f.CatchUp(q.timeout()))
	assert.Equal(t, "[1,2] [3,4] [7]", lanesOf(late))
	assert.Empty(t, live.calls())
	assert.Equal(t, []string{"0", "6", "bad"}, testq.ReadAll(t, f.DeadLetterDir()))
}

func TestAQueueThatIsReplacedEndsTheRun(t *testing.T) {
	for name, answer := range map[string]TargetFunc{"idle": nil, "in an outage": down} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q, r := newFeed(t), record(answer)
			q.append("old")
			require.NoError(t, q.a.Close())
			f, done := q.forwarder(r, WithBufferingTime(0), WithRetry(time.Hour, time.Hour, time.Hour)), make(chan error, 1)
			go func() { done <- f.Run(q.timeout()) }()
			eventually(t, "it has tried", func() bool { return len(r.calls()) > 0 })
			require.NoError(t, os.Rename(q.dir, q.dir+".old"))
			testq.Write(t, q.dir, 10)

			err := <-done
			require.ErrorIs(t, err, queue.ErrNoQueue)
			require.ErrorContains(t, err, "moved")
			assert.Equal(t, err, f.Stats().Err)
			require.ErrorIs(t, f.Run(q.timeout()), queue.ErrNoQueue)
			assert.Equal(t, []string{"old"}, r.all())
		})
	}
}

func TestDeadLettersCanBeBounded(t *testing.T) {
	q := newFeed(t)
	large := strings.Repeat("x", 100<<10)
	q.append(slices.Repeat([]string{large}, 40)...)
	limit := roll.Retention{MaxBytes: 2 << 20}
	assert.EqualValues(t, 40, q.catchUp(refuse(large), WithRefusalLimit(100), WithDeadLetterRetention(limit)).DeadLettered)
	dead := filepath.Join(q.dir, "dead", "f")
	kept := len(testq.ReadAll(t, dead))
	assert.True(t, kept > 5 && kept <= 20, "%d letters of 100 KiB within 2 MiB", kept)

	limit.MaxBytes /= 2
	q.catchUp(record(nil), WithDeadLetterRetention(limit))
	assert.Less(t, len(testq.ReadAll(t, dead)), kept, "a limit applies without a new refusal")
}
