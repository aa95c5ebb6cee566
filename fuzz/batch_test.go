package fuzz

import (
	"bytes"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

// split is the contract of WriteMessages, written a second time.
func split(b []byte) (msgs []string, whole bool) {
	for len(b) > 0 {
		if len(b) < 4 || uint64(le.Uint32(b)) > uint64(len(b)-4) {
			return msgs, false
		}
		n := 4 + int(le.Uint32(b))
		msgs, b = append(msgs, string(b[4:n])), b[n:]
	}
	return msgs, true
}

// FuzzWriteMessages has a WriteMessages write any bytes, and then return any result or panic.
func FuzzWriteMessages(f *testing.F) {
	one := []byte("\x0c\x00\x00\x00hello, world")
	f.Add(one, uint32(1), uint32(16), uint16(0), false)
	f.Add(one, uint32(1), uint32(16), uint16(0), true)
	f.Add(one, uint32(0), uint32(0), uint16(5000), false)
	f.Add(one, uint32(2), uint32(16), uint16(0), false)
	f.Add(one, uint32(3), uint32(24), uint16(1000), false)
	f.Add([]byte("\xfc\xff\xff\xff"), uint32(1<<31), uint32(1<<32-1), uint16(1), false)
	f.Fuzz(func(t *testing.T, written []byte, count, length uint32, minBytes uint16, panics bool) {
		dir := filepath.Join(testq.Scratch(t), "q")
		a := testq.Appender(t, dir, smallSegments, onRequest)
		testq.Fill(t, a, 3)
		want := testq.ReadAll(t, dir)

		var window []byte
		var first uint64
		var n int
		var err error
		call := func() {
			first, n, err = a.AppendBatch(int(minBytes), appender.BatchAppenderFunc(func(addr unsafe.Pointer, maxBytes, _ int) uint64 {
				copy(unsafe.Slice((*byte)(addr), maxBytes), written)
				window = bytes.Clone(unsafe.Slice((*byte)(addr), maxBytes))
				if panics {
					panic("in the caller's code")
				}
				return uint64(count)<<32 | uint64(length)
			}))
		}
		if panics {
			require.PanicsWithValue(t, "in the caller's code", call)
		} else {
			requireFewAllocations(t, call)
			msgs, whole := split(window[:min(int(length), len(window))])
			if whole && int(length) <= len(window) && len(msgs) == int(count) {
				require.NoError(t, err)
				require.Equal(t, [2]int{len(want), len(msgs)}, [2]int{int(first), n})
				want = append(want, msgs...)
			} else {
				require.ErrorIs(t, err, queue.ErrBadBatch)
			}
		}
		require.GreaterOrEqual(t, len(window), int(minBytes))
		require.Equal(t, want, testq.ReadAll(t, dir))

		// The next frame ends among whatever the batch left behind.
		_, err = a.Append([]byte("after"))
		require.NoError(t, err)
		require.Equal(t, append(want, "after"), testq.ReadAll(t, dir))
		require.NoError(t, a.Close())
		testq.ExpectSound(t, dir)
	})
}
