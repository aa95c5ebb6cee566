package mirror

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
)

// CheckpointName is the queue's checkpoint that says how far the mirror has got in its stream.
const CheckpointName = "chronq.mirror"

// place says that a queue whose next index is Index holds the stream up to Sequence.
// One does not follow from the other, because a stream's sequences have holes.
type place struct {
	Index    uint64
	Sequence uint64
	// Time is the stream's timestamp of that message in Unix nanoseconds, or 0 if the mirror never saw it.
	Time int64
}

// state is the value of the checkpoint: a version byte, and then these fields in little-endian order.
type state struct {
	Source  uint64 // a hash of the stream's name and the subject
	Created int64  // when the stream was created, in Unix nanoseconds; 0 if not known
	End     place
}

const stateVersion = 1

func (st state) encode() []byte {
	value, _ := binary.Append([]byte{stateVersion}, binary.LittleEndian, st) // it cannot fail on a struct of fixed size
	return value
}

// readState returns the state in the mirror's checkpoint, or else in a ledger. It reports false if there is neither.
// next is the queue's next index.
func readState(dir string, checkpoints []queue.Checkpoint, next uint64) (st state, found bool, err error) {
	for _, c := range checkpoints {
		if c.Name != CheckpointName {
			continue
		}
		if len(c.Value) != 1+binary.Size(st) || c.Value[0] != stateVersion {
			return st, false, fmt.Errorf("%q: %w: checkpoint %s is of another version", dir, queue.ErrUnsupported, CheckpointName)
		}
		_, err = binary.Decode(c.Value[1:], binary.LittleEndian, &st)
		return st, true, err
	}
	return readLedger(dir, next)
}

// replica is the queue that a mirror fills. Each batch is appended together with the
// new state, so after any crash the state describes exactly the messages that are there.
type replica struct {
	queue *appender.Appender
	state // all before its End is durable
}

func openReplica(dir string, source, start uint64, opts []appender.Option) (*replica, error) {
	// Somebody else's queue is refused before an appender can apply the mirror's retention to it.
	if err := checkBeforeOpening(dir, source, start); err != nil {
		return nil, err
	}
	// Opening makes durable whatever a killed mirror had appended.
	a, err := appender.Open(dir, opts...)
	if err != nil {
		return nil, err
	}
	r := &replica{queue: a}
	if err := r.resume(dir, source, start); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return r, nil
}

func checkBeforeOpening(dir string, source, start uint64) error {
	checkpoints, err := queue.Checkpoints(dir)
	if errors.Is(err, queue.ErrNoQueue) {
		return nil
	} else if err != nil {
		return err
	}
	st, found, err := readState(dir, checkpoints, 0) // only its Source matters here
	var info queue.Summary
	if err == nil && !found {
		info, err = queue.Info(dir)
	}
	if err != nil {
		return err
	}
	return checkOwner(st, found, info.Next, source, start)
}

func checkOwner(st state, found bool, next, source, start uint64) error {
	switch {
	case !found && next > 0 && start == 0:
		return mismatch("it has messages up to index %d, and no record of which in the stream they are", next-1)
	case found && st.Source != source:
		return mismatch("it mirrors another stream or subject")
	}
	return nil
}

// resume finds out where in the stream the queue ends, and takes over a ledger if there is one.
func (r *replica) resume(dir string, source, start uint64) error {
	next := r.queue.NextIndex()
	st, found, err := readState(dir, r.queue.Checkpoints(), next)
	if err == nil {
		err = checkOwner(st, found, next, source, start)
	}
	switch {
	case err != nil:
		return err
	case !found:
		st = state{Source: source, End: place{Index: next, Sequence: max(start, 1) - 1}}
	case st.End.Index != next:
		return mismatch("the mirror left it at index %d and sequence %d, and now it ends at index %d", st.End.Index, st.End.Sequence, next)
	}
	r.state = st
	if _, saved := r.queue.Checkpoint(CheckpointName); found && !saved {
		if err := r.append(nil, st.End.Sequence, st.End.Time); err != nil {
			return err
		}
	}
	// If a power cut brings the ledger back, the checkpoint is read in its place and it is deleted again.
	return deleteLedger(dir)
}

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMismatch, fmt.Sprintf(format, args...))
}

// append makes msgs durable, and with them the sequence and the timestamp up to which the stream has been read.
// After an error that is not fatal, the replica is as it was.
func (r *replica) append(msgs [][]byte, sequence uint64, time int64) error {
	after := r.state
	after.End = place{Index: r.End.Index + uint64(len(msgs)), Sequence: sequence, Time: time}
	_, err := r.queue.AppendWithCheckpoint(msgs, CheckpointName, after.encode())
	if full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); full && !errors.Is(err, queue.ErrFailed) {
		return err
	}
	if err == nil {
		err = r.queue.Sync()
	}
	if err != nil {
		return fatalError{err}
	}
	r.state = after
	return nil
}

// Detach makes the queue in dir forget which stream it mirrors and how far it has got. Its messages stay.
// Use it after [ErrMismatch], and then say where to go on with [WithStartSequence]. No mirror may be running in dir.
func Detach(dir string) error {
	if _, err := queue.Info(dir); err != nil {
		return err // an appender would create the queue
	}
	a, err := appender.Open(dir)
	if err != nil {
		return err
	}
	// The ledger goes first, since it would count again once the checkpoint is gone.
	if err = errors.Join(deleteLedger(dir), sys.SyncDir(dir)); err == nil {
		err = a.RemoveCheckpoint(CheckpointName)
	}
	return errors.Join(err, a.Close())
}
