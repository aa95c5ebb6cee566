package appender

import (
	"fmt"
	"runtime/debug"
	"unsafe"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
)

// usualWindow is large enough to hide the cost of a frame, and small enough to stay in cache until it is checksummed.
const usualWindow = 64 << 10

// A BatchAppender writes messages straight into the mapped file.
type BatchAppender interface {
	// WriteMessages writes up to maxMsgs messages into the maxBytes bytes at addr, back to back and without padding.
	// For each it skips 4 bytes, writes the data, then goes back and sets the 4-byte little-endian length.
	// It returns count<<32 | length, where length includes those prefixes, or 0 to append nothing.
	//
	// The bytes at addr may hold anything, and are valid until it returns. It must not call the appender,
	// nor wait for input: other appends, and syncs of earlier messages, wait for it.
	WriteMessages(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64
}

// BatchAppenderFunc lets a function be a BatchAppender.
type BatchAppenderFunc func(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64

// WriteMessages calls f.
func (f BatchAppenderFunc) WriteMessages(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64 {
	return f(addr, maxBytes, maxMsgs)
}

// Pack returns the result of a WriteMessages that wrote count messages in length bytes.
func Pack(count, length int) uint64 { return uint64(count)<<32 | uint64(length) }

// Unpack is the inverse of Pack.
func Unpack(result uint64) (count, length int) { return int(result >> 32), int(uint32(result)) }

// AppendBatch calls b once and publishes what it wrote, whole. It returns the index of the first message and their count.
//
// maxBytes is 64 KiB, or an eighth of the segment size if that is less, or minBytes if that is more.
// minBytes may be up to queue.MaxBatchSize. maxMsgs is maxBytes/4, so only the bytes ever run out.
//
// If the lengths do not add up to the result, it returns queue.ErrBadBatch. Then, and after a
// panic in b, which is passed on, nothing is published and the appender can still be used.
func (a *Appender) AppendBatch(minBytes int, b BatchAppender) (first uint64, count int, err error) {
	if err := checkBatch(minBytes); err != nil {
		return 0, 0, err
	}
	maxBytes := max(minBytes, min(usualWindow, a.segmentSize/8))
	a.lock.Lock()
	defer a.leave(debug.SetPanicOnFault(true), &err)
	body, err := a.open(layout.PrefixSize + maxBytes)
	if err != nil {
		return 0, 0, err
	}
	window := layout.Messages(body)
	result := b.WriteMessages(unsafe.Pointer(&window[0]), maxBytes, maxBytes/layout.PrefixSize)
	if result == 0 {
		a.window = 0
		return a.pen.At.Index, 0, nil
	}
	n, length := Unpack(result)
	if length > maxBytes || !layout.AddsUp(window[:length], uint64(n)) {
		return 0, 0, fmt.Errorf("%w: WriteMessages reported %d messages in %d of %d bytes, and their lengths do not add up to that",
			core.ErrBadBatch, n, length, maxBytes)
	}
	for rest := window[:length]; len(rest) > core.MaxMessageSize; {
		var msg []byte
		msg, rest, _ = layout.CutPrefixed(rest)
		if err := checkMessage(len(msg)); err != nil {
			return 0, 0, err
		}
	}
	first, count = a.publishBatch(body[:layout.PrefixSize+length], n), n
	a.listen()
	return first, count, nil
}
