package stage_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
)

const timeout = 30 * time.Second

var (
	errHandler    = errors.New("the handler failed")
	smallSegments = appender.WithSegmentSize(4096)
)

type handler = func(in tailer.Message, emit func([]byte)) error

// fanOut emits none, one or two messages for an input.
func fanOut(in tailer.Message, emit func([]byte)) error {
	for i := range in.Index % 3 {
		emit(fmt.Appendf(nil, "%s/%d", in.Data, i))
	}
	return nil
}

// fannedOut returns what fanOut makes of the inputs from first up to next.
func fannedOut(first, next uint64) (outputs []string) {
	for i := first; i < next; i++ {
		_ = fanOut(tailer.Message{Index: i, Data: []byte(testq.Message(i))}, func(msg []byte) { outputs = append(outputs, string(msg)) })
	}
	return outputs
}

func runToEnd(t *testing.T, in, out string, handle handler, opts ...stage.Option) error {
	return stage.Run(t.Context(), in, out, "s", handle, append(opts, stage.StopAtEnd())...)
}

// start runs a stage in the background, and returns what stops it.
func start(t *testing.T, in, out string, handle handler, opts ...stage.Option) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.ErrorIs(t, stage.Run(ctx, in, out, "s", handle, opts...), context.Canceled)
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// held returns the oldest input that the stage keeps from retention.
func held(t *testing.T, in string) uint64 {
	if tailers := testq.Info(t, in).Tailers; len(tailers) > 0 {
		return tailers[0].Next
	}
	return 0
}

func countFrames(t *testing.T, dir string) (count int) {
	for _, err := range queue.Frames(dir) {
		require.NoError(t, err)
		count++
	}
	return count
}

func awaitOutputs(t *testing.T, out string, count int) {
	require.Eventually(t, func() bool {
		info, err := queue.Info(out)
		return err == nil && info.Next >= uint64(count)
	}, timeout, time.Millisecond)
}

func TestEachRunGoesOnWhereTheLastEnded(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	total := uint64(0)
	for _, count := range []int{0, 1, 20_000, 0, 2} {
		testq.Write(t, in, count)
		total += uint64(count)
		require.NoError(t, runToEnd(t, in, out, fanOut))
		require.Equal(t, fannedOut(0, total), append([]string(nil), testq.ReadAll(t, out)...))
		require.Equal(t, total, held(t, in))
	}
	require.Less(t, countFrames(t, out), 10_000, "a stage that is behind publishes batches")
}

func TestAnOutputIsPublishedBeforeTheNextInputComes(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	a := testq.Appender(t, in)
	start(t, in, out, func(in tailer.Message, emit func([]byte)) error { emit(in.Data); return nil })
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	causes, effects := testq.Tailer(t, in), testq.Tailer(t, out, tailer.WaitForQueue(ctx))
	for range 200 {
		testq.Fill(t, a, 1)
		cause, err := causes.Next(ctx)
		require.NoError(t, err)
		effect, err := effects.Next(ctx)
		require.NoError(t, err)
		require.Equal(t, cause.Data, effect.Data)
		require.False(t, effect.Time().Before(cause.Time()))
	}
}

func TestASlowHandlerDoesNotHoldBackEarlierOutputs(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	testq.Write(t, in, 5)
	require.NoError(t, runToEnd(t, in, out, func(in tailer.Message, emit func([]byte)) error {
		require.Equal(t, in.Index, testq.Info(t, out).Next)
		time.Sleep(time.Millisecond)
		emit(in.Data)
		return nil
	}))
}

func TestAFailedInputPublishesNothing(t *testing.T) {
	big := make([]byte, queue.MaxMessageSize+1)
	for name, c := range map[string]struct {
		fail func(emit func([]byte)) error
		want error
	}{
		"error":           {func(func([]byte)) error { return errHandler }, errHandler},
		"panic":           {func(func([]byte)) error { panic(errHandler) }, nil},
		"a large message": {func(emit func([]byte)) error { emit(big); return nil }, queue.ErrTooLarge},
		"a large batch":   {func(emit func([]byte)) error { emit(big[:65<<20]); emit(big[1:]); return nil }, queue.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			in, out := testq.Dir(t), testq.Dir(t)
			testq.Write(t, in, 100)
			run := func() error {
				return runToEnd(t, in, out, func(in tailer.Message, emit func([]byte)) error {
					if _ = fanOut(in, emit); in.Index == 50 {
						return c.fail(emit)
					}
					return nil
				})
			}
			if c.want == nil {
				require.PanicsWithValue(t, errHandler, func() { _ = run() })
			} else {
				err := run()
				require.ErrorIs(t, err, c.want)
				require.ErrorContains(t, err, "stage s: input 50: ")
			}
			require.Equal(t, fannedOut(0, 50), testq.ReadAll(t, out))
			require.NoError(t, runToEnd(t, in, out, fanOut))
			require.Equal(t, fannedOut(0, 100), testq.ReadAll(t, out))
		})
	}
}

