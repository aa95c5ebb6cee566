package appender_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

var small = appender.WithSegmentSize(8 << 10)

// writes returns a BatchAppender that writes msgs, and reports what edit makes of the right result.
func writes(edit func(count, length int) uint64, msgs ...string) appender.BatchAppenderFunc {
	return func(addr unsafe.Pointer, maxBytes, _ int) uint64 {
		window, at := unsafe.Slice((*byte)(addr), maxBytes), 0
		for _, msg := range msgs {
			copy(window[at+4:], msg)
			binary.LittleEndian.PutUint32(window[at:], uint32(len(msg)))
			at += 4 + len(msg)
		}
		return edit(len(msgs), at)
	}
}

func TestEveryWayToAppendAtEverySmallSize(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithSegmentSize(256<<10))
	var want []string
	for n := range 1100 {
		msg := strings.Repeat("0123456789abcdefg", 70)[n%17:][:n]
		first, err := a.Append([]byte(msg))
		require.NoError(t, err)
		second, err := a.AppendAll([][]byte{[]byte(msg), nil})
		require.NoError(t, err)
		third, count, err := a.AppendBatch(n+8, writes(appender.Pack, "", msg))
		require.NoError(t, err)
		fourth, err := a.AppendInPlace(n+9, func(window []byte) (int, error) {
			copy(window, msg+"left over")
			return n, nil
		})
		require.NoError(t, err)
		at := uint64(len(want))
		require.Equal(t, []uint64{at, at + 1, at + 3, at + 5, 2}, []uint64{first, second, third, fourth, uint64(count)})
		want = append(want, msg, msg, "", "", msg, msg)
	}
	assert.EqualValues(t, len(want), a.NextIndex())
	assert.Equal(t, want, testq.ReadAll(t, dir))
}

func TestPack(t *testing.T) {
	assert.Equal(t, uint64(1<<32|16), writes(appender.Pack, "twelve bytes")(unsafe.Pointer(&[16]byte{}), 16, 1))
	count, length := appender.Unpack(3<<32 | 70000)
	assert.Equal(t, []int{3, 70000}, []int{count, length})
}

func TestWriteMessagesWritesIntoTheFileAndABatchAppearsWhole(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	r := testq.Tailer(t, dir)
	for minBytes, want := range map[int]int{0: 64 << 10, 1000: 64 << 10, 1<<20 + 1: 1<<20 + 1} {
		msg := fmt.Sprint("in the file ", minBytes)
		_, _, err := a.AppendBatch(minBytes, appender.BatchAppenderFunc(func(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64 {
			assert.Equal(t, []int{want, want / 4}, []int{maxBytes, maxMsgs})
			result := writes(appender.Pack, msg, "b")(addr, maxBytes, maxMsgs)
			file, err := os.ReadFile(testq.Segments(t, dir)[0])
			require.NoError(t, err)
			assert.True(t, bytes.Contains(file, []byte(msg)))
			testq.ExpectEnd(t, r)
			return result
		}))
		require.NoError(t, err)
		require.NoError(t, r.MoveToEnd())
	}
	assert.Len(t, testq.ReadAll(t, dir), 6)
}

func TestAFailedWriterPublishesNothingAndIsWiped(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	batch := func(edit func(count, length int) uint64) error {
		_, _, err := a.AppendBatch(0, writes(edit, "SECRET one", "SECRET two"))
		return err
	}
	inPlace := func(result func() (int, error)) error {
		_, err := a.AppendInPlace(20, func(window []byte) (int, error) {
			copy(window[10:], "SECRET")
			return result()
		})
		return err
	}
	wrong := func(count, length int) func() {
		return func() {
			assert.ErrorIs(t, batch(func(c, l int) uint64 { return appender.Pack(c+count, l+length) }), queue.ErrBadBatch)
		}
	}
	mine := errors.New("mine")
	for _, fail := range []func(){
		wrong(1, 0), wrong(-1, 0), wrong(0, 1), wrong(0, -1), wrong(0, 4), wrong(-2, 0), wrong(0, -28), wrong(0, 1<<20), wrong(1<<31, 0),
		func() { assert.PanicsWithValue(t, mine, func() { _ = batch(func(int, int) uint64 { panic(mine) }) }) },
		func() { assert.Panics(t, func() { _ = batch(func(int, int) uint64 { return *(*uint64)(nil) }) }) },
		func() {
			var exited sync.WaitGroup
			exited.Go(func() { _ = batch(func(int, int) uint64 { runtime.Goexit(); return 0 }) })
			exited.Wait()
		},
		func() { assert.Equal(t, mine, inPlace(func() (int, error) { return 5, mine })) },
		func() { assert.ErrorIs(t, inPlace(func() (int, error) { return 21, nil }), queue.ErrBadBatch) },
		func() { assert.ErrorIs(t, inPlace(func() (int, error) { return -1, nil }), queue.ErrBadBatch) },
		func() { assert.Panics(t, func() { _ = inPlace(func() (int, error) { panic(mine) }) }) },
	} {
		testq.Fill(t, a, 500) // a burst, so that the fast path fails too
		fail()
		file, err := os.ReadFile(testq.Segments(t, dir)[0])
		require.NoError(t, err)
		require.False(t, bytes.Contains(file, []byte("SECRET")))
	}
	r := testq.Tailer(t, dir)
	testq.Expect(t, r, 0, 16*500)
	testq.ExpectEnd(t, r)
}

func TestAppendingNothing(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	testq.Fill(t, a, 2)
	first, count, err := a.AppendBatch(0, writes(func(int, int) uint64 { return 0 }, strings.Repeat("\x10", 500)))
	require.NoError(t, err)
	assert.Equal(t, []int{2, 0}, []int{int(first), count})
	first, err = a.AppendAll(nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, first)

	testq.Fill(t, a, 2) // over what the first left behind
	r := testq.Tailer(t, dir)
	testq.Expect(t, r, 0, 4)
	testq.ExpectEnd(t, r)
}

func TestSizeLimits(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, small)
	huge := make([]byte, queue.MaxMessageSize+1)
	huge[queue.MaxMessageSize-1] = 7
	_, err := a.Append(huge)
	require.ErrorIs(t, err, queue.ErrTooLarge)
	_, err = a.AppendAll([][]byte{nil, huge})
	require.ErrorIs(t, err, queue.ErrTooLarge)
	_, err = a.AppendAll([][]byte{huge[1:], huge[1:]})
	require.ErrorIs(t, err, queue.ErrTooLarge)
	_, err = a.AppendInPlace(len(huge), nil)
	require.ErrorIs(t, err, queue.ErrTooLarge)
	_, _, err = a.AppendBatch(queue.MaxBatchSize+1, nil)
	require.ErrorIs(t, err, queue.ErrTooLarge)
	_, _, err = a.AppendBatch(-1, nil)
	require.ErrorIs(t, err, queue.ErrBadBatch)
	require.Len(t, testq.Segments(t, dir), 1)

	r := testq.Tailer(t, dir)
	for i, msg := range [][]byte{huge[:9000], {1}, huge[:queue.MaxMessageSize], {2}} {
		index, err := a.Append(msg)
		require.NoError(t, err)
		got, ok, err := r.TryNext()
		require.True(t, ok, err)
		assert.EqualValues(t, i, index)
		assert.True(t, bytes.Equal(msg, got.Data))
	}
}

