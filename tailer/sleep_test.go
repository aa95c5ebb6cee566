package tailer_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func needFutex(t *testing.T) {
	if !sys.HasFutex {
		t.Skip("tailers poll on this system")
	}
}

// wakeWord returns the low byte of the word that tailers sleep on. It is odd while one may be asleep, and each wake-up adds one.
func wakeWord(t *testing.T, dir string) byte {
	b, err := os.ReadFile(filepath.Join(dir, "wake"))
	require.NoError(t, err)
	return b[0]
}

// sleeping counts the goroutines that are in a tailer's sleep, and those of them that hold a thread in a system call.
func sleeping() (all, inKernel int) {
	stacks := make([]byte, 16<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "(*sleeper).sleep(") {
			all++
			if strings.Contains(stack, "sys.FutexWait") {
				inKernel++
			}
		}
	}
	return all, inKernel
}

func TestThreadsDoNotGrowWithTailersOrQueues(t *testing.T) {
	needFutex(t)
	for name, c := range map[string]struct{ queues, each, threads int }{"one queue": {1, 100, 1}, "many queues": {20, 2, 8}} {
		t.Run(name, func(t *testing.T) {
			var appenders []*appender.Appender
			var readers sync.WaitGroup
			for range c.queues {
				dir := testq.QuickDir(t)
				appenders = append(appenders, testq.Appender(t, dir, small))
				for range c.each {
					r := testq.Tailer(t, dir)
					readers.Go(func() {
						msg, err := r.Next(t.Context())
						assert.NoError(t, err)
						assert.Equal(t, testq.Message(0), string(msg.Data))
					})
				}
			}
			var threads int
			require.Eventually(t, func() bool {
				all, inKernel := sleeping()
				threads = inKernel
				return all == c.queues*c.each && inKernel > 0
			}, time.Minute, 30*time.Millisecond)
			assert.LessOrEqual(t, threads, c.threads)
			for _, a := range appenders {
				testq.Fill(t, a, 1)
			}
			readers.Wait()
		})
	}
}

func TestATimeoutOrCloseWakesNoOtherTailer(t *testing.T) {
	needFutex(t)
	dir := testq.Dir(t)
	testq.Appender(t, dir)
	r := testq.Tailer(t, dir)
	await := func(ctx context.Context, end func()) error {
		done := make(chan error)
		go func() {
			_, err := r.Next(ctx)
			done <- err
		}()
		require.Eventually(t, func() bool { _, inKernel := sleeping(); return inKernel == 1 || ctx.Err() != nil }, time.Minute, time.Millisecond)
		end()
		return <-done
	}
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, await(ctx, cancel), context.Canceled)
	ctx, cancel = context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, await(ctx, func() {}), context.DeadlineExceeded)
	require.ErrorIs(t, await(t.Context(), func() { assert.NoError(t, r.Close()) }), queue.ErrClosed)
	assert.EqualValues(t, 1, wakeWord(t, dir), "a change of the word would wake every tailer")
}

func TestTailersWithAndWithoutDeadlinesAllGetEveryMessage(t *testing.T) {
	const count = 200
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small)
	var readers sync.WaitGroup
	for _, timeout := range []time.Duration{time.Hour, time.Hour, 100 * time.Microsecond, time.Millisecond, time.Millisecond} {
		r := testq.Tailer(t, dir)
		readers.Go(func() {
			for next := uint64(0); next < count; {
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				msg, err := r.Next(ctx)
				if cancel(); errors.Is(err, context.DeadlineExceeded) {
					continue
				} else if !assert.NoError(t, err) || !assert.Equal(t, testq.Message(next), string(msg.Data)) {
					return
				}
				next++
			}
		})
	}
	for range count {
		time.Sleep(200 * time.Microsecond)
		testq.Fill(t, a, 1)
	}
	readers.Wait()
}
