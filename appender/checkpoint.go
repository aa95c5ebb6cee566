package appender

import (
	"errors"
	"fmt"
	"strings"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/queue"
)

const (
	// maxChangeBytes bounds the changes of one append, so that they fit in a frame beside the largest batch.
	maxChangeBytes = 32 << 20
	// restateAfter is how many bytes of frames Open may have to read for the checkpoints, unless they are large themselves.
	restateAfter = 1 << 20
)

// Checkpoint is a change to one checkpoint, for [Appender.AppendPacked]. [queue.Checkpoint] says what checkpoints are for.
type Checkpoint struct {
	Name   string
	Value  []byte
	Remove bool // forget the name; Value is ignored
}

// AppendWithCheckpoint publishes msgs, which may be empty, and gives the checkpoint name a new value: all of it or nothing.
// So after any kill or power cut, the value belongs to exactly the messages that the queue still has.
// It returns the index of the first message. [queue.Checkpoint] has the limits.
func (a *Appender) AppendWithCheckpoint(msgs [][]byte, name string, value []byte) (first uint64, err error) {
	return a.appendAll(msgs, []Checkpoint{{Name: name, Value: value}})
}

// RemoveCheckpoint forgets a name. It is no error if there is none.
func (a *Appender) RemoveCheckpoint(name string) error {
	_, err := a.appendAll(nil, []Checkpoint{{Name: name, Remove: true}})
	return err
}

// Checkpoint returns a copy of the newest value of a name, or false if it has none.
func (a *Appender) Checkpoint(name string) (value []byte, ok bool) {
	a.lock.Lock()
	defer a.lock.Unlock()
	if value, ok = a.checkpoints.Get(name); !ok {
		return nil, false
	}
	return append([]byte{}, value...), true
}

// Checkpoints returns a copy of every checkpoint, sorted by name.
func (a *Appender) Checkpoints() []queue.Checkpoint {
	a.lock.Lock()
	defer a.lock.Unlock()
	var all []queue.Checkpoint
	for name, value := range a.checkpoints.All() {
		all = append(all, queue.Checkpoint{Name: name, Value: value})
	}
	return all
}

// encodeChanges checks the changes against the limits, and encodes them in a.changes. The caller holds the lock.
func (a *Appender) encodeChanges(changes []Checkpoint) error {
	a.changes = a.changes[:0]
	for i := range changes {
		c := &changes[i]
		if err := c.validate(); err != nil {
			return err
		}
		if a.changes = layout.AppendChange(a.changes, c.Name, c.Value, c.Remove); len(a.changes) > maxChangeBytes {
			a.changes = nil
			return fmt.Errorf("the changes to checkpoints in one append are %w: the limit is %d MiB", queue.ErrTooLarge, maxChangeBytes>>20)
		}
	}
	if a.checkpoints.Len()+len(changes) <= queue.MaxCheckpoints && a.checkpoints.Size()+len(a.changes) <= queue.MaxCheckpointBytes {
		return nil // even if every name is new
	}
	return a.checkGrowth(changes)
}

// validate clones the name for its error, as checkGrowth does for its map, so that no caller's data escapes to the heap.
func (c *Checkpoint) validate() error {
	switch {
	case c.Name == "":
		return errors.New("a checkpoint needs a name")
	case len(c.Name) > queue.MaxCheckpointName:
		return fmt.Errorf("a checkpoint's name of %d bytes is %w: the limit is %d", len(c.Name), queue.ErrTooLarge, queue.MaxCheckpointName)
	case len(c.Value) > queue.MaxCheckpointValue && !c.Remove:
		return fmt.Errorf("the value of checkpoint %q, of %d bytes, is %w: the limit is %d KiB",
			strings.Clone(c.Name), len(c.Value), queue.ErrTooLarge, queue.MaxCheckpointValue>>10)
	}
	return nil
}

// checkGrowth returns an error if the checkpoints would be too many or too large after the changes.
func (a *Appender) checkGrowth(changes []Checkpoint) error {
	last := map[string]int{} // a name may change more than once
	for i, c := range changes {
		last[strings.Clone(c.Name)] = i
	}
	names, grown := a.checkpoints.Len(), 0
	for name, i := range last {
		if old, ok := a.checkpoints.Get(name); ok {
			names, grown = names-1, grown-layout.ChangeSize(len(name), len(old))
		}
		if c := changes[i]; !c.Remove {
			names, grown = names+1, grown+layout.ChangeSize(len(name), len(c.Value))
		}
	}
	if names > queue.MaxCheckpoints || grown > 0 && a.checkpoints.Size()+grown > queue.MaxCheckpointBytes {
		return fmt.Errorf("the queue's checkpoints would be %w: the limits are %d names and %d MiB in all, so remove those that are no longer needed",
			queue.ErrTooLarge, queue.MaxCheckpoints, queue.MaxCheckpointBytes>>20)
	}
	return nil
}

// restateIfDue writes a fresh copy of all checkpoints when the last one is far back, since Open reads every frame after that copy. The caller holds the lock.
// If they do not fit in the segment before a frame of the given size, that is left to the next roll.
func (a *Appender) restateIfDue(frameSize int) error {
	size, offset := a.checkpoints.Size(), a.out.At.Offset
	if a.checkpointsFrom.Offset == 0 || offset-a.checkpointsFrom.Offset < max(restateAfter, 16*size) || offset+size+frameSize > layout.Room(a.segment.Capacity) {
		return nil
	}
	return a.restate()
}

func (a *Appender) restate() error {
	m := a.mark()
	err := a.checkpoints.Restate(a.segment, &m)
	a.out.At, a.checkpointsFrom = m.Place, m.Replay
	return err
}