func TestManyGoroutines(t *testing.T) {
	const writers, each = 8, 3000
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithSegmentSize(64<<10))
	want := make([]string, writers*each)
	var all sync.WaitGroup
	for w := range writers {
		all.Go(func() {
			for i := range each {
				msg := fmt.Sprint(w, " ", i)
				index, err := a.Append([]byte(msg))
				if i%1000 == 0 {
					err = errors.Join(err, a.Sync())
				}
				if assert.NoError(t, err) {
					want[index] = msg
				}
			}
		})
	}
	all.Wait()
	assert.Equal(t, want, testq.ReadAll(t, dir))
}

func TestCloseDuringAppends(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithSegmentSize(1<<20))
	counts := make(chan int)
	for range 3 {
		go func() {
			for n := 0; ; n++ {
				if _, err := a.Append([]byte("x")); err != nil {
					assert.ErrorIs(t, err, queue.ErrClosed)
					counts <- n
					return
				}
			}
		}()
	}
	for a.NextIndex() < 1000 {
		runtime.Gosched()
	}
	require.NoError(t, a.Close())
	accepted := <-counts + <-counts + <-counts
	assert.Equal(t, accepted, len(testq.ReadAll(t, dir)))
	assert.ErrorIs(t, a.Sync(), queue.ErrClosed)
	assert.NoError(t, a.Close())
}

func TestAppendingDoesNotAllocate(t *testing.T) {
	a := testq.Appender(t, testq.Dir(t), appender.WithSyncOnRequest())
	msgs := [][]byte{make([]byte, 64), make([]byte, 600)}
	var batch appender.BatchAppender = writes(appender.Pack, "a", "b")
	assert.Zero(t, testing.AllocsPerRun(2000, func() {
		var onStack [64]byte
		_, _ = a.Append(onStack[:])
		_, _ = a.AppendAll(msgs)
		_, _ = a.AppendWithCheckpoint(msgs, "name", onStack[:])
		_, _, _ = a.AppendPacked(onStack[:8], appender.Checkpoint{Name: "name", Value: onStack[:]})
		_, _, _ = a.AppendBatch(0, batch)
		_, _ = a.AppendInPlace(8, func([]byte) (int, error) { return 8, nil })
	}))
	assert.EqualValues(t, 10*2001, a.NextIndex())
}
