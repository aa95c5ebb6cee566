package appender

import (
	"errors"
	"slices"
	"syscall"

	"github.com/chronq/chronq/internal/layout"
)

// WithWriteCalls makes each append two write calls, in place of stores into the mapped file. It gives up
// the speed of single appends, which then take microseconds, and suits large batches. A Sink sets it by default.
//
// While a file system is frozen for a snapshot, a store into one of its files waits in a page fault. Go's garbage collector
// cannot stop a goroutine there, so the next collection stops the whole process. In a write call only the caller waits.
func WithWriteCalls() Option {
	// Touching pages ahead must go too: it would wait with a lock that the runtime needs to grow the heap.
	return func(o *options) { o.writeCalls, o.pretouch = true, false }
}

// keptStage is the largest buffer for building frames that the appender keeps between appends.
const keptStage = 2 << 20

// writeFailure is the panic by which a failed write call ends an append, as a fault in the mapping does. finish recovers from both.
type writeFailure struct{ err error }

// stageBody returns room for a body of n bytes in the appender's own buffer.
func (a *Appender) stageBody(n int) []byte {
	size := layout.StagedSize(layout.FrameSize(n))
	a.stage = slices.Grow(a.stage[:0], size)[:size]
	staged := a.out.Staged(a.stage)
	return staged.Body(n)
}

// writeStaged makes a frame of the first n bytes of the body in the buffer, and writes it to the segment.
func (a *Appender) writeStaged(kind layout.Kind, n int) {
	staged := a.out.Staged(a.stage[:layout.StagedSize(layout.FrameSize(n))])
	staged.Publish(kind, n)
	if cap(a.stage) > keptStage {
		a.stage = nil
	}
	if err := a.segment.WriteFrame(staged.Mem, a.out.At.Offset); errors.Is(err, syscall.ENOSPC) {
		panic(writeFailure{err}) // nothing is published, and a later append may find space
	} else if err != nil {
		panic(writeFailure{a.fail(err)})
	}
}
