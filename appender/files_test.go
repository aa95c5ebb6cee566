package appender_test

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

func names(t *testing.T, dir string) (all []string) {
	for _, path := range testq.Segments(t, dir) {
		all = append(all, filepath.Base(path))
	}
	return all
}

func TestSegmentsKeepToTheirSizeAndNeverChangeOnceFinished(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 1000, small)
	before := map[string][]byte{}
	segments := testq.Segments(t, dir)
	for _, path := range segments[:len(segments)-1] { // the next appender may go on in the last one
		b, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.LessOrEqual(t, len(b), 8<<10)
		before[path] = b
	}
	a := testq.Appender(t, dir)
	assert.Equal(t, appender.Recovery{}, a.Recovered())
	testq.Fill(t, a, 1000)
	for path, want := range before {
		b, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, b)
	}
}

func TestAQueueOfOneMessageIsSmallAndPrivate(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 1)
	var bytes int64
	var all []string
	require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		bytes += max(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
		all = append(all, info.Name())
		assert.Zero(t, info.Mode()&0o007, info.Name())
		return err
	}))
	assert.Less(t, bytes, int64(256<<10))
	assert.Equal(t, []string{"q", names(t, dir)[0], "tailers", "wake"}, all)
}

func TestSegmentsAreTheTruth(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small)
	testq.Fill(t, a, 200)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		if _, segment := roll.ParseName(e.Name()); !segment {
			require.NoError(t, os.RemoveAll(filepath.Join(dir, e.Name())))
		}
	}
	_, err = appender.Open(dir)
	require.ErrorIs(t, err, queue.ErrLocked)
	testq.Fill(t, a, 200)
	require.NoError(t, a.Close())
	testq.Write(t, dir, 1)
	testq.Expect(t, testq.Tailer(t, dir), 0, 401)
}

func TestAnAppenderLeavesAQueueThatTookItsPathAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.Dir(t)
		moved := testq.Appender(t, dir, small, appender.WithRetention(roll.Retention{MaxBytes: 1}), appender.WithLogger(slog.New(slog.DiscardHandler)))
		testq.Fill(t, moved, 10)
		synctest.Wait() // a trim looks at the path only as it starts
		require.NoError(t, os.Rename(dir, dir+".old"))
		testq.Write(t, dir, 300, small)
		time.Sleep(time.Minute)
		for range 2 {
			_, err := moved.Append(make([]byte, 5000))
			require.ErrorContains(t, err, "was moved")
		}
		require.ErrorIs(t, moved.Close(), fs.ErrNotExist)
		testq.Expect(t, testq.Tailer(t, dir), 0, 300)
		assert.Len(t, testq.ReadAll(t, dir+".old"), 10)
	})
}

func TestAnAppenderWhoseSegmentIsTakenAwayFailsAndSaysSo(t *testing.T) {
	for name, takeAway := range map[string]func(path, elsewhere string) error{
		"moved":   os.Rename,
		"deleted": func(path, _ string) error { return os.Remove(path) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := filepath.Join(t.TempDir(), "q")
				a := testq.Appender(t, dir, appender.WithLogger(slog.New(slog.DiscardHandler)))
				testq.Fill(t, a, 1)
				require.NoError(t, a.Sync())
				require.NoError(t, takeAway(testq.Segments(t, dir)[0], dir+".elsewhere"))
				_, _ = a.Append([]byte("unreachable"))
				time.Sleep(time.Second)
				synctest.Wait()
				_, err := a.Append(nil)
				for _, err := range []error{err, a.Err(), a.Sync(), a.Close()} {
					assert.ErrorIs(t, err, queue.ErrFailed)
					assert.ErrorIs(t, err, fs.ErrNotExist)
					assert.ErrorContains(t, err, "was moved or deleted")
				}
			})
		})
	}
}

func TestACutWakeFileDoesNoHarm(t *testing.T) {
	testq.SkipIfEmulated(t, "its faults have no address")
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	require.NoError(t, os.Truncate(filepath.Join(dir, "wake"), 0))
	for range 5000 {
		_, err := a.Append(nil)
		if err != nil {
			require.NoError(t, err)
		}
	}
	assert.Len(t, testq.ReadAll(t, dir), 5000)
}

func TestASegmentCutUnderTheAppenderIsAnError(t *testing.T) {
	testq.SkipIfEmulated(t, "its faults have no address")
	for _, size := range []int64{0, 80 << 10} {
		dir := t.TempDir()
		a := testq.Appender(t, dir, appender.WithSyncOnRequest())
		testq.Fill(t, a, 1000)
		testq.AwaitSpare(t, dir)
		if _, err := a.AppendInPlace(1, func([]byte) (int, error) { return 1, os.Truncate(testq.Segments(t, dir)[0], size) }); err != nil {
			require.ErrorIs(t, err, queue.ErrFailed)
		}
		_, err := a.Append([]byte("x"))
		require.ErrorIs(t, err, queue.ErrFailed)
		require.ErrorIs(t, a.Sync(), queue.ErrFailed)
		require.ErrorContains(t, a.Close(), "cut short")
	}
}

