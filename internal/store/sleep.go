package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/sys"
)

// A sleeper lets one cursor sleep until the appender changes the queue's WakeWord.
//
// A goroutine that waits on a futex takes up a thread. So of all the sleepers on one word in a process, only one watches
// the word, and it wakes the others through their channels. A lone sleeper is its own watcher, and the kernel wakes it directly.
type sleeper struct {
	dir     *Dir
	options CursorOptions
	done    chan struct{} // closed by close
	woken   chan struct{}
	timer   *time.Timer

	mu       sync.Mutex // held while it sleeps, so that close cannot unmap the word
	file     *WakeFile  // nil while it has to poll
	openedAt time.Time  // when it last tried to open the file, or found that it was not stale
	word     WakeWord
	armed    uint32 // the value of the word until the appender wakes the sleepers
	team     *sleepers

	futex     atomic.Pointer[uint32] // the word, for interrupt
	futexRuns atomic.Uint64          // odd while it waits on the futex
	futexTag  uint32
	ctxDone   <-chan struct{} // of the context that calls interrupt when it ends
	stopCtx   func() bool
}

func (s *sleeper) init(d *Dir, options CursorOptions) {
	s.dir, s.options = d, options
	s.done, s.woken = make(chan struct{}), make(chan struct{}, 1)
	s.futexTag = 1 << rand.IntN(32)
}

// close ends a sleep, and unmaps the wake file. Any goroutine may call it, once.
func (s *sleeper) close() {
	close(s.done)
	s.interrupt()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeFile()
}

func (s *sleeper) closed() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// arm asks the appender for a wake-up. The caller must then look at the queue once more before it calls sleep.
// It reports false if the cursor has to poll instead.
func (s *sleeper) arm() bool {
	if s.options.Wait != SpinThenSleep || !sys.HasFutex {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.openedAt) > checkInterval && !s.closed() {
		if s.openedAt = time.Now(); s.file == nil || s.file.Stale() {
			s.openFile()
		}
	}
	if s.file == nil {
		return false
	}
	var err error
	s.armed, err = s.word.arm()
	return err == nil
}

func (s *sleeper) openFile() {
	s.closeFile()
	st, err := sys.Stat(filepath.Join(s.dir.Path, wakeFile))
	if err != nil {
		return
	}
	if s.file, err = s.dir.OpenWakeFile(false); err != nil {
		return
	}
	if s.word = s.file.Visible; s.options.DurableOnly {
		s.word = s.file.Durable
	}
	s.futex.Store(s.word.word)
	s.team = joinSleepers(wordKey{st.Device, st.Inode, s.options.DurableOnly})
}

func (s *sleeper) closeFile() {
	if s.stopCtx != nil {
		s.stopCtx()
		s.ctxDone, s.stopCtx = nil, nil
	}
	if s.file != nil {
		s.team.leave()
		s.file.Close()
		s.file = nil
	}
}

// sleep waits until the word changes, ctx ends, the sleeper is closed or the timeout passes. It may return early.
func (s *sleeper) sleep(ctx context.Context, timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return
	}
	defer s.team.getUp(s)
	for {
		watcher, changed := s.team.lieDown(s)
		if watcher && !changed {
			s.watch(ctx, timeout)
		}
		if watcher || changed || !s.pause(ctx, timeout) {
			return
		}
	}
}

// pause is sleep on channels alone. It reports whether another goroutine woke it.
func (s *sleeper) pause(ctx context.Context, timeout time.Duration) (woken bool) {
	if s.timer == nil {
		s.timer = time.NewTimer(timeout)
	}
	s.timer.Reset(timeout)
	select {
	case <-s.woken:
		return true
	case <-s.timer.C:
	case <-ctx.Done():
	case <-s.done:
	}
	return false
}

func (s *sleeper) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// maxFutexWaits bounds the threads that a process spends on waiting, however many queues it follows.
const maxFutexWaits = 8

var futexWaits atomic.Int32

// watch is sleep for the one sleeper that watches the word.
func (s *sleeper) watch(ctx context.Context, timeout time.Duration) {
	if futexWaits.Add(1) > maxFutexWaits {
		futexWaits.Add(-1)
		sharedPoller.add(s)
		defer sharedPoller.remove(s)
		s.pause(ctx, timeout)
		return
	}
	defer futexWaits.Add(-1)

	// A deadline becomes the timeout of the futex, so nobody has to interrupt it.
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline))
	}
	if timeout <= 0 {
		s.pause(ctx, time.Millisecond) // ctx is about to end
		return
	}
	if done := ctx.Done(); done != s.ctxDone {
		if s.stopCtx != nil {
			s.stopCtx()
		}
		s.ctxDone, s.stopCtx = done, context.AfterFunc(ctx, func() {
			if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				s.interrupt()
			}
		})
	}
	s.futexRuns.Add(1)
	defer s.futexRuns.Add(1)
	if ctx.Err() == nil && !s.closed() {
		sys.FutexWaitTagged(s.word.word, s.armed, s.futexTag, timeout)
	}
}

// interrupt ends the present wait on the futex, from any goroutine. It leaves the word as it is, so the
// other sleepers of this process sleep on. So do the watchers in other processes, except the one in 32 that has the same tag.
func (s *sleeper) interrupt() {
	for run := s.futexRuns.Load(); run%2 == 1 && s.futexRuns.Load() == run; {
		sys.FutexWakeTagged(s.futex.Load(), s.futexTag)
		// The sleeper may not have reached the kernel yet, so wait a moment and look again.
		sys.FutexWaitTagged(new(uint32), 0, s.futexTag, 200*time.Microsecond)
	}
}
