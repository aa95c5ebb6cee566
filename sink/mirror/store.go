package mirror

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/core"
)

// store is the queue and its ledger, kept in step.
type store struct {
	queue   *appender.Appender
	ledger  *ledger
	source  uint64
	created int64
	end     place // all before it is durable
}

func openStore(dir string, source, start uint64, opts []appender.Option) (*store, error) {
	// Opening makes durable whatever a killed mirror had appended.
	queue, err := appender.Open(dir, opts...)
	if err != nil {
		return nil, err
	}
	s := &store{queue: queue, source: source}
	if s.ledger, err = openLedger(dir); err != nil {
		return nil, errors.Join(err, queue.Close())
	}
	if err := s.findEnd(start); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *store) findEnd(start uint64) error {
	e, next := s.ledger.last, s.queue.NextIndex()
	s.created = e.Created
	switch {
	case e.Serial == 0 && next > 0 && start == 0:
		return mismatch("it has messages up to index %d, and no %s to say which they are", next-1, LedgerName)
	case e.Serial == 0:
		s.end = place{Index: next, Sequence: max(start, 1) - 1}
	case e.Source != s.source:
		return mismatch("it mirrors another stream or subject")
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

func (s *store) write(after place) error {
	return s.ledger.write(entry{Source: s.source, Created: s.created, Before: s.end, After: after})
}

// append makes msgs durable. The last of them has the given sequence and time in the stream.
// After an error that is not fatal, the store is as it was.
func (s *store) append(msgs [][]byte, sequence uint64, time int64) error {
	after := place{Index: s.end.Index + uint64(len(msgs)), Sequence: sequence, Time: time}
	err := s.write(after)
	if err == nil {
		_, err = s.queue.AppendAll(msgs)
	}
	if full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); full && !errors.Is(err, core.ErrFailed) {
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

func (s *store) close() error {
	s.ledger.file.Close()
	return s.queue.Close()
}
