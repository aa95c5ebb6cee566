package appender

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// On a file system that copies on write, a full disk can stop any write to a segment, even to reserved blocks.
// The functions here keep that from ending the appender.

// faulted returns the error for a fault in the append under way. The caller holds the lock.
func (a *Appender) faulted() error {
	err := a.segment.FaultError(a.out.At.Offset)
	if !errors.Is(err, syscall.ENOSPC) {
		return a.fail(err)
	}
	a.fast.interrupt() // the slow path clears what the append has left
	a.clock.forget()
	a.retainer.wake()
	return err
}

// abandonRoll undoes the start of the segment next, after the one before could not be ended.
func (a *Appender) abandonRoll(next *segment.Writer, err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return errors.Join(err, a.discard(next))
	}
	next.Close()
	return a.fail(err)
}

// mayFlushAgain reports whether a flush failed only because a mark or the index found no room. Unlike a failed sync, that loses nothing.
// With WithSyncEveryAppend it still ends the appender, because the message is visible by then, and only ErrFailed may be returned for a visible message.
func (a *Appender) mayFlushAgain(tails []segment.Tail, err error) bool {
	call, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(err, syscall.ENOSPC) && (call.Op == string(sys.OpWrite) || call.Op == string(sys.OpTruncate)) &&
		a.syncMode != syncEveryAppend && tails[0].DiskIsFull()
}

// putBack has the next flush try the tails again.
func (p *progress) putBack(tails []segment.Tail) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) > 0 && p.waiting[0].Writer == tails[len(tails)-1].Writer {
		tails = tails[:len(tails)-1]
	}
	p.waiting = slices.Concat(tails, p.waiting)
	p.flushNeedsRetry.Store(true)
}