func TestLargeOutputsKeepTheirOrder(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	testq.Write(t, in, 7)
	sizes := []int{1, 2, 3 << 20, 4, 2 << 20, 2 << 20, 0}
	require.NoError(t, runToEnd(t, in, out, func(in tailer.Message, emit func([]byte)) error {
		emit(make([]byte, sizes[in.Index]))
		return nil
	}))
	var got []int
	for _, msg := range testq.ReadAll(t, out) {
		got = append(got, len(msg))
	}
	require.Equal(t, sizes, got)
}

func TestTheInputIsReleasedOnlyWhenTheOutputIsDurable(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	a := testq.Appender(t, in, smallSegments)
	var stalled, syncWaits atomic.Bool
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		for (c.Op == sys.OpSync || c.Op == sys.OpSyncRange) && filepath.Dir(c.Path) == out && stalled.Load() {
			syncWaits.Store(true)
			time.Sleep(time.Millisecond)
		}
		return do()
	}))
	start(t, in, out, func(in tailer.Message, emit func([]byte)) error {
		stalled.CompareAndSwap(false, in.Index == 0)
		return fanOut(in, emit)
	}, stage.WithAppenderOptions(appender.WithSyncOnRequest()))
	defer stalled.Store(false)

	testq.Fill(t, a, 1000) // the last one has no output
	require.NoError(t, a.Sync())
	awaitOutputs(t, out, len(fannedOut(0, 1000)))
	require.Eventually(t, syncWaits.Load, timeout, time.Millisecond)
	trimmed, err := queue.Trim(in, roll.Retention{MaxBytes: 1})
	require.NoError(t, err)
	require.Empty(t, trimmed.Files)
	require.Zero(t, held(t, in))

	stalled.Store(false)
	require.Eventually(t, func() bool { return held(t, in) == 1000 }, timeout, 10*time.Millisecond)
}

func TestABusyStageReleasesItsInputAsItGoes(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	a := testq.Appender(t, in)
	start(t, in, out, fanOut, stage.WithAppenderOptions(appender.WithSyncInterval(10*time.Millisecond)))
	require.Eventually(t, func() bool {
		testq.Fill(t, a, 3)
		return held(t, in) > 3
	}, timeout, 5*time.Millisecond)
}

func TestInputsWithoutOutputsTakeNoRoom(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	testq.Write(t, in, 200)
	require.NoError(t, runToEnd(t, in, out, func(tailer.Message, func([]byte)) error {
		time.Sleep(200 * time.Microsecond) // so that each is a batch of its own
		return nil
	}))
	require.Less(t, countFrames(t, out), 100)
	require.NoError(t, runToEnd(t, in, out, func(tailer.Message, func([]byte)) error { return errHandler }))
}

// summing returns a handler whose output is the sum of the indexes that it has seen.
func summing() handler {
	var sum uint64
	return func(in tailer.Message, emit func([]byte)) error {
		sum += in.Index
		emit(strconv.AppendUint(nil, sum, 10))
		return nil
	}
}

func TestAReplayRebuildsStateAndHoldsItsInput(t *testing.T) {
	for name, c := range map[string]struct {
		option    stage.Option
		sum, held uint64
	}{
		"all":  {stage.WithReplay(), 55, 0},
		"last": {stage.WithReplayLast(2), 8 + 9 + 10, 9},
		"from": {stage.WithReplayFrom(7), 7 + 8 + 9 + 10, 7},
	} {
		t.Run(name, func(t *testing.T) {
			in, out := testq.Dir(t), testq.Dir(t)
			testq.Write(t, in, 10)
			require.NoError(t, runToEnd(t, in, out, summing(), stage.WithReplay()))
			testq.Write(t, in, 1)
			require.NoError(t, runToEnd(t, in, out, summing(), c.option))
			require.Equal(t, []string{"45", strconv.FormatUint(c.sum, 10)}, testq.ReadAll(t, out)[9:])
			require.Equal(t, c.held, held(t, in))
			require.ErrorContains(t, runToEnd(t, in, out, summing(), stage.WithReplayFrom(12)), "older snapshot")
		})
	}
}

func TestDeletedInputStopsTheStageUnlessThatIsHandled(t *testing.T) {
	testq.SkipSyncs(t)
	in, out := testq.Dir(t), testq.Dir(t)
	forceTrim := func() uint64 {
		testq.Write(t, in, 1000, smallSegments)
		trimmed, err := queue.Trim(in, roll.Retention{MaxBytes: 1, Force: true})
		require.NoError(t, err)
		return trimmed.Next
	}
	first := forceTrim()
	require.NoError(t, runToEnd(t, in, out, fanOut), "a new stage starts at the oldest input")
	require.NoError(t, runToEnd(t, in, out, fanOut, stage.WithReplay()), "and a replay starts where the stage did")

	next := forceTrim()
	var gap *queue.GapError
	require.ErrorAs(t, runToEnd(t, in, out, fanOut, stage.WithReplay()), &gap)
	require.Equal(t, first, gap.First)
	require.ErrorAs(t, runToEnd(t, in, out, fanOut), &gap)
	require.Equal(t, queue.GapError{First: 1000, Next: next}, *gap)
	require.NoError(t, runToEnd(t, in, out, fanOut, stage.OnGap(func(*queue.GapError) error { return nil })))
	require.Equal(t, append(fannedOut(first, 1000), fannedOut(next, 2000)...), testq.ReadAll(t, out))
}

