package stage

import (
	"encoding/binary"
	"fmt"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// A stage keeps two checkpoints in its output, whose numbers are little-endian:
//
//	stage/NAME          a place: 8 bytes of epoch and 8 of index; written with every append
//	stage/NAME/input    an origin: 16 bytes of queue id and 8 of index; written once
const (
	checkpointPrefix = "stage/"
	originSuffix     = "/input"
	placeSize        = 16
)

// place is a point between two inputs.
type place struct {
	epoch uint64 // of the input before it; 0 if there is none, or no power cut can take it away
	next  uint64 // the index of the input after it
}

// put is written by hand, since it runs for every append.
func (p place) put(value []byte) {
	binary.LittleEndian.PutUint64(value, p.epoch)
	binary.LittleEndian.PutUint64(value[8:], p.next)
}

// seek moves t to the place. If a power cut took the input before it away, t's next read says so.
func (p place) seek(t *tailer.Tailer) error {
	if p.epoch == 0 || p.next == 0 {
		return t.MoveTo(p.next)
	}
	return t.MoveAfter(queue.Position{Epoch: p.epoch, Index: p.next - 1})
}

// origin says what a stage reads.
type origin struct {
	Queue queue.ID
	First uint64 // the index of its first input
}

// readCheckpoints returns the stage's place and sets its origin, if it has run before.
func (s *stage) readCheckpoints(input queue.ID) (at place, found bool, err error) {
	name := checkpointPrefix + s.name
	value, found := s.out.appender.Checkpoint(name)
	if !found {
		return at, false, nil
	}
	originValue, _ := s.out.appender.Checkpoint(name + originSuffix)
	if _, err := binary.Decode(originValue, binary.LittleEndian, &s.origin); err != nil || len(value) != placeSize {
		return at, true, fmt.Errorf("the checkpoints %q and %q in %q are not as a stage wrote them", name, name+originSuffix, s.outDir)
	}
	if s.origin.Queue != input {
		return at, true, fmt.Errorf("it has been reading the queue with id %v, and %q holds another, with id %v: to start on that one, give the stage a new name",
			s.origin.Queue, s.inDir, input)
	}
	return place{binary.LittleEndian.Uint64(value), binary.LittleEndian.Uint64(value[8:])}, true, nil
}

// writeFirstCheckpoints puts a new stage at the oldest input.
func (s *stage) writeFirstCheckpoints(input queue.ID) (place, error) {
	name := checkpointPrefix + s.name
	// The name may have been committed further, by a stage whose output is gone.
	if err := s.hold.MoveToStart(); err != nil {
		return place{}, err
	}
	at := place{next: s.hold.NextIndex()}
	s.origin = origin{input, at.next}
	value := make([]byte, placeSize)
	at.put(value)
	originValue, err := binary.Append(nil, binary.LittleEndian, s.origin)
	if err == nil {
		_, _, err = s.out.appender.AppendPacked(nil, appender.Checkpoint{Name: name, Value: value}, appender.Checkpoint{Name: name + originSuffix, Value: originValue})
	}
	return at, err
}

// firstNeeded returns the oldest input that a stage needs when it starts again before the input with index next.
func (s *stage) firstNeeded(next uint64) uint64 {
	if s.replayFrom == nil {
		return next
	}
	return max(s.replayFrom(next), min(s.origin.First, next))
}
