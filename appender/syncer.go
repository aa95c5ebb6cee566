package appender

import (
	"sync"

	"github.com/chronq/chronq/internal/store"
)

// syncer lets one of the goroutines that wait for the disk flush for them all. It owns the segments that have ended.
type syncer struct {
	mu          sync.Mutex
	idle        sync.Cond
	waiting     []store.Tail // oldest first
	spent       []store.Tail // for reuse
	asked, done uint64       // tickets
	busy        bool
	err         error
}

// ask adds the tails to the next flush. It returns a ticket for them, and how many finished segments wait.
func (s *syncer) ask(tails ...store.Tail) (ticket uint64, backlog int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.waiting); n > 0 && s.waiting[n-1].Writer == tails[0].Writer {
		s.waiting = s.waiting[:n-1]
	}
	s.waiting = append(s.waiting, tails...)
	s.asked++
	return s.asked, len(s.waiting) - 1
}

// wait returns once the ticket is durable, and calls flush if nobody else is about that.
func (s *syncer) wait(ticket uint64, flush func([]store.Tail) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.done < ticket {
		if s.err != nil {
			return s.err
		}
		if s.busy {
			s.idle.Wait()
			continue
		}
		tails, asked := s.waiting, s.asked
		s.waiting, s.busy = s.spent[:0], true
		s.mu.Unlock()
		err := flush(tails)
		closeEnded(tails)
		s.mu.Lock()
		if s.spent, s.busy, s.err = tails, false, err; err == nil {
			s.done = asked
		}
		s.idle.Broadcast()
	}
	return nil
}

// abandon waits for a flush that is under way, and refuses any other with err.
func (s *syncer) abandon(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.busy {
		s.idle.Wait()
	}
	closeEnded(s.waiting)
	s.waiting, s.err = nil, err
}

func closeEnded(tails []store.Tail) {
	for _, t := range tails {
		if t.Upto.Sealed {
			t.Close()
		}
	}
}
