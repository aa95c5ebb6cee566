//go:build linux && !portable

package tailer_test

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/tailer"
)

func TestStaleDataNeverReadsAsAnotherMessage(t *testing.T) {
	testq.SkipIfEmulated(t, "a fault has no address")
	dir := testq.Dir(t)
	testq.Write(t, dir, 3000, small)
	r := testq.Tailer(t, dir)
	var kept []tailer.Message
	faults := 0
	for msg, ok, _ := r.TryNext(); ok; msg, ok, _ = r.TryNext() {
		if msg.Index%50 != 0 {
			continue
		}
		kept = append(kept, msg)
		for _, old := range kept {
			var data string
			if tailer.Guard(func() { data = string(old.Data) }) != nil {
				faults++
			} else {
				require.Equal(t, testq.Message(old.Index), data)
			}
		}
	}
	assert.Positive(t, faults)
	assert.Panics(t, func() { _ = tailer.Guard(func() { (*tailer.Tailer)(nil).NextIndex() }) }, "other panics pass")
}

// mappedBytes returns how much of the file this process has in its page tables.
func mappedBytes(t *testing.T, path string) (total int) {
	smaps, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	for _, m := range regexp.MustCompile(regexp.QuoteMeta(path)+`\n(?s:.*?)\nRss: +(\d+) kB`).FindAllSubmatch(smaps, -1) {
		kib, err := strconv.Atoi(string(m[1]))
		require.NoError(t, err)
		total += kib << 10
	}
	return total
}

func TestATailerUnmapsThePagesBehindIt(t *testing.T) {
	testq.SkipIfEmulated(t, "it has no smaps of its own")
	for name, batch := range map[string]int{"single messages": 1, "batches": 50} {
		t.Run(name, func(t *testing.T) {
			const count, size = 30_000, 1000
			dir := testq.Dir(t)
			a := testq.Appender(t, dir, appender.WithSyncOnRequest())
			msg := bytes.Repeat([]byte("x"), size)
			for i := 0; i < count; i += batch {
				var err error
				if batch == 1 {
					_, err = a.Append(msg)
				} else {
					_, err = a.AppendAll(slices.Repeat([][]byte{msg}, batch))
				}
				require.NoError(t, err)
			}
			require.NoError(t, a.Close())
			r := testq.Tailer(t, dir)
			for range count - 1 {
				_, _, _ = r.TryNext()
			}
			require.EqualValues(t, count-1, r.NextIndex())
			mapped := mappedBytes(t, testq.Segments(t, dir)[0])
			assert.Positive(t, mapped)
			assert.Less(t, mapped, 8<<20)
		})
	}
}

// cachedBytes returns how much of a queue is in the page cache. If drop is set, it first takes all of it out.
func cachedBytes(t *testing.T, dir string, drop bool) (total int) {
	for _, path := range testq.Segments(t, dir) {
		f, err := sys.Open(path)
		require.NoError(t, err)
		st, err := f.Stat()
		require.NoError(t, errors.Join(err, f.MapToRead(st.Size)))
		if drop {
			f.DropCache(0, st.Size+sys.HugePage)
		}
		pages := make([]byte, st.Size/os.Getpagesize()+1)
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&f.Mem[0])), uintptr(st.Size), uintptr(unsafe.Pointer(&pages[0])))
		require.Zero(t, errno)
		total += bytes.Count(pages, []byte{1}) * os.Getpagesize()
		f.Close()
	}
	return total
}

func TestReadingFromDiskDoesNotFillThePageCache(t *testing.T) {
	testq.SkipIfEmulated(t, "it is too slow")
	for _, segmentSize := range []int64{1 << 20, 64 << 20} {
		const count, size = 3000, 64 << 10
		dir := t.TempDir()
		a := testq.Appender(t, dir, appender.WithSegmentSize(segmentSize))
		msg := bytes.Repeat([]byte("x"), size)
		for range count {
			_, err := a.Append(msg)
			require.NoError(t, err)
		}
		require.NoError(t, a.Close())
		cachedBytes(t, dir, true)
		before := sys.BytesReadFromDisk()
		r := testq.Tailer(t, dir)
		for range count {
			_, err := r.Next(t.Context())
			require.NoError(t, err)
		}
		require.NoError(t, r.Close())
		if sys.BytesReadFromDisk()-before < count*size/2 {
			t.Skip("the temporary directory is not on a disk whose reads the kernel counts")
		}
		assert.Eventually(t, func() bool { return cachedBytes(t, dir, false) < count*size/2 }, 10*time.Second, 10*time.Millisecond, "segments of %d", segmentSize)
	}
}
