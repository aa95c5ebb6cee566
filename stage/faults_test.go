package stage_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
)

func TestTheInputOfAnOlderSnapshotIsKeptUntilANewerOneIsSafe(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	testq.Write(t, in, 10)
	require.NoError(t, runToEnd(t, in, out, summing(), stage.WithReplay()))
	require.NoError(t, runToEnd(t, in, out, summing(), stage.WithReplayFrom(4)))
	require.ErrorContains(t, runToEnd(t, in, out, summing(), stage.WithReplayFrom(12)), "older snapshot")
	require.EqualValues(t, 4, held(t, in), "the newer one is ahead of the output")

	a := testq.Appender(t, in, appender.WithSyncOnRequest())
	testq.Fill(t, a, 10)
	require.NoError(t, runToEnd(t, in, out, summing(), stage.WithReplayFrom(4)))
	require.NoError(t, runToEnd(t, in, out, summing(), stage.WithReplayFrom(15)))
	require.EqualValues(t, 4, held(t, in), "a power cut could take the input back to before the newer one")
	require.NoError(t, a.Sync())
	require.NoError(t, runToEnd(t, in, out, summing(), stage.WithReplayFrom(15)))
	require.EqualValues(t, 15, held(t, in))
}

func TestAFullDiskReleasesWhatWasAnsweredAndRepeatsNothing(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	testq.Write(t, in, 10)
	var full atomic.Bool
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if full.Load() && (c.Op == sys.OpReserve || c.Op == sys.OpCreate) && filepath.Dir(c.Path) == out {
			return syscall.ENOSPC
		}
		return do()
	}))
	small := stage.WithAppenderOptions(smallSegments)
	err := runToEnd(t, in, out, func(in tailer.Message, emit func([]byte)) error {
		if in.Index == 6 {
			full.Store(true)
			emit(make([]byte, 8<<20))
		}
		return fanOut(in, emit)
	}, small)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.EqualValues(t, 6, held(t, in), "the input's retention may be what makes room")

	full.Store(false)
	require.NoError(t, runToEnd(t, in, out, fanOut, small))
	require.Equal(t, fannedOut(0, 10), testq.ReadAll(t, out))
}

// signalOn returns a channel that is closed after the first call of that kind on dir or a file in it.
func signalOn(t *testing.T, op sys.Op, dir string) <-chan struct{} {
	seen, signal := context.WithCancel(t.Context())
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == op && strings.HasPrefix(c.Path, dir) {
			defer signal()
		}
		return do()
	}))
	return seen.Done()
}

func TestAStandbyKeepsNoDeletedInputOnDisk(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	testq.Write(t, in, 300, smallSegments)
	testq.Appender(t, out)
	waiting := signalOn(t, sys.OpLock, out)
	start(t, in, out, fanOut, stage.WaitToStart())
	<-waiting
	trimmed, err := queue.Trim(in, roll.Retention{MaxBytes: 1})
	require.NoError(t, err)
	require.NotEmpty(t, trimmed.Files)
	if _, err := os.Stat("/proc/self/maps"); err != nil {
		t.Skip("this system does not list a process's mappings")
	}
	deleted := regexp.MustCompile(regexp.QuoteMeta(in) + `/.*\(deleted\)`)
	require.Eventually(t, func() bool {
		maps, err := os.ReadFile("/proc/self/maps")
		return err == nil && !deleted.Match(maps)
	}, 10*time.Second, 10*time.Millisecond)
}

func TestAStageThatWaitedForItsInputDoesNotFeedItself(t *testing.T) {
	dir := testq.Dir(t)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	result := make(chan error)
	go func() { result <- stage.Run(ctx, dir, dir, "s", fanOut, stage.WaitToStart(), stage.StopAtEnd()) }()
	time.Sleep(20 * time.Millisecond) // so that it most likely starts before the directory exists
	testq.Write(t, dir, 1)
	require.ErrorContains(t, <-result, "the same queue")
}

func TestCheckpointsAloneMayFillSegments(t *testing.T) {
	testq.SkipSyncs(t)
	in, out := testq.Dir(t), testq.Dir(t)
	testq.Write(t, in, 1)
	idle := stage.WithSetup(func(a *appender.Appender) (err error) { // as a stage does that drops its inputs for hours
		for i := 0; i < 2000 && err == nil; i++ {
			_, err = a.AppendWithCheckpoint(nil, "place", make([]byte, 16))
		}
		return err
	})
	small := stage.WithAppenderOptions(smallSegments, appender.WithRetention(roll.Retention{MaxBytes: 16 << 10}))
	require.NoError(t, runToEnd(t, in, out, fanOut, idle, small))
	testq.Write(t, in, 5)
	require.NoError(t, runToEnd(t, in, out, fanOut, small))
	require.Equal(t, fannedOut(0, 6), testq.ReadAll(t, out))
	require.Less(t, len(testq.Segments(t, out)), 10)
}

func TestInputThatReplacesWhatWasTakenBackIsKeptFromRetention(t *testing.T) {
	testq.SkipSyncs(t)
	in, out, backup := testq.Dir(t), testq.Dir(t), filepath.Join(t.TempDir(), "q")
	testq.Write(t, in, 4, smallSegments)
	require.NoError(t, os.CopyFS(backup, os.DirFS(in)))
	testq.Write(t, in, 996, smallSegments)
	require.NoError(t, runToEnd(t, in, out, fanOut))
	for _, segment := range testq.Segments(t, in) { // the stage's name stays, as it may in a power cut
		require.NoError(t, os.Remove(segment))
	}
	for _, segment := range testq.Segments(t, backup) {
		require.NoError(t, os.Rename(segment, filepath.Join(in, filepath.Base(segment))))
	}
	time.Sleep(5 * time.Millisecond) // the next epoch follows the clock
	testq.Write(t, in, 1996, smallSegments)
	_, err := queue.Trim(in, roll.Retention{MaxBytes: 1})
	require.NoError(t, err)
	require.NoError(t, runToEnd(t, in, out, fanOut, stage.OnRewind(func(uint64, uint64, func([]byte)) error { return nil })))
	require.Equal(t, append(fannedOut(0, 1000), fannedOut(4, 2000)...), testq.ReadAll(t, out))
}
