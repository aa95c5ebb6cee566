package appender

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/layout"
)

// lock is a mutex whose Unlock is a plain store. A locked instruction waits for all earlier stores,
// which in an append go to cold memory, and sync.Mutex has two. The price is that Unlock wakes
// nobody: one waiter at a time polls, and the rest sleep in line behind it.
type lock struct {
	held    uint32
	starved atomic.Bool   // the waiter has lost often, so newcomers get in line
	line    chan struct{} // holds one. A mutex here would stop the clock of testing/synctest, and so the poller
}

func (l *lock) Lock() {
	if l.starved.Load() || !atomic.CompareAndSwapUint32(&l.held, 0, 1) {
		l.wait()
	}
}

func (l *lock) Unlock() { layout.StoreRelease(&l.held, 0) }

func (l *lock) wait() {
	const patience, yields = 32, 256
	l.line <- struct{}{}
	defer func() { <-l.line }()
	for try := 0; atomic.LoadUint32(&l.held) != 0 || !atomic.CompareAndSwapUint32(&l.held, 0, 1); try++ {
		if try == patience {
			l.starved.Store(true)
			defer l.starved.Store(false)
		}
		if try < yields {
			runtime.Gosched()
		} else {
			time.Sleep(min(time.Duration(try-yields+1)*10*time.Microsecond, time.Millisecond))
		}
	}
}
