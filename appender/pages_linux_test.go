//go:build !portable

package appender_test

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/roll"
)

// The tests in this file run in a bubble, whose clock moves only when the appender's goroutines have nothing left to do.

// onDisk returns the path for a queue on a file system that has a page cache.
func onDisk(t *testing.T) string {
	testq.SkipIfEmulated(t, "it does not pass advice about pages on to the kernel")
	var fs unix.Statfs_t
	require.NoError(t, unix.Statfs(t.TempDir(), &fs))
	if fs.Type != unix.EXT4_SUPER_MAGIC && fs.Type != unix.XFS_SUPER_MAGIC {
		t.Skip("the temporary directory is on neither ext4 nor XFS")
	}
	return testq.Dir(t)
}

// appendFor appends 50 MB a second.
func appendFor(t *testing.T, a *appender.Appender, d time.Duration) {
	msg := make([]byte, 50_000)
	for range d / time.Millisecond {
		_, err := a.Append(msg)
		require.NoError(t, err)
		time.Sleep(time.Millisecond)
	}
}

func cachedBytes(t *testing.T, dir string) (total int) {
	for _, path := range testq.Segments(t, dir) {
		f, err := os.Open(path)
		require.NoError(t, err)
		info, err := f.Stat()
		require.NoError(t, err)
		mem, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
		require.NoError(t, err)
		pages := make([]byte, len(mem)/os.Getpagesize()+1)
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), uintptr(len(mem)), uintptr(unsafe.Pointer(&pages[0])))
		require.Zero(t, errno)
		for _, page := range pages {
			total += int(page&1) * os.Getpagesize()
		}
		require.NoError(t, unix.Munmap(mem))
		require.NoError(t, f.Close())
	}
	return total
}

func TestABusyQueueKeepsToItsShareOfThePageCache(t *testing.T) {
	const limit = 32 << 20
	for name, option := range map[string]appender.Option{
		"default":          appender.WithSegmentSize(256 << 20),
		"small segments":   appender.WithSegmentSize(5 << 20),
		"short cycles":     appender.WithCycle(roll.Every(time.Second)),
		"sync on request":  appender.WithSyncOnRequest(),
		"without pretouch": appender.WithoutPretouch(),
		"warm pages":       appender.WithWarmPages(),
	} {
		t.Run(name, func(t *testing.T) {
			dir := onDisk(t)
			synctest.Test(t, func(t *testing.T) {
				a := testq.Appender(t, dir, appender.WithPageCache(limit), option)
				for range 4 {
					appendFor(t, a, 500*time.Millisecond)
					synctest.Wait()
					require.LessOrEqual(t, cachedBytes(t, dir), limit)
				}
			})
		})
	}
}

func TestAnAppenderThatOutrunsItsDiskWaits(t *testing.T) {
	const limit = 32 << 20
	dir := onDisk(t)
	synctest.Test(t, func(t *testing.T) {
		a := testq.Appender(t, dir, appender.WithPageCache(limit))
		onSync(t, func() error { time.Sleep(time.Second); return nil })
		stalled := make(chan struct{})
		go func() {
			defer close(stalled)
			for msg := make([]byte, 1<<20); a.NextIndex() < 64; {
				_, err := a.Append(msg)
				assert.NoError(t, err)
			}
		}()
		synctest.Wait()
		assert.LessOrEqual(t, testq.Info(t, dir).Next, uint64(limit>>20))
		<-stalled
	})
}

func TestABusyAppenderLeavesEverySystemCallToTheBackground(t *testing.T) {
	dir := onDisk(t)
	synctest.Test(t, func(t *testing.T) {
		a := testq.Appender(t, dir, appender.WithSegmentSize(16<<20), appender.WithCycle(roll.Every(2*time.Second)))
		appendFor(t, a, 500*time.Millisecond)
		var mu sync.Mutex
		var calls []sys.Call
		restore := sys.Intercept(func(c sys.Call, do func() error) error {
			if strings.Contains(string(debug.Stack()), "(*Appender).Append(") {
				mu.Lock()
				calls = append(calls, c)
				mu.Unlock()
			}
			return do()
		})
		appendFor(t, a, 2*time.Second) // through syncs, full segments and the end of a cycle
		restore()
		assert.Empty(t, calls)
		require.Greater(t, len(testq.Segments(t, dir)), 6)

		time.Sleep(5 * time.Second)
		assert.Equal(t, len(testq.Segments(t, dir)), testq.ExpectSound(t, dir).Segments, "no file is left that was named ahead")
	})
}

// dirtiedBytes returns how much this process has given the kernel to write. A changed page counts whole, as a sync writes it.
func dirtiedBytes(t *testing.T) (n int) {
	text, err := os.ReadFile("/proc/self/io")
	if err != nil {
		t.Skip("this kernel does not count I/O")
	}
	_, after, _ := strings.Cut(string(text), "\nwrite_bytes:")
	_, err = fmt.Sscan(after, &n)
	require.NoError(t, err)
	return n
}

func TestATrickleAfterABurstWritesLittle(t *testing.T) {
	for _, burst := range []time.Duration{100, 333, 1501} {
		dir := onDisk(t)
		synctest.Test(t, func(t *testing.T) {
			a := testq.Appender(t, dir)
			r := testq.Tailer(t, dir)
			trickle := func(seconds int) {
				for range seconds {
					_, err := a.Append([]byte("one short line"))
					require.NoError(t, err)
					require.NoError(t, r.MoveToEnd()) // so that a tailer has the page mapped
					time.Sleep(time.Second)
				}
			}
			appendFor(t, a, burst*time.Millisecond)
			trickle(5)
			before := dirtiedBytes(t)
			trickle(10)
			assert.LessOrEqual(t, dirtiedBytes(t)-before, 10*(32<<10))
		})
	}
}
