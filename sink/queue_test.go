package sink

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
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
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

var (
	quickRetry = WithRetry(ms, ms, 5*ms)
	manualSync = WithAppender(appender.WithSyncOnRequest())
)

func openTestSink(t *testing.T, dir string, opts ...Option) *Sink {
	t.Helper()
	s, err := Open(dir, append([]Option{silent, quickRetry}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(bg, 10*time.Second)
		defer cancel()
		_ = s.Close(ctx)
	})
	return s
}

// failCalls makes these calls to the system fail with err while the returned switch is on.
func failCalls(t *testing.T, err error, ops ...sys.Op) *atomic.Bool {
	var on atomic.Bool
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if on.Load() && slices.Contains(ops, c.Op) {
			return err
		}
		return do()
	}))
	return &on
}

// expectGoroutinesGone fails the test if it leaves more goroutines than it found.
func expectGoroutinesGone(t *testing.T) {
	before := runtime.NumGoroutine()
	t.Cleanup(func() {
		for deadline := time.Now().Add(10 * time.Second); runtime.NumGoroutine() > before; time.Sleep(ms) {
			require.True(t, time.Now().Before(deadline), "a goroutine outlived Close")
		}
	})
}

func TestEachProducerKeepsItsOrder(t *testing.T) {
	expectGoroutinesGone(t)
	const producers, each = 64, 1500
	dir := testq.Dir(t)
	s := openTestSink(t, dir, WithMemoryLimit(100_000), WithAppender(appender.WithSegmentSize(256<<10)))
	var wg sync.WaitGroup
	for p := range producers {
		wg.Go(func() {
			for i := 0; i < each; i += 3 {
				msgs := [][]byte{fmt.Appendf(nil, "%02d %04d", p, i), fmt.Appendf(nil, "%02d %04d", p, i+1), fmt.Appendf(nil, "%02d %04d", p, i+2)}
				assert.NoError(t, s.Emit(bg, msgs[0]))
				_, err := s.EmitAll(bg, msgs[1:])
				assert.NoError(t, err)
				if st := s.Stats(); st.Delivered > st.Accepted || st.Accepted > producers*each {
					assert.Failf(t, "wrong counters", "%+v", st)
				}
			}
		})
	}
	wg.Wait()
	require.NoError(t, s.Close(bg))
	got := testq.ReadAll(t, dir)
	slices.SortStableFunc(got, func(a, b string) int { return strings.Compare(a[:2], b[:2]) })
	assert.True(t, slices.IsSorted(got))
	assert.Len(t, slices.Compact(got), producers*each)
	assert.EqualValues(t, producers*each, s.Stats().Accepted)
	assert.False(t, testq.Info(t, dir).AppenderAlive)
}

func TestAMessageBecomesVisibleUnasked(t *testing.T) {
	dir := testq.Dir(t)
	s, r := openTestSink(t, dir), testq.Tailer(t, dir)
	ctx, cancel := context.WithTimeout(bg, 20*time.Second)
	defer cancel()
	for _, burst := range []int{1, 5000, 1, 100} {
		emit(t, s, numbers(0, burst)...)
		for _, want := range numbers(0, burst) {
			m, err := r.Next(ctx)
			require.NoError(t, err)
			require.Equal(t, want, string(m.Data))
		}
	}
	_, err := Open(dir)
	assert.ErrorIs(t, err, queue.ErrLocked)
}

func TestFlushMeansDurable(t *testing.T) {
	for name, opts := range map[string][]Option{"worker": {manualSync}, "steps": {manualSync, WithoutWorker()}} {
		t.Run(name, func(t *testing.T) {
			dir := testq.Dir(t)
			s := openTestSink(t, dir, opts...)
			_, err := s.Write([]byte("visible"))
			require.NoError(t, err)
			require.EqualValues(t, 1, testq.Info(t, dir).Next)
			require.Zero(t, testq.Info(t, dir).Durable)
			require.NoError(t, s.Flush(bg))
			require.EqualValues(t, 1, testq.Info(t, dir).Durable)

			var wg sync.WaitGroup
			for range 16 {
				wg.Go(func() {
					for range 5 {
						assert.NoError(t, s.Emit(bg, []byte("x")))
						accepted := s.Stats().Accepted
						assert.NoError(t, s.Flush(bg))
						assert.GreaterOrEqual(t, testq.Info(t, dir).Durable, accepted)
					}
				})
			}
			wg.Wait()
		})
	}
}

