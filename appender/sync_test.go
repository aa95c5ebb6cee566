package appender_test

import (
	"bytes"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// onSync runs f before each sync of a segment, which fails with f's error.
func onSync(t *testing.T, f func() error) {
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpSyncRange {
			if err := f(); err != nil {
				return err
			}
		}
		return do()
	}))
}

func TestWhenMessagesBecomeDurable(t *testing.T) {
	for name, c := range map[string]struct {
		opts                     []appender.Option
		atOnce, inSecond, inHour uint64
	}{
		"default":      {nil, 0, 1, 1},
		"interval":     {[]appender.Option{appender.WithSyncInterval(time.Minute)}, 0, 0, 1},
		"every append": {[]appender.Option{appender.WithSyncEveryAppend()}, 1, 1, 1},
		"on request":   {[]appender.Option{appender.WithSyncOnRequest()}, 0, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := testq.Dir(t)
				a := testq.Appender(t, dir, c.opts...)
				for base := uint64(0); base < 3000; base += 1000 {
					testq.Fill(t, a, 999)
					require.NoError(t, a.Sync())
					testq.Fill(t, a, 1)
					assert.Equal(t, base+999+c.atOnce, testq.Info(t, dir).Durable)
					time.Sleep(time.Second - 1)
					assert.Equal(t, base+999+c.inSecond, testq.Info(t, dir).Durable)
					time.Sleep(time.Hour)
					assert.Equal(t, base+999+c.inHour, testq.Info(t, dir).Durable)
				}
				require.NoError(t, a.Close())
				assert.EqualValues(t, 3000, testq.Info(t, dir).Durable)
			})
		})
	}
}

func TestABusyAppenderIsSyncedInTimeToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.Dir(t)
		a := testq.Appender(t, dir)
		msg := make([]byte, 50_000)
		partial := false
		for ms := uint64(1); ms <= 3000; ms++ {
			if ms <= 1900 {
				_, err := a.Append(msg)
				require.NoError(t, err)
			}
			time.Sleep(time.Millisecond)
			if ms%50 == 0 {
				synctest.Wait()
				durable := testq.Info(t, dir).Durable
				require.GreaterOrEqual(t, durable+1000, min(ms, 2900))
				partial = partial || ms == 950 && durable < 900
			}
		}
		assert.True(t, partial, "the page under the appender waits for the next sync")
	})
}

func TestSyncsAreSharedAndDoNotHoldUpAppends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.Dir(t)
		a := testq.Appender(t, dir, appender.WithSyncOnRequest())
		var flushes atomic.Int32
		slowDisk := make(chan struct{})
		onSync(t, func() error {
			flushes.Add(1)
			<-slowDisk
			return nil
		})
		var callers sync.WaitGroup
		for range 50 {
			testq.Fill(t, a, 1)
			callers.Go(func() { assert.NoError(t, a.Sync()) })
			synctest.Wait()
		}
		assert.Zero(t, testq.Info(t, dir).Durable)
		close(slowDisk)
		callers.Wait()
		require.NoError(t, a.Sync())
		assert.EqualValues(t, 2, flushes.Load())
		assert.EqualValues(t, 50, testq.Info(t, dir).Durable)
	})
}

func TestAFailedSyncEndsTheAppender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.Dir(t)
		var log bytes.Buffer
		a := testq.Appender(t, dir, small, appender.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		var failed atomic.Bool
		onSync(t, func() error {
			if !failed.Swap(true) {
				return syscall.EIO
			}
			return nil
		})
		testq.Fill(t, a, 300)
		time.Sleep(time.Second)
		_, err := a.Append(nil)
		for _, err := range []error{err, a.Sync(), a.Close()} {
			require.ErrorIs(t, err, queue.ErrFailed)
			require.ErrorIs(t, err, syscall.EIO)
		}
		assert.Contains(t, log.String(), "cannot sync")
		assert.Zero(t, testq.Info(t, dir).Durable)

		assert.True(t, testq.Appender(t, dir).Recovered().Unclean)
		testq.Expect(t, testq.Tailer(t, dir, tailer.DurableOnly()), 0, 300)
	})
}

func TestSyncMovesTheModificationTime(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithSyncOnRequest())
	testq.Fill(t, a, 1)
	path, old := testq.Segments(t, dir)[0], time.Now().Add(-time.Hour)
	require.NoError(t, os.Chtimes(path, old, old))
	require.NoError(t, a.Sync())
	st, err := os.Stat(path)
	require.NoError(t, err)
	assert.True(t, st.ModTime().After(old.Add(time.Minute)))
}
