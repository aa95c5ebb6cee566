package store

import (
	"sync"
	"time"
)

// A wordKey names one WakeWord among all on this machine.
type wordKey struct {
	device, inode uint64
	durable       bool
}

// sleepers are the sleepers of this process that share a WakeWord.
type sleepers struct {
	key     wordKey
	members int // guarded by allSleepers

	mu      sync.Mutex
	watcher *sleeper              // the one that watches the word, if any
	others  map[*sleeper]struct{} // those that wait for the watcher to wake them
}

var allSleepers = struct {
	sync.Mutex
	byWord map[wordKey]*sleepers
}{byWord: map[wordKey]*sleepers{}}

func joinSleepers(key wordKey) *sleepers {
	allSleepers.Lock()
	defer allSleepers.Unlock()
	t := allSleepers.byWord[key]
	if t == nil {
		t = &sleepers{key: key, others: map[*sleeper]struct{}{}}
		allSleepers.byWord[key] = t
	}
	t.members++
	return t
}

func (t *sleepers) leave() {
	allSleepers.Lock()
	defer allSleepers.Unlock()
	if t.members--; t.members == 0 {
		delete(allSleepers.byWord, t.key)
	}
}

// lieDown makes s the watcher if there is none, and else one of the others. It also reports whether the word has changed already.
func (t *sleepers) lieDown(s *sleeper) (watcher, changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watcher == nil {
		t.watcher = s
		delete(t.others, s)
	} else {
		t.others[s] = struct{}{}
	}
	return t.watcher == s, s.word.changed(s.armed)
}

// getUp ends the sleep of s. A watcher that saw the word change wakes all the others.
// If it ends for a reason of its own, such as a timeout, it wakes only one, which becomes the watcher.
func (t *sleepers) getUp(s *sleeper) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.others, s)
	if t.watcher == s {
		t.watcher = nil
	}
	if t.watcher != nil || len(t.others) == 0 {
		return
	}
	changed := s.word.changed(s.armed)
	for other := range t.others {
		other.wake()
		delete(t.others, other)
		if !changed {
			break
		}
	}
}

// A poller watches words for the watchers that may not have a thread. One goroutine looks at all of them every millisecond.
type poller struct {
	mu       sync.Mutex
	watchers map[*sleeper]struct{}
	running  bool
}

var sharedPoller = poller{watchers: map[*sleeper]struct{}{}}

func (p *poller) add(s *sleeper) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watchers[s] = struct{}{}; !p.running {
		p.running = true
		go func() {
			for p.poll() {
				time.Sleep(time.Millisecond)
			}
		}()
	}
}

func (p *poller) remove(s *sleeper) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.watchers, s)
}

// poll wakes the watchers whose words have changed, and reports whether there were any to look at.
func (p *poller) poll() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.watchers {
		if s.word.changed(s.armed) {
			s.wake()
		}
	}
	p.running = len(p.watchers) > 0
	return p.running
}