func TestACutIsNotHiddenByTheAppendersOwnResizing(t *testing.T) {
	testq.SkipIfEmulated(t, "its faults have no address")
	for name, op := range map[string]sys.Op{"growing": sys.OpReserve, "sealing": sys.OpTruncate} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			a := testq.Appender(t, dir, appender.WithSyncOnRequest())
			testq.Fill(t, a, 1000)
			segment := testq.Segments(t, dir)[0]
			var cut sync.Once
			t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
				if c.Op == op && c.Path == segment {
					cut.Do(func() { assert.NoError(t, os.Truncate(segment, 0)) })
				}
				return do()
			}))
			_, err := a.Append(make([]byte, 32<<20))
			require.ErrorContains(t, errors.Join(err, a.Close()), "cut short")
		})
	}
}

func TestResourcesStayFlatOverManyRolls(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it counts in /proc")
	}
	dir := testq.QuickDir(t)
	count := func() [3]int {
		fds, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		return [3]int{len(fds), strings.Count(string(maps), dir), runtime.NumGoroutine()}
	}
	before := count()
	a := testq.Appender(t, dir, appender.WithSegmentSize(4096), appender.WithSyncOnRequest())
	r := testq.Tailer(t, dir)
	for i := range 10000 {
		_, err := a.Append(make([]byte, 1000))
		require.NoError(t, err)
		_, err = r.Next(t.Context())
		require.NoError(t, err)
		if i%1000 == 0 {
			for kind, n := range count() {
				require.Less(t, n, before[kind]+140)
			}
		}
	}
	require.Len(t, testq.Segments(t, dir), 10000)
	require.NoError(t, errors.Join(a.Close(), r.Close()))
	for start := time.Now(); runtime.NumGoroutine() > before[2] && time.Since(start) < time.Minute; {
		time.Sleep(time.Millisecond) // a worker that Close has waited for may still be leaving
	}
	for kind, n := range count() {
		assert.LessOrEqual(t, n, before[kind])
	}
}

func TestBadOptionsAndPaths(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "q")
	for want, opt := range map[string]appender.Option{
		"from 4 KiB":   appender.WithSegmentSize(100),
		"to 1 GiB":     appender.WithSegmentSize(2 << 30),
		"whole second": appender.WithCycle(roll.Every(time.Millisecond)),
		"above zero":   appender.WithSyncInterval(0),
		"negative":     appender.WithRetention(roll.Retention{MaxAge: -1}),
		"file mode":    appender.WithFileMode(0o400),
	} {
		_, err := appender.Open(dir, opt)
		assert.ErrorContains(t, err, want)
	}
	assert.NoDirExists(t, dir)

	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	_, err := appender.Open(dir)
	assert.ErrorContains(t, err, "is a file")
	_, err = appender.Open("")
	assert.ErrorContains(t, err, "empty")
	testq.Write(t, filepath.Join(t.TempDir(), "with", "new", "parents"), 1)
}

// A tailer that waits at the end frame of a file cut to size would take a half-rewritten one for damage.
func TestRecoveryKeepsTheEndFrameOfAnUnfinishedClose(t *testing.T) {
	dir, clock := testq.Dir(t), testq.NewClock(time.Now())
	a := testq.Appender(t, dir, appender.WithClock(clock.Now), appender.WithSyncOnRequest())
	testq.Fill(t, a, 3)
	// This gives the end frame a later time than recovery would.
	clock.Add(time.Millisecond)
	_, err := a.AppendInPlace(1, func([]byte) (int, error) { return 0, fs.ErrInvalid })
	require.ErrorIs(t, err, fs.ErrInvalid)
	restore := sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpSyncRange && strings.HasPrefix(c.Path, dir) {
			return syscall.EIO
		}
		return do()
	})
	err = a.Close()
	restore()
	require.ErrorIs(t, err, syscall.EIO)

	kept := filepath.Join(t.TempDir(), "segment") // the file that a waiting tailer has, also after Open has replaced it
	require.NoError(t, os.Link(testq.Segments(t, dir)[0], kept))
	endFrame := func() []byte {
		b, err := os.ReadFile(kept)
		require.NoError(t, err)
		return b[len(b)-layout.EndFrameSize:]
	}
	before := endFrame()
	assert.True(t, testq.Appender(t, dir).Recovered().Unclean)
	assert.Equal(t, before, endFrame())
}
