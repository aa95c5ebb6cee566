package delivery

import "sync"

// serial runs functions one after another, on a goroutine that lives only while there are some.
type serial struct {
	mu   sync.Mutex
	todo []func()
	done chan struct{} // nil while no goroutine runs
}

func (s *serial) do(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.todo = append(s.todo, f)
	if s.done == nil {
		s.done = make(chan struct{})
		go func() {
			for f := s.next(); f != nil; f = s.next() {
				f()
			}
		}()
	}
}

func (s *serial) next() func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.todo) == 0 {
		close(s.done)
		s.todo, s.done = nil, nil
		return nil
	}
	f := s.todo[0]
	s.todo = s.todo[1:]
	return f
}

// idle returns a channel that is closed once all functions so far have run.
func (s *serial) idle() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done != nil {
		return s.done
	}
	done := make(chan struct{})
	close(done)
	return done
}
