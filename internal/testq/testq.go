// Package testq has what the tests of several packages need to make and read queues.
package testq

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// Dir returns a path for a queue, which must pass Verify when the test ends.
func Dir(t testing.TB) string { return verified(t, t.TempDir()) }

// QuickDir is Dir for a test that makes thousands of segments: in a Scratch, and without syncs.
func QuickDir(t testing.TB) string {
	SkipSyncs(t)
	return verified(t, Scratch(t))
}

// Scratch returns a directory that lasts for the test, in memory if the system has such a place.
func Scratch(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "chronq-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}

func verified(t testing.TB, parent string) string {
	dir := filepath.Join(parent, "q")
	t.Cleanup(func() {
		report, err := queue.Verify(context.Background(), dir, nil)
		if !errors.Is(err, queue.ErrNoQueue) {
			require.NoError(t, err)
			require.Empty(t, report.Damage)
		}
	})
	return dir
}

// Appender opens an appender that is closed when the test ends.
func Appender(t testing.TB, dir string, opts ...appender.Option) *appender.Appender {
	t.Helper()
	a, err := appender.Open(dir, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	return a
}

// Tailer opens a tailer that is closed when the test ends.
func Tailer(t testing.TB, dir string, opts ...tailer.Option) *tailer.Tailer {
	t.Helper()
	r, err := tailer.Open(dir, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// Message returns the message that Fill gives an index. Sizes vary from 8 to 107 bytes.
func Message(index uint64) string {
	return fmt.Sprintf("%08d", index) + strings.Repeat(string(rune('a'+index%26)), int(index*7%100))
}

// Fill appends the next n Messages, some alone and some in batches.
func Fill(t testing.TB, a *appender.Appender, n int) {
	t.Helper()
	next := a.NextIndex()
	for end := next + uint64(n); next < end; {
		var err error
		if next%16 == 5 && end-next >= 3 {
			_, err = a.AppendAll([][]byte{[]byte(Message(next)), []byte(Message(next + 1)), []byte(Message(next + 2))})
			next += 3
		} else {
			_, err = a.Append([]byte(Message(next)))
			next++
		}
		if err != nil {
			require.NoError(t, err)
		}
	}
}

// Write makes an epoch of n Messages.
func Write(t testing.TB, dir string, n int, opts ...appender.Option) {
	t.Helper()
	a := Appender(t, dir, opts...)
	Fill(t, a, n)
	require.NoError(t, a.Close())
}

// Expect reads the Messages from first up to next.
func Expect(t testing.TB, r *tailer.Tailer, first, next uint64) {
	t.Helper()
	for i := first; i < next; i++ {
		msg, ok, err := r.TryNext()
		if !ok || msg.Index != i || string(msg.Data) != Message(i) {
			require.Failf(t, "wrong message", "wanted index %d, got %d %.40q, %v, %v", i, msg.Index, msg.Data, ok, err)
		}
	}
}

// ExpectEnd checks that the tailer has nothing to read.
func ExpectEnd(t testing.TB, r *tailer.Tailer) {
	t.Helper()
	msg, ok, err := r.TryNext()
	require.NoError(t, err)
	require.False(t, ok, "got index %d", msg.Index)
}

// ReadAll returns every message of the queue.
func ReadAll(t testing.TB, dir string) []string {
	t.Helper()
	r := Tailer(t, dir)
	defer r.Close()
	var all []string
	for msg, err := range r.All() {
		if err != nil {
			require.NoError(t, err)
		}
		all = append(all, string(msg.Data))
	}
	return all
}

// ExpectSound checks that Verify finds no damage, and returns its report.
func ExpectSound(t testing.TB, dir string) queue.Report {
	t.Helper()
	report := Verify(t, dir)
	require.Empty(t, report.Damage)
	return report
}

// Verify is queue.Verify, which must be able to finish.
func Verify(t testing.TB, dir string) queue.Report {
	t.Helper()
	report, err := queue.Verify(context.Background(), dir, nil)
	require.NoError(t, err)
	return report
}

// Info is queue.Info, which must not fail.
func Info(t testing.TB, dir string) queue.Summary {
	t.Helper()
	summary, err := queue.Info(dir)
	require.NoError(t, err)
	return summary
}

// Segments returns the paths of the queue's segments, in order.
func Segments(t testing.TB, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.cq"))
	require.NoError(t, err)
	return files
}

// AwaitSpare waits until a new appender has reserved ahead of its first appends, which ends with its spare segment.
// A file that is cut in the middle of that would grow again.
func AwaitSpare(t testing.TB, dir string) {
	t.Helper()
	require.Eventually(t, func() bool {
		spares, _ := filepath.Glob(filepath.Join(dir, ".chronq-tmp-*"))
		return len(spares) > 0
	}, time.Minute, time.Millisecond)
}

// Overwrite writes b into a file at offset.
func Overwrite(t testing.TB, path string, offset int64, b []byte) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer f.Close()
	_, err = f.WriteAt(b, offset)
	require.NoError(t, err)
}

// SkipSyncs spares a test that syncs very often the wait for the disk.
func SkipSyncs(t testing.TB) {
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpSync || c.Op == sys.OpSyncRange {
			return nil
		}
		return do()
	}))
}

// SkipIfEmulated skips a test that qemu-user cannot run.
func SkipIfEmulated(t testing.TB, why string) {
	if os.Getenv("CHRONQ_TEST_EMULATED") != "" {
		t.Skip("not under qemu-user: " + why)
	}
}

// Clock is a clock for appender.WithClock that moves only when told.
type Clock struct{ nanos atomic.Int64 }

// NewClock returns a clock that shows t.
func NewClock(t time.Time) *Clock {
	c := &Clock{}
	c.nanos.Store(t.UnixNano())
	return c
}

// Now returns what the clock shows.
func (c *Clock) Now() time.Time { return time.Unix(0, c.nanos.Load()) }

// Add moves the clock.
func (c *Clock) Add(d time.Duration) { c.nanos.Add(d.Nanoseconds()) }
