package appender_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func TestEveryWayToAppendWorksWithWriteCalls(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithWriteCalls(), appender.WithSegmentSize(8<<10))
	var want []string
	for _, size := range []int{0, 1, 2, 3, 1000, 5000, 3 << 20, 7} {
		msg := []byte(strings.Repeat("x", size))
		_, err1 := a.Append(msg)
		_, err2 := a.AppendAll([][]byte{msg, msg})
		_, err3 := a.AppendInPlace(size+100, func(window []byte) (int, error) { return copy(window, msg), nil })
		_, _, err4 := a.AppendBatch(size+4, appender.BatchAppenderFunc(func(addr unsafe.Pointer, maxBytes, _ int) uint64 {
			packed.Put(unsafe.Slice((*byte)(addr), maxBytes), msg)
			return appender.Pack(1, size+4)
		}))
		_, err5 := a.AppendWithCheckpoint([][]byte{msg}, "last", msg[:min(size, 10)])
		_, _, err6 := a.AppendPacked(packed.Append(nil, msg))
		require.NoError(t, errors.Join(err1, err2, err3, err4, err5, err6))
		want = append(want, slices.Repeat([]string{string(msg)}, 7)...)
	}
	require.NoError(t, a.Roll())
	require.NoError(t, a.Close())
	assert.True(t, slices.Equal(want, testq.ReadAll(t, dir)))
	value, _ := testq.Appender(t, dir).Checkpoint("last")
	assert.Equal(t, "xxxxxxx", string(value))
}

func TestAFrameIsHiddenUntilItsSecondWriteCall(t *testing.T) {
	dir := testq.Dir(t)
	a, r := testq.Appender(t, dir, appender.WithWriteCalls(), appender.WithSyncOnRequest()), testq.Tailer(t, dir)
	var errno atomic.Uintptr
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if e := errno.Load(); c.Op == sys.OpWrite && c.Len == 1 && e != 0 {
			return syscall.Errno(e)
		}
		return do()
	}))

	errno.Store(uintptr(syscall.ENOSPC))
	_, err := a.AppendWithCheckpoint([][]byte{[]byte("a message that is never published")}, "name", nil)
	require.ErrorIs(t, err, syscall.ENOSPC)
	testq.ExpectEnd(t, r)
	assert.Empty(t, a.Checkpoints())

	errno.Store(0)
	testq.Fill(t, a, 1)
	testq.Expect(t, r, 0, 1)

	errno.Store(uintptr(syscall.EIO))
	_, err = a.Append([]byte("nor is this"))
	require.ErrorIs(t, err, queue.ErrFailed)
	testq.ExpectEnd(t, r)
}
