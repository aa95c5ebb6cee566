package sink

import (
	"context"
	"fmt"
	"time"

	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// These count against the memory limit, beside the messages and their lengths.
const (
	stampBytes = 8   // a message's time
	batchBytes = 256 // the fields of a batch
)

// pendingBatch holds accepted messages until they are delivered.
type pendingBatch struct {
	delivery.Pending
	fastLimit int             // Data may grow to this length with no other check
	overhead  int             // the bytes beside Data that count against the memory limit
	stamps    []time.Duration // how long after Oldest each message was accepted, if the sink keeps that
	next      *pendingBatch
	written   *result // what callers of Write wait for
	flushed   *result // what callers of Flush wait for
}

// Emit accepts a copy of msg. It waits only when there is no room, and then until ctx ends.
// An error means that the message was not accepted.
func (s *Sink) Emit(ctx context.Context, msg []byte) (err error) {
	if s.report.DivertOwnLine(msg) {
		return nil
	}
	if !s.mu.TryLock() {
		s.mu.Lock()
	}
	if b := s.open; s.fitsFast(b, msg) {
		s.add(b, msg)
	} else {
		err = s.accept(ctx, msg)
	}
	s.mu.Unlock()
	return err
}

// TryEmit is Emit that never waits. It returns [ErrFull] when there is no room.
func (s *Sink) TryEmit(msg []byte) error {
	return s.Emit(noWait, msg)
}

// noWait is the context of a caller that does not wait for room.
var noWait context.Context = noWaitContext{context.Background()}

type noWaitContext struct{ context.Context }

// EmitAll is Emit for each of msgs in turn, at a lower cost. It returns how many were accepted,
// which is fewer than all only with an error. Other goroutines' messages may come between them.
func (s *Sink) EmitAll(ctx context.Context, msgs [][]byte) (accepted int, err error) {
	const perLock = 256 // then the worker gets a chance at the lock
	for accepted < len(msgs) && err == nil {
		s.mu.Lock()
		for _, msg := range msgs[accepted:min(accepted+perLock, len(msgs))] {
			if b := s.open; s.fitsFast(b, msg) {
				s.add(b, msg)
			} else if err = s.accept(ctx, msg); err != nil {
				break
			}
			accepted++
		}
		s.mu.Unlock()
	}
	return accepted, err
}

// fitsFast reports whether msg can join the open batch b without reaching any limit.
func (s *Sink) fitsFast(b *pendingBatch, msg []byte) bool {
	return b != nil && len(b.Data)+packed.PrefixSize+len(msg) <= b.fastLimit && b.Count+1 < s.batching.MaxCount
}

// add adds msg to b and counts it. The compiler inlines it and fitsFast, whose calls would cost as much as the copy.
func (s *Sink) add(b *pendingBatch, msg []byte) {
	b.Add(msg)
	s.held += packed.PrefixSize + len(msg)
	s.stats.Accepted++
}

// accept adds msg to the open batch, and checks every limit. The caller holds mu, which is released during a wait for room.
func (s *Sink) accept(ctx context.Context, msg []byte) error {
	if len(msg) > queue.MaxMessageSize {
		return tooLarge("a message", len(msg), queue.MaxMessageSize)
	}
	if err := s.ensureRoom(ctx, len(msg)); err != nil {
		return err
	}
	if !s.fitsOpen(len(msg)) {
		s.openBatch()
	}
	b := s.open
	s.add(b, msg)
	if s.stamped {
		b.stamps = append(b.stamps, time.Since(b.Oldest))
		b.overhead += stampBytes
		s.held += stampBytes
	} else {
		b.fastLimit = min(s.batching.MaxBytes-1, queue.MaxMessageSize, len(b.Data)+min(s.memoryLimit-s.held, queue.MaxMessageSize))
	}
	if s.batching.Full(&b.Pending) {
		s.batching.Eager, s.sizeHint = false, len(b.Data)
		s.seal()
	}
	return nil
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("sink: %s of %d bytes is %w: the limit is %d", what, size, queue.ErrTooLarge, limit)
}

func (s *Sink) fitsOpen(size int) bool {
	return s.open != nil && s.batching.Fits(&s.open.Pending, size)
}

// hasRoomFor reports whether a message of that size stays within the memory limit. An empty sink takes a message of any size.
func (s *Sink) hasRoomFor(size int) bool {
	need := packed.PrefixSize + size
	if s.stamped {
		need += stampBytes
	}
	if !s.fitsOpen(size) {
		need += batchBytes
	}
	return need <= s.memoryLimit-s.held || s.held == 0
}

// ensureRoom returns nil once there is room for a message of that size. Producers get room in the
// order in which they began to wait, which keeps small messages from starving a large one.
func (s *Sink) ensureRoom(ctx context.Context, size int) error {
	switch {
	case !s.closing.IsZero():
		return errClosed
	case !s.blocked && s.hasRoomFor(size):
		return nil
	}
	// The open batch cannot fill up, so it need not wait out the buffering time. But behind
	// another batch, sealing it would gain nothing and waste the rest of its buffer.
	if s.open == s.head {
		s.seal()
	}
	if ctx == noWait {
		s.stats.Refused++
		return ErrFull
	}
	s.mu.Unlock()
	select {
	case s.roomLine <- struct{}{}: // a channel serves its senders first come, first served
		s.mu.LockFirst()
	case <-ctx.Done():
		s.mu.Lock()
		return ctx.Err()
	}
	defer func() { <-s.roomLine }()
	for s.closing.IsZero() {
		if s.hasRoomFor(size) {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if s.open != nil {
			s.open.fastLimit = 0 // so that other producers notice that they must wait
		}
		s.blocked = true
		s.wakeIfAsleep()
		s.mu.Unlock()
		delivery.Sleep(ctx, s.roomFreed, delivery.Forever)
		s.mu.LockFirst()
		s.blocked = false
	}
	return errClosed
}

// openBatch adds an empty batch to the list. The one that was open, if any, is full.
func (s *Sink) openBatch() {
	if s.open != nil {
		s.sizeHint = len(s.open.Data)
	}
	b := s.spare.Swap(nil)
	if b == nil {
		b, _ = s.spares.Get().(*pendingBatch)
	}
	if b == nil {
		b = new(pendingBatch)
		b.Data = make([]byte, 0, min(s.sizeHint+s.sizeHint/8, s.batching.MaxBytes))
	}
	s.batchCount++
	b.Number, b.First, b.Oldest, b.overhead = s.batchCount, s.stats.Accepted, time.Now(), batchBytes
	if s.head == nil {
		s.head = b
		s.meter.Busy(b.Oldest)
		s.report.Watch.Arm()
	} else {
		s.tail.next = b
	}
	s.open, s.tail = b, b
	s.held += batchBytes
	s.wakeIfAsleep()
}

// seal ends the open batch, which makes it due.
func (s *Sink) seal() {
	s.open = nil
	s.wakeIfAsleep()
}

// wakeIfAsleep wakes the worker if it sleeps because no batch is due.
func (s *Sink) wakeIfAsleep() {
	if s.asleep {
		s.asleep = false
		delivery.Signal(s.wake)
	}
}
