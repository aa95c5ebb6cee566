package fuzz

import (
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// These are the ways to write and check a queue that several tests share.

var (
	onRequest     = appender.WithSyncOnRequest()
	smallSegments = appender.WithSegmentSize(4 << 10)
	consumed      = roll.Retention{Consumed: true}
)

// requireHolds checks that the queue has exactly the testq.Messages from first up to next.
func requireHolds(t *testing.T, dir string, first, next uint64, opts ...tailer.Option) {
	t.Helper()
	r := testq.Tailer(t, dir, opts...)
	testq.Expect(t, r, first, next)
	testq.ExpectEnd(t, r)
	require.NoError(t, r.Close())
}

// appendUntilFull appends testq.Messages until the disk is full, and returns the next index.
func appendUntilFull(t *testing.T, a *appender.Appender) uint64 {
	for next := a.NextIndex(); ; next++ {
		if _, err := a.Append([]byte(testq.Message(next))); err != nil {
			require.ErrorIs(t, err, syscall.ENOSPC)
			require.NotErrorIs(t, err, queue.ErrFailed)
			require.Equal(t, next, a.NextIndex())
			return next
		}
	}
}

// The ways to append. The first two take one message.
const (
	wayAppend = iota
	wayInPlace
	wayAll
	wayBatch
	wayPacked
	ways
)

// appendBy appends msgs in one of those ways.
func appendBy(a *appender.Appender, way int, msgs [][]byte) (first uint64, err error) {
	switch way {
	case wayAppend:
		return a.Append(msgs[0])
	case wayInPlace:
		return a.AppendInPlace(len(msgs[0])+20, func(window []byte) (int, error) {
			return copy(fill(window, 0), msgs[0]), nil // it leaves rubbish behind the message, as it may
		})
	case wayAll:
		return a.AppendAll(msgs)
	case wayPacked:
		first, _, err = a.AppendPacked(pack(msgs))
		return first, err
	}
	length := 0
	for _, msg := range msgs {
		length += packed.PrefixSize + len(msg)
	}
	first, _, err = a.AppendBatch(length, appender.BatchAppenderFunc(func(addr unsafe.Pointer, maxBytes, _ int) uint64 {
		rest := unsafe.Slice((*byte)(addr), maxBytes)
		for _, msg := range msgs {
			le.PutUint32(rest, uint32(len(msg)))
			rest = rest[4+copy(rest[4:], msg):]
		}
		return appender.Pack(len(msgs), length)
	}))
	return first, err
}