func TestSmallSegmentsAndLargeMessages(t *testing.T) {
	dir := testq.Dir(t)
	s := openTestSink(t, dir, WithMemoryLimit(1<<20), WithAppender(appender.WithSegmentSize(8<<10)))
	emit(t, s, numbers(0, 5000)...)
	require.NoError(t, s.Flush(bg))
	assert.GreaterOrEqual(t, testq.Info(t, dir).Segments, 5, "batches respect the segment size")
	large := strings.Repeat("x", 3<<20)
	emit(t, s, large, "")
	require.NoError(t, s.Close(bg))
	assert.True(t, slices.Equal(append(numbers(0, 5000), large, ""), testq.ReadAll(t, dir)))
}

func TestTheQuickPathsKeepTheLimits(t *testing.T) {
	var msgs [][]byte
	for _, n := range numbers(1000, 2000) {
		msgs = append(msgs, []byte(n))
	}
	for _, limit := range []Option{WithBatchSize(300), WithBatchBytes(300 * 8)} {
		dir := testq.Dir(t)
		s := openTestSink(t, dir, limit, WithoutWorker(), WithMemoryLimit(990*8+4*batchBytes))
		for range 2 {
			emit(t, s, numbers(1000, 1400)...)
			n, err := s.EmitAll(cancelled(), msgs[400:])
			require.ErrorIs(t, err, context.Canceled)
			require.Equal(t, 590, n)
			for _, want := range []int{300, 300, 300, 90} {
				n, err = s.Step(bg)
				require.NoError(t, err)
				require.Equal(t, want, n)
			}
		}
		assert.Equal(t, slices.Repeat(numbers(1000, 1990), 2), testq.ReadAll(t, dir))
		assert.Zero(t, s.held)
	}
}

func TestAFullDiskIsAnOutage(t *testing.T) {
	dir, full := testq.Dir(t), failCalls(t, syscall.ENOSPC, sys.OpReserve, sys.OpCreate)
	var log testq.Buffer
	s := openTestSink(t, dir, WithLogger(log.Logger()))
	full.Store(true)
	var want []string
	for _, n := range numbers(0, 5000) {
		want = append(want, n+strings.Repeat(".", 1000))
	}
	emit(t, s, want...)
	require.ErrorIs(t, s.Flush(bg), syscall.ENOSPC)
	n, err := s.Write([]byte("logged\n"))
	require.ErrorIs(t, err, syscall.ENOSPC, "a logger is not held up")
	assert.Equal(t, 7, n)
	assert.NotZero(t, s.Stall().Pending)

	full.Store(false)
	require.NoError(t, s.Close(bg))
	assert.True(t, slices.Equal(append(want, "logged"), testq.ReadAll(t, dir)))
	assert.Contains(t, log.String(), "no space left on device")
}

func TestTheQueueIsReopenedAfterAFailedSync(t *testing.T) {
	for name, opt := range map[string]Option{"on request": manualSync, "every append": WithAppender(appender.WithSyncEveryAppend())} {
		t.Run(name, func(t *testing.T) {
			dir, broken := testq.Dir(t), failCalls(t, syscall.EIO, sys.OpSync, sys.OpSyncRange)
			s := openTestSink(t, dir, opt)
			broken.Store(true)
			emit(t, s, "a")
			require.ErrorIs(t, s.Flush(bg), syscall.EIO)
			emit(t, s, "b")
			broken.Store(false)
			eventually(t, "a flush succeeds", func() bool { return s.Flush(bg) == nil })
			assert.EqualValues(t, 2, testq.Info(t, dir).Durable)

			broken.Store(true)
			emit(t, s, "c")
			require.ErrorIs(t, s.Close(bg), syscall.EIO)
			broken.Store(false)
			assert.Equal(t, []string{"a", "b", "c"}, testq.ReadAll(t, dir))
		})
	}
}

func TestEmitDoesNotAllocate(t *testing.T) {
	s := openTestSink(t, testq.Dir(t))
	assert.Zero(t, testing.AllocsPerRun(50_000, func() {
		var onStack [64]byte
		_ = s.Emit(bg, onStack[:])
	}))
}

