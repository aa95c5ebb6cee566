package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
	"github.com/chronq/chronq/sink/internal/shared"
)

// EmitWithCheckpoints accepts copies of msgs, which may be empty, and of the changes as one batch of their own.
// The queue gets all of it or none, in order with the sink's other messages. Like Emit, it waits only for room.
//
// It needs a sink made by [Open], without [WithRetryTime]. Names that begin with "shared/" are reserved for [WithShared].
func (s *Sink) EmitWithCheckpoints(ctx context.Context, msgs [][]byte, changes ...appender.Checkpoint) error {
	if _, ok := s.output.(*queueOutput); !ok || s.route.Schedule.RetryTime != delivery.Forever {
		return errors.New("sink: checkpoints need a sink into a queue, and one that does not give up messages")
	}
	changeBytes, err := checkChanges(changes...)
	if err != nil {
		return err
	}
	size := 0
	for _, msg := range msgs {
		if len(msg) > queue.MaxMessageSize {
			return tooLarge("a message", len(msg), queue.MaxMessageSize)
		}
		size += packed.PrefixSize + len(msg)
	}
	if size > queue.MaxBatchSize {
		return tooLarge("a batch", size, queue.MaxBatchSize)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ensureRoom(ctx, size+changeBytes); err != nil {
		return err
	}
	s.seal()
	s.openBatch()
	b := s.open
	for _, msg := range msgs {
		s.add(b, msg)
	}
	for _, c := range changes {
		c.Value = bytes.Clone(c.Value)
		b.Changes = append(b.Changes, c)
	}
	b.overhead += changeBytes
	s.held += changeBytes
	s.seal()
	return nil
}

// InitCheckpoint gives the queue's checkpoint name this value unless it has one, and returns the value that it then has.
// Of several writers that try at once, all get the same result. It takes effect before it returns, and does not wait
// for messages that were accepted earlier. A sink into a Target has no checkpoints, and returns value.
func (s *Sink) InitCheckpoint(ctx context.Context, name string, value []byte) (current []byte, err error) {
	if _, err := checkChanges(appender.Checkpoint{Name: name, Value: value}); err != nil {
		return nil, err
	}
	o, ok := s.output.(*queueOutput)
	if !ok {
		return value, nil
	}
	s.mu.Lock()
	if !s.closing.IsZero() {
		s.mu.Unlock()
		return nil, errClosed
	}
	o.calls.Add(1)
	defer o.calls.Done()
	s.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.ctx, cancel)()
	return o.writer.InitCheckpoint(ctx, name, value)
}

// checkChanges refuses what the appender would refuse later, and returns the memory that the changes take.
func checkChanges(changes ...appender.Checkpoint) (size int, err error) {
	for _, c := range changes {
		switch {
		case c.Name == "" || strings.HasPrefix(c.Name, shared.CheckpointPrefix):
			return 0, fmt.Errorf("sink: a checkpoint's name must not be empty or begin with %q", shared.CheckpointPrefix)
		case len(c.Name) > queue.MaxCheckpointName:
			return 0, tooLarge("a checkpoint's name", len(c.Name), queue.MaxCheckpointName)
		case len(c.Value) > queue.MaxCheckpointValue:
			return 0, tooLarge("a checkpoint's value", len(c.Value), queue.MaxCheckpointValue)
		}
		size += len(c.Name) + len(c.Value) + shared.ChangeOverhead
	}
	if size > shared.MaxChangeBytes {
		return 0, tooLarge("a set of checkpoints", size, shared.MaxChangeBytes)
	}
	return size, nil
}
