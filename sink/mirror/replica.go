package mirror

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
)

// replica is the queue and its ledger, kept in step.
type replica struct {
	queue   *appender.Appender
	ledger  *ledger
	source  uint64
	created int64
	end     place // all before it is durable
}

func openReplica(dir string, source, start uint64, opts []appender.Option) (*replica, error) {
	if err := checkUntouched(dir, source, start); err != nil {
		return nil, err
	}
	// Opening makes durable whatever a killed mirror had appended.
	a, err := appender.Open(dir, opts...)
	if err != nil {
		return nil, err
	}
	s := &replica{queue: a, source: source}
	if s.ledger, err = openLedger(dir); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	if err := s.findEnd(start); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// checkUntouched refuses somebody else's queue before an appender can apply the mirror's retention to it.
func checkUntouched(dir string, source, start uint64) error {
	e, err := newestEntry(dir)
	if err != nil {
		return err
	}
	var info queue.Summary
	if e.Serial == 0 {
		if info, err = queue.Info(dir); err != nil && !errors.Is(err, queue.ErrNoQueue) {
			return err
		}
	}
	return checkOwner(e, info.Next, source, start)
}

func checkOwner(e entry, next, source, start uint64) error {
	switch {
	case e.Serial == 0 && next > 0 && start == 0:
		return mismatch("it has messages up to index %d, and no %s to say which they are", next-1, LedgerName)
	case e.Serial != 0 && e.Source != source:
		return mismatch("it mirrors another stream or subject")
	}
	return nil
}

func (s *replica) findEnd(start uint64) error {
	e, next := s.ledger.last, s.queue.NextIndex()
	if err := checkOwner(e, next, s.source, start); err != nil {
		return err
	}
	s.created = e.Created
	switch {
	case e.Serial == 0:
		s.end = place{Index: next, Sequence: max(start, 1) - 1}
	case next == e.After.Index:
		s.end = e.After
	case next == e.Before.Index:
		s.end = e.Before
		// Otherwise somebody else's messages could later pass for the batch that never came.
		return s.write(s.end)
	default:
		return mismatch("the mirror left it at index %d and sequence %d, and now it ends at index %d", e.After.Index, e.After.Sequence, next)
	}
	return nil
}

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMismatch, fmt.Sprintf(format, args...))
}

func (s *replica) write(after place) error {
	return s.ledger.write(entry{Source: s.source, Created: s.created, Before: s.end, After: after})
}

// append makes msgs durable. The last of them has the given sequence and time in the stream.
// After an error that is not fatal, the replica is as it was.
func (s *replica) append(msgs [][]byte, sequence uint64, time int64) error {
	after := place{Index: s.end.Index + uint64(len(msgs)), Sequence: sequence, Time: time}
	err := s.write(after)
	if err == nil {
		_, err = s.queue.AppendAll(msgs)
	}
	if full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); full && !errors.Is(err, queue.ErrFailed) {
		return err
	}
	if err == nil {
		err = s.queue.Sync()
	}
	if err != nil {
		return fatalError{err}
	}
	s.end = after
	return nil
}

func (s *replica) close() error {
	s.ledger.file.Close()
	return s.queue.Close()
}
