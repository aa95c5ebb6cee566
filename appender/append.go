package appender

import (
	"fmt"
	"runtime/debug"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
)

// Every way to append takes the same steps:
//
//	lock; defer leave    leave unlocks, and turns a fault in the mapping into an error
//	fits or prepare      prepare reads the clock, rolls and reserves; most appends of a burst skip it
//	publish; advance     from here on the append cannot fail
//	listen               notes whether leave has more to do

// Append publishes msg, of up to queue.MaxMessageSize bytes, and returns its index.
func (a *Appender) Append(msg []byte) (index uint64, err error) {
	panicOnFault := debug.SetPanicOnFault(true)
	defer func() { // leave itself, for the call would be a tenth of an append
		if debug.SetPanicOnFault(panicOnFault); !a.unlockIfTidy() {
			a.leaveSlowly(recover(), &err)
		}
	}()
	size := layout.FrameSize(len(msg))
	a.lock.Lock() // late, so that all the above overlaps with the checksum of the append before
	if !a.fits(size) {
		if err := a.prepareMessage(len(msg)); err != nil {
			return 0, err
		}
	}
	a.pen.PublishMessage(msg)
	index = a.advance(size, 1)
	a.listen()
	return index, nil
}

// AppendAll publishes all of msgs at once, or none, and returns the index of the first.
// Together they may take queue.MaxBatchSize bytes.
func (a *Appender) AppendAll(msgs [][]byte) (first uint64, err error) {
	length := 0
	for _, msg := range msgs {
		if err := checkMessage(len(msg)); err != nil {
			return 0, err
		}
		length += layout.PrefixSize + len(msg)
	}
	if err := checkBatch(length); err != nil {
		return 0, err
	}
	a.lock.Lock()
	defer a.leave(debug.SetPanicOnFault(true), &err)
	if len(msgs) == 0 {
		return a.pen.At.Index, a.usable()
	}
	body, err := a.open(layout.PrefixSize + length)
	if err != nil {
		return 0, err
	}
	rest := layout.Messages(body)
	for _, msg := range msgs {
		rest = layout.PutPrefixed(rest, msg)
	}
	first = a.publishBatch(body, len(msgs))
	a.listen()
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
	defer a.leave(debug.SetPanicOnFault(true), &err)
	window, err := a.open(maxBytes)
	if err != nil {
		return 0, err
	}
	n, err := encode(window)
	if err != nil {
		return 0, err
	}
	if n < 0 || n > maxBytes {
		return 0, fmt.Errorf("%w: encode reported %d bytes in a window of %d", core.ErrBadBatch, n, maxBytes)
	}
	index = a.publish(layout.KindMessage, n, 1)
	a.listen()
	return index, nil
}

// fits reports whether a frame of the given size can be published with nothing else to do.
func (a *Appender) fits(size int) bool {
	return a.pen.At.Offset < int(a.limit.Load()) && a.pen.At.Offset+size <= a.room
}

func (a *Appender) prepareMessage(n int) error {
	if err := checkMessage(n); err != nil {
		return err
	}
	return a.prepare(layout.FrameSize(n))
}

// open returns room for a body of n bytes, which leave wipes unless it is published.
func (a *Appender) open(n int) ([]byte, error) {
	if size := layout.FrameSize(n); !a.fits(size) {
		if err := a.prepare(size); err != nil {
			return nil, err
		}
	}
	a.window = n
	return a.pen.Body(n), nil
}

func (a *Appender) publishBatch(body []byte, count int) (first uint64) {
	layout.PutCount(body, count)
	return a.publish(layout.KindBatch, len(body), count)
}

func (a *Appender) publish(kind layout.Kind, n, count int) (first uint64) {
	a.pen.Publish(kind, n)
	a.window = 0
	return a.advance(layout.FrameSize(n), count)
}

func (a *Appender) advance(size, count int) (first uint64) {
	first = a.pen.At.Index
	a.pen.At.Offset += size
	a.pen.At.Index += uint64(count)
	a.frames++
	return first
}

// listen may read the bell before the frame is out of the store buffer, and so miss a tailer that is just
// going to sleep. That happens only in a burst, when expireTime rings within a tick; settle has a fence.
func (a *Appender) listen() { a.tidy = !a.slow && !a.bell.Armed() }

// leave ends every append.
func (a *Appender) leave(panicOnFault bool, err *error) {
	if debug.SetPanicOnFault(panicOnFault); !a.unlockIfTidy() {
		a.leaveSlowly(recover(), err)
	}
}

func (a *Appender) unlockIfTidy() bool {
	if !a.tidy {
		return false
	}
	a.tidy = false
	a.lock.Unlock()
	return true
}
