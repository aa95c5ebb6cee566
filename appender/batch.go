package appender

import (
	"fmt"
	"runtime/debug"
	"time"
	"unsafe"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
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
// maxBytes is [Appender.BatchWindow], or minBytes if that is more.
// minBytes may be up to queue.MaxBatchSize. maxMsgs is maxBytes/4, so only the bytes ever run out.
//
// If the lengths do not add up to the result, it returns queue.ErrBadBatch. Then, and after a
// panic in b, which is passed on, nothing is published and the appender can still be used.
func (a *Appender) AppendBatch(minBytes int, b BatchAppender) (first uint64, count int, err error) {
	if err := checkBatch(minBytes); err != nil {
		return 0, 0, err
	}
	maxBytes := max(minBytes, a.BatchWindow())
	a.lock.Lock()
	defer a.finish(debug.SetPanicOnFault(true), &err)
	body, err := a.begin(layout.BatchBodySize(maxBytes))
	if err != nil {
		return 0, 0, err
	}
	window := layout.Messages(body)
	result := b.WriteMessages(unsafe.Pointer(&window[0]), maxBytes, maxBytes/packed.PrefixSize)
	if result == 0 {
		a.window = 0
		return a.out.At.Index, 0, nil
	}
	n, length := Unpack(result)
	if length > maxBytes || !layout.AddsUp(window[:length], uint64(n)) {
		return 0, 0, fmt.Errorf("%w: WriteMessages reported %d messages in %d of %d bytes, and their lengths do not add up to that",
			queue.ErrBadBatch, n, length, maxBytes)
	}
	if err := checkEachMessage(window[:length]); err != nil {
		return 0, 0, err
	}
	layout.PutCount(body, n)
	first, count = a.publish(layout.KindBatch, layout.BatchBodySize(length), n), n
	a.decideFastUnlock()
	return first, count, nil
}

// BatchWindow returns the size of batch that suits this appender: 64 KiB, or an eighth of the segment size if that is less.
func (a *Appender) BatchWindow() int { return min(usualWindow, a.segmentSize/8) }

// AppendPacked publishes messages that lie back to back, each behind its 4-byte little-endian length, together with changes to
// checkpoints: all of it or nothing. Either may be empty. It returns the index of the first message, and how many it published.
// If the lengths do not add up to len(msgs), it returns queue.ErrBadBatch.
func (a *Appender) AppendPacked(msgs []byte, changes ...Checkpoint) (first uint64, count int, err error) {
	return a.appendPacked(msgs, changes, nil)
}

// AppendPackedAt is AppendPacked for messages that keep a time of their own, such as those imported from elsewhere.
// Segments roll by that time. One that is earlier than the time before it starts a new segment, so sort the messages first.
func (a *Appender) AppendPackedAt(at time.Time, msgs []byte, changes ...Checkpoint) (first uint64, count int, err error) {
	nanos := layout.Nanos(at)
	if !time.Unix(0, nanos).Equal(at) {
		return 0, 0, fmt.Errorf("the time %v is %w: a message's time must be from 1679 to 2260", at, queue.ErrOutOfRange)
	}
	return a.appendPacked(msgs, changes, &nanos)
}

func (a *Appender) appendPacked(msgs []byte, changes []Checkpoint, ownTime *int64) (first uint64, count int, err error) {
	if err := checkBatch(len(msgs)); err != nil {
		return 0, 0, err
	}
	n, whole := packed.Count(msgs)
	if !whole {
		return 0, 0, fmt.Errorf("%w: the lengths of the packed messages do not add up to %d bytes", queue.ErrBadBatch, len(msgs))
	}
	if err := checkEachMessage(msgs); err != nil {
		return 0, 0, err
	}
	a.lock.Lock()
	defer a.finish(debug.SetPanicOnFault(true), &err)
	if n == 0 && len(changes) == 0 {
		return a.out.At.Index, 0, a.usable()
	}
	var body []byte
	if n == 1 && len(changes) == 0 && ownTime == nil { // a frame of one message is smaller, and faster to read
		if body, err = a.begin(len(msgs) - packed.PrefixSize); err != nil {
			return 0, 0, err
		}
		first = a.publish(layout.KindMessage, copy(body, msgs[packed.PrefixSize:]), 1)
	} else {
		if body, err = a.beginBatch(len(msgs), changes, ownTime); err != nil {
			return 0, 0, err
		}
		copy(layout.Messages(body), msgs)
		first = a.publishBatch(body, n)
	}
	count = n
	a.decideFastUnlock()
	return first, count, nil
}

// beginBatch returns the body of a frame for length bytes of packed messages and for the changes, which it
// encodes in a.changes. The frame has the clock's time, unless it is given its own.
func (a *Appender) beginBatch(length int, changes []Checkpoint, ownTime *int64) (body []byte, err error) {
	if err := a.encodeChanges(changes); err != nil {
		return nil, err
	}
	n := layout.BatchBodySize(length)
	if len(changes) > 0 {
		n = layout.CheckpointBodySize(length, len(a.changes))
	}
	if length == 0 { // a frame without a message has no reason to move the time, or to start the next period
		ownTime = &a.out.At.Time
	}
	if ownTime == nil {
		body, err = a.begin(n)
	} else {
		a.clock.forget() // the next append must not take this frame's time for a recent reading
		if err = a.prepare(frameRequest{size: layout.FrameSize(n), time: *ownTime, exact: true}); err == nil {
			body = a.openWindow(n)
		}
	}
	if err == nil && a.buildsAside(n) {
		body = a.stageBody(n)
	}
	return body, err
}

// buildsAside reports whether a batch with a body of n bytes is built in the appender's buffer, and then copied to the mapping.
// A waiting tailer keeps taking away the cache lines at the end of the queue, so the fewer steps write them, the sooner it
// has the frame. For one message with a checkpoint, this takes 80 ns off a hop of 520.
func (a *Appender) buildsAside(n int) bool { return n <= 200 && !a.writeCalls }

// publishBody is publish for the body from beginBatch.
func (a *Appender) publishBody(kind layout.Kind, n, count int) (first uint64) {
	if !a.buildsAside(n) {
		return a.publish(kind, n, count)
	}
	a.out.PublishStaged(a.stage, kind, n)
	a.window = 0
	return a.advance(layout.FrameSize(n), count)
}

// publishBatch publishes the body from beginBatch, which now holds count messages, and makes its changes to the checkpoints.
func (a *Appender) publishBatch(body []byte, count int) (first uint64) {
	layout.PutCount(body, count)
	if len(a.changes) == 0 {
		return a.publishBody(layout.KindBatch, len(body), count)
	}
	layout.PutChanges(body, a.changes)
	offset := a.out.At.Offset
	first = a.publishBody(layout.KindCheckpoint, len(body), count)
	a.checkpoints.Apply(a.changes)
	if a.checkpointsFrom.Offset == 0 {
		a.checkpointsFrom = layout.Place{Offset: offset, Index: first}
	}
	return first
}