func TestWrite(t *testing.T) {
	dir := testq.Dir(t)
	s := openTestSink(t, dir, WithBufferingTime(time.Hour))
	for _, p := range []string{"a\n", "b\r\n", "c", "d\ne\n\n", "\n", "f\r"} {
		n, err := s.Write([]byte(p))
		require.NoError(t, err)
		assert.Equal(t, len(p), n)
	}
	assert.Equal(t, []string{"a", "b", "c", "d\ne\n", "", "f\r"}, testq.ReadAll(t, dir))

	dir = testq.Dir(t)
	s = openTestSink(t, dir, WithBufferingTime(time.Hour), WithBufferedWrites())
	_, err := s.Write([]byte("a\n"))
	require.NoError(t, err)
	assert.Empty(t, testq.ReadAll(t, dir))
	require.NoError(t, s.Close(bg))
	assert.Equal(t, []string{"a"}, testq.ReadAll(t, dir))
}

// inChild reports, with a queue's directory, whether this is the process that runChild started.
func inChild() (string, bool) { return os.LookupEnv("SINK_TEST_QUEUE") }

func runChild(t *testing.T, dir string) (output string, err error) {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=30s")
	cmd.Env = append(os.Environ(), "SINK_TEST_QUEUE="+dir, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestALineLoggedBeforeACrashIsKept(t *testing.T) {
	if dir, ok := inChild(); ok {
		log := slog.New(slog.NewJSONHandler(openTestSink(t, dir), nil))
		for i := range 100 {
			log.Info("line", "n", i)
		}
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	dir := testq.Dir(t)
	out, err := runChild(t, dir)
	require.ErrorContains(t, err, "killed", out)
	lines := testq.ReadAll(t, dir)
	require.Len(t, lines, 100)
	assert.Regexp(t, `^\{"time":.*"n":99\}$`, lines[99])
}

// emitter is a log handler's own way into a sink.
type emitter struct{ *Sink }

func (e emitter) Write(p []byte) (int, error) { return len(p), e.Emit(bg, p) }

func TestItsOwnLogStaysOutOfTheSink(t *testing.T) {
	for _, way := range []string{"Write", "Emit"} {
		t.Run(way, func(t *testing.T) {
			if dir, ok := inChild(); ok {
				logThroughAFullDisk(t, dir, way)
				return
			}
			dir := testq.Dir(t)
			out, err := runChild(t, dir)
			require.NoError(t, err, out)
			assert.Contains(t, out, "no space left on device")
			assert.Equal(t, 3000, len(testq.ReadAll(t, dir)))
		})
	}
}

func logThroughAFullDisk(t *testing.T, dir, way string) {
	full := failCalls(t, syscall.ENOSPC, sys.OpReserve, sys.OpCreate)
	s, err := Open(dir, quickRetry, WithMemoryLimit(10_000))
	require.NoError(t, err)
	slog.SetDefault(slog.New(slog.NewJSONHandler(map[string]io.Writer{"Write": s, "Emit": emitter{s}}[way], nil)))
	full.Store(true)
	go func() {
		assert.Eventually(t, func() bool { return s.Stats().Failures > 3 }, 20*time.Second, ms)
		full.Store(false)
	}()
	for range 3000 { // at some point this waits for room, with the handler's lock held
		slog.Info(strings.Repeat("x", 1000))
	}
	require.NoError(t, s.Close(bg))
}

func TestTheAppendersLogGoesTheSameWay(t *testing.T) {
	var log testq.Buffer
	dir, broken := testq.Dir(t), failCalls(t, syscall.EIO, sys.OpSync, sys.OpSyncRange)
	s := openTestSink(t, dir, WithLogger(log.Logger()), WithAppender(appender.WithSyncInterval(ms)))
	broken.Store(true)
	emit(t, s, "a")
	eventually(t, "the failed sync is logged", func() bool { return strings.Contains(log.String(), "input/output error") })
	assert.Regexp(t, "input/output error.* sink=[0-9a-f]{16}", log.String())
	broken.Store(false)
}

func TestAFlushSaysThatTheQueueWasMoved(t *testing.T) {
	for name, opts := range map[string][]Option{"alone": {manualSync}, "shared": {manualSync, WithShared()}} {
		t.Run(name, func(t *testing.T) {
			dir := testq.Dir(t)
			s := openTestSink(t, dir, opts...)
			_, err := s.Write([]byte("before"))
			require.NoError(t, err)
			require.NoError(t, os.Rename(dir, dir+".old"))
			testq.Write(t, dir, 5)
			for range 2 { // one for the failed sync, and one for what the new queue lacks
				require.ErrorContains(t, s.Flush(bg), "moved")
			}
			emit(t, s, "after")
			require.NoError(t, s.Close(bg))
			assert.Equal(t, []string{"after"}, testq.ReadAll(t, dir)[5:])
		})
	}
}
