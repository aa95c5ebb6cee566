package appender

import (
	"fmt"
	"runtime/debug"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// Every way to append takes the same steps:
//
//  1. Take the lock, and defer finish, which unlocks and turns a fault in the mapping into an error.
//  2. Call prepare, which gives the frame its time and its space. In a burst most appends skip this.
//  3. Write the frame and publish it. From here on the append cannot fail.
//  4. Set the results, and then call decideFastUnlock, which notes whether finish has more to do than unlock.

// Append publishes msg, of up to queue.MaxMessageSize bytes, and returns its index.
func (a *Appender) Append(msg []byte) (index uint64, err error) {
	panicOnFault := debug.SetPanicOnFault(true)
	defer func() { // This is finish, inlined by hand: calling it makes Append 10% slower.
		if debug.SetPanicOnFault(panicOnFault); !a.unlockIfDone() {
			a.finishSlowly(recover(), &err)
		}
	}()
	size := layout.FrameSize(len(msg))
	if !a.lock.TryLock() { // The lock is taken late, so that the lines above overlap with the checksum of the append before.
		a.lock.Lock()
	}
	if !a.clock.inBurst() || !a.fast.allows(a.out.At.Offset+size) {
		if err := a.prepareMessage(len(msg)); err != nil {
			return 0, err
		}
		if a.writeCalls { // such an appender never opens the fast path
			return a.publish(layout.KindMessage, copy(a.stageBody(len(msg)), msg), 1), nil
		}
	}
	a.out.PublishMessage(msg)
	index = a.advance(size, 1)
	a.decideFastUnlock()
	return index, nil
}

func (a *Appender) prepareMessage(n int) error {
	if err := checkMessage(n); err != nil {
		return err
	}
	return a.prepare(frameRequest{size: layout.FrameSize(n), time: a.clock.read()})
}

// AppendAll publishes all of msgs at once, or none, and returns the index of the first.
// Together they may take queue.MaxBatchSize bytes.
func (a *Appender) AppendAll(msgs [][]byte) (first uint64, err error) { return a.appendAll(msgs, nil) }

func (a *Appender) appendAll(msgs [][]byte, changes []Checkpoint) (first uint64, err error) {
	length := 0
	for _, msg := range msgs {
		if err := checkMessage(len(msg)); err != nil {
			return 0, err
		}
		length += packed.PrefixSize + len(msg)
	}
	if err := checkBatch(length); err != nil {
		return 0, err
	}
	a.lock.Lock()
	defer a.finish(debug.SetPanicOnFault(true), &err)
	if len(msgs) == 0 && len(changes) == 0 {
		return a.out.At.Index, a.usable()
	}
	body, err := a.beginBatch(length, changes, nil)
	if err != nil {
		return 0, err
	}
	rest := layout.Messages(body)
	for _, msg := range msgs {
		rest = packed.Put(rest, msg)
	}
	first = a.publishBatch(body, len(msgs))
	a.decideFastUnlock()
	return first, nil
}

// AppendInPlace lets encode write one message straight into the mapped file, and return its length.
// The window has maxBytes bytes of any content, and is valid until encode returns. An error or a
// panic from encode publishes nothing and is passed on. encode must not call the appender,
// nor wait for input: other appends, and syncs of earlier messages, wait for it.
func (a *Appender) AppendInPlace(maxBytes int, encode func(window []byte) (n int, err error)) (index uint64, err error) {
	if err := checkMessage(maxBytes); err != nil {
		return 0, err
	}
	a.lock.Lock()
	defer a.finish(debug.SetPanicOnFault(true), &err)
	window, err := a.begin(maxBytes)
	if err != nil {
		return 0, err
	}
	n, err := encode(window)
	if err != nil {
		return 0, err
	}
	if n < 0 || n > maxBytes {
		return 0, fmt.Errorf("%w: encode reported %d bytes in a window of %d", queue.ErrBadBatch, n, maxBytes)
	}
	index = a.publish(layout.KindMessage, n, 1)
	a.decideFastUnlock()
	return index, nil
}

// begin returns room for a body of n bytes, in a frame that has the clock's time.
func (a *Appender) begin(n int) ([]byte, error) {
	if size := layout.FrameSize(n); !a.clock.inBurst() || !a.fast.allows(a.out.At.Offset+size) {
		if err := a.prepare(frameRequest{size: size, time: a.clock.read()}); err != nil {
			return nil, err
		}
	}
	return a.openWindow(n), nil
}

// openWindow returns the n bytes of the next frame's body. Unless they are published, finish clears them.
func (a *Appender) openWindow(n int) []byte {
	if a.writeCalls {
		return a.stageBody(n)
	}
	a.window = n
	return a.out.Body(n)
}

// publish makes a frame of the first n bytes of the window, and returns its first index.
func (a *Appender) publish(kind layout.Kind, n, count int) (first uint64) {
	if a.writeCalls {
		a.writeStaged(kind, n)
	} else {
		a.out.Publish(kind, n)
	}
	a.window = 0
	return a.advance(layout.FrameSize(n), count)
}

// advance moves past a published frame, and returns its first index.
func (a *Appender) advance(size, count int) (first uint64) {
	first = a.out.At.Index
	a.out.At.Offset += size
	a.out.At.Index += uint64(count)
	return first
}

// decideFastUnlock notes whether finish has a tailer to wake. It faults if somebody has cut the wake
// file short; finish recovers from that, and the append then returns the results that were set before.
//
// There is no memory barrier between the frame and this load. A tailer makes up for
// that: after it has asked to be woken, it watches the queue for a moment before it sleeps.
func (a *Appender) decideFastUnlock() { a.onlyUnlock = !a.slow && !a.wakeWord.Armed() }

// finish ends every append. It must be deferred.
func (a *Appender) finish(panicOnFault bool, err *error) {
	if debug.SetPanicOnFault(panicOnFault); !a.unlockIfDone() {
		a.finishSlowly(recover(), err)
	}
}

func (a *Appender) unlockIfDone() bool {
	if !a.onlyUnlock {
		return false
	}
	a.onlyUnlock = false
	a.lock.Unlock()
	return true
}