func TestInputThatWasTakenBackStopsTheStageUnlessThatIsHandled(t *testing.T) {
	for _, kept := range []int{0, 4} {
		in, out, backup := testq.Dir(t), testq.Dir(t), filepath.Join(t.TempDir(), "q")
		testq.Write(t, in, kept)
		require.NoError(t, os.CopyFS(backup, os.DirFS(in)))
		testq.Write(t, in, 10-kept)
		require.NoError(t, runToEnd(t, in, out, summing(), stage.WithReplay()))
		require.NoError(t, os.RemoveAll(in))
		require.NoError(t, os.Rename(backup, in))
		time.Sleep(5 * time.Millisecond) // the next epoch follows the clock

		for _, more := range []int{0, 20} { // before and after the indexes are used again
			testq.Write(t, in, more)
			err := runToEnd(t, in, out, summing())
			rewind, ok := errors.AsType[*queue.RewindError](err)
			require.True(t, ok, "%v", err)
			require.EqualValues(t, kept, rewind.From)
			require.ErrorContains(t, err, fmt.Sprintf("answered inputs %d to 9", kept))
		}

		undo := stage.OnRewind(func(first, next uint64, emit func([]byte)) error {
			emit(fmt.Append(nil, "undo ", first, next))
			return nil
		})
		failAtNew := func(in tailer.Message, _ func([]byte)) error { return errHandler }
		require.ErrorIs(t, runToEnd(t, in, out, failAtNew, undo), errHandler)
		require.NoError(t, runToEnd(t, in, out, summing(), undo, stage.WithReplay()))
		outputs := testq.ReadAll(t, out)
		require.Len(t, outputs, 10+1+20)
		require.Equal(t, []string{fmt.Sprint("undo ", kept, 10), fmt.Sprint(kept * (kept + 1) / 2)}, outputs[10:12])
	}
}

func TestWrongQueuesAreRefused(t *testing.T) {
	in, other, out := testq.Dir(t), testq.Dir(t), testq.Dir(t)
	require.ErrorIs(t, runToEnd(t, in, out, fanOut), queue.ErrNoQueue)
	require.NoDirExists(t, out)
	testq.Write(t, in, 3)
	testq.Write(t, other, 30)
	require.ErrorContains(t, runToEnd(t, in, in+"/.", fanOut), "the same queue")
	require.ErrorIs(t, stage.Run(t.Context(), in, out, "a/b", fanOut), queue.ErrBadName)
	require.NoError(t, runToEnd(t, in, out, fanOut))
	require.ErrorContains(t, runToEnd(t, other, out, fanOut), "holds another")
	require.Empty(t, testq.Info(t, other).Tailers, "a stage that is refused must not hold retention back")
}

func TestANewOutputGetsAllTheInputAgain(t *testing.T) {
	in := testq.Dir(t)
	testq.Write(t, in, 9)
	for range 2 {
		out := testq.Dir(t)
		require.NoError(t, runToEnd(t, in, out, fanOut))
		require.Equal(t, fannedOut(0, 9), testq.ReadAll(t, out))
	}
}

func TestAStandbyTakesOver(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	stop := start(t, in, out, fanOut, stage.WaitToStart())
	a := testq.Appender(t, in)
	testq.Fill(t, a, 30)
	awaitOutputs(t, out, 30)
	require.ErrorIs(t, runToEnd(t, in, out, fanOut), queue.ErrLocked)
	start(t, in, out, fanOut, stage.WaitToStart())
	stop()
	testq.Fill(t, a, 30)
	awaitOutputs(t, out, 60)
	require.Equal(t, fannedOut(0, 60), testq.ReadAll(t, out))
}

func TestAStageDoesNotAllocate(t *testing.T) {
	const warm, count = 10_000, 200_000
	for name, pause := range map[string]bool{"behind": false, "caught up": true} {
		t.Run(name, func(t *testing.T) {
			in, out := testq.Dir(t), testq.Dir(t)
			a := testq.Appender(t, in)
			total, msg := uint64(count), []byte("input")
			if pause {
				total = 3 * warm
				testq.Fill(t, a, 1)
			} else {
				testq.Fill(t, a, count+1)
			}
			var before, after runtime.MemStats
			err := stage.Run(t.Context(), in, out, "s", func(in tailer.Message, emit func([]byte)) (err error) {
				switch emit(in.Data); in.Index {
				case warm:
					runtime.ReadMemStats(&before)
				case total:
					runtime.ReadMemStats(&after)
					return errHandler
				}
				if pause {
					_, err = a.Append(msg)
					for start := time.Now(); in.Index%8 == 0 && time.Since(start) < 110*time.Microsecond; {
					}
				}
				return err
			})
			require.ErrorIs(t, err, errHandler)
			require.Less(t, after.Mallocs-before.Mallocs, uint64(2000), "only background work may allocate")
		})
	}
}
