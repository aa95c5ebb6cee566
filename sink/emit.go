package sink

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/chronq/chronq/queue"
)

const (
	stampBytes  = 8   // for a message's time
	bundleBytes = 256 // for a bundle's own fields
)

// bundle is a parcel in a Sink's memory.
type bundle struct {
	parcel
	quick   int             // data may grow to this length with nothing else to check or do
	stamps  []time.Duration // each message's time after oldest; none on the way into a queue
	next    *bundle
	written *outcome // awaited by Write
	flushed *outcome // awaited by Flush
}

// Emit accepts a copy of msg. It waits only when there is no room, and then until ctx ends.
// An error means that the message was not accepted.
func (s *Sink) Emit(ctx context.Context, msg []byte) error {
	if s.report.logging.Load() && s.report.divert(msg) {
		return nil
	}
	if !s.gate.tryLock() {
		s.gate.waitInLine()
	}
	// This is accept for the usual message, spelled out because its calls and checks cost as much as the copy.
	if b := s.open; b != nil {
		at := len(b.data)
		if end := at + prefixBytes + len(msg); end <= b.quick && b.count+1 < s.batching.maxCount {
			b.data = b.data[:end]
			b.count++
			s.held += end - at
			s.gate.accepted++
			room := b.data[at:]
			binary.LittleEndian.PutUint32(room, uint32(len(msg)))
			copy(room[prefixBytes:], msg)
			if at^end >= claimBytes {
				claim(&room[0])
			}
			s.gate.unlock()
			return nil
		}
	}
	err := s.accept(ctx, msg)
	s.gate.unlock()
	return err
}

// TryEmit is Emit that never waits. It returns [ErrFull] when there is no room.
func (s *Sink) TryEmit(msg []byte) error {
	return s.Emit(noWait, msg)
}

// EmitAll is Emit for each of msgs in turn, at a lower cost. It returns how many were accepted,
// which is fewer than all only with an error. Other goroutines' messages may come between them.
func (s *Sink) EmitAll(ctx context.Context, msgs [][]byte) (accepted int, err error) {
	for accepted < len(msgs) && err == nil {
		s.gate.lock()
		for end := min(accepted+256, len(msgs)); accepted < end && err == nil; { // and then the worker gets a turn
			if n := s.acceptQuickly(msgs[accepted:end]); n > 0 {
				accepted += n
			} else if err = s.accept(ctx, msgs[accepted]); err == nil {
				accepted++
			}
		}
		s.gate.unlock()
	}
	return accepted, err
}

// acceptQuickly adds to the open bundle as many of msgs as need nothing else done, and returns that number.
func (s *Sink) acceptQuickly(msgs [][]byte) (n int) {
	b := s.open
	if b == nil {
		return 0
	}
	data := b.data
	for most := min(len(msgs), s.batching.maxCount-1-b.count); n < most && len(data)+prefixBytes+len(msgs[n]) <= b.quick; n++ {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(msgs[n]))), msgs[n]...)
	}
	s.held += len(data) - len(b.data)
	s.gate.accepted += uint64(n)
	b.data, b.count = data, b.count+n
	return n
}

// accept adds msg to the open bundle. It is called with the gate locked, and unlocks it while it waits.
func (s *Sink) accept(ctx context.Context, msg []byte) error {
	b, need := s.open, len(msg)+s.overhead
	if b == nil || len(msg) > queue.MaxMessageSize || !s.batching.fits(&b.parcel, msg) ||
		need > s.memoryLimit-s.held || len(s.waiters) > 0 {
		if err := s.makeRoom(ctx, msg); err != nil {
			return err
		}
		b = s.open
	}
	b.add(msg)
	s.held += need
	s.gate.accepted++
	if s.target != nil {
		b.stamps = append(b.stamps, time.Since(b.oldest))
	} else if len(s.waiters) == 0 {
		b.quick = min(cap(b.data), s.batching.maxBytes-1, queue.MaxMessageSize, len(b.data)+min(s.memoryLimit-s.held, cap(b.data)))
	}
	if s.batching.full(&b.parcel) {
		s.batching.eager = false
		s.sizeHint = len(b.data)
		s.seal()
	}
	return nil
}

// makeRoom sees to it that there is an open bundle and that msg fits both in it and in memory.
func (s *Sink) makeRoom(ctx context.Context, msg []byte) error {
	if !s.closing.IsZero() {
		return errClosed
	}
	if len(msg) > queue.MaxMessageSize {
		return fmt.Errorf("sink: a message of %d bytes is %w: the limit is %d", len(msg), queue.ErrTooLarge, queue.MaxMessageSize)
	}
	if need := len(msg) + s.overhead + bundleBytes; len(s.waiters) > 0 || !s.hasRoom(need) {
		if err := s.waitForRoom(ctx, need); err != nil {
			return err
		}
	}
	if s.open != nil && !s.batching.fits(&s.open.parcel, msg) {
		s.sizeHint = len(s.open.data)
		s.seal()
	}
	if s.open == nil {
		s.openBundle()
	}
	return nil
}

func (s *Sink) openBundle() {
	b := s.nextBundle.Swap(nil)
	if b == nil {
		b, _ = s.spare.Get().(*bundle)
	}
	if b == nil {
		b = new(bundle)
		b.data = make([]byte, 0, min(s.sizeHint+s.sizeHint/8, s.batching.maxBytes))
	}
	b.first, b.oldest = s.gate.accepted, time.Now()
	if s.head == nil {
		s.head = b
		s.meter.begin(b.oldest)
		s.report.watch.arm()
	} else {
		s.tail.next = b
	}
	s.open, s.tail = b, b
	s.held += bundleBytes
	s.rouse()
}

// seal ends the open bundle, which makes it due.
func (s *Sink) seal() {
	s.open = nil
	s.rouse()
}

// rouse wakes the worker if it sleeps for want of a due bundle.
func (s *Sink) rouse() {
	if s.asleep {
		s.asleep = false
		s.wakeWorker()
	}
}

func (s *Sink) wakeWorker() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
