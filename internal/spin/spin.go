// Package spin has a lock for very short and very frequent sections, and the store that releases it.
package spin

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Mutex is a lock whose Unlock is a plain store. An atomic instruction waits for all earlier stores, which here
// go to cold memory, and sync.Mutex has two of them. The price is that Unlock wakes nobody: one waiter at a time
// polls, and the others sleep in line behind it. Make one with [NewMutex].
//
// With sync.Mutex in its place, Sink.Emit takes about 1.17 times as long for 8 producers, and no less for 1 or 256.
type Mutex struct {
	state   uint32        // odd while locked; every Lock and Unlock adds one
	starved atomic.Bool   // the waiter has lost often, so newcomers must get in line
	line    chan struct{} // held by the waiter that polls. Waiting for a sync.Mutex would stop testing/synctest's clock.
}

// NewMutex returns an unlocked Mutex.
func NewMutex() Mutex { return Mutex{line: make(chan struct{}, 1)} }

// TryLock takes the lock if it is free and no waiter is starved. The compiler inlines it, unlike the work of Lock.
func (m *Mutex) TryLock() bool { return !m.starved.Load() && m.take() }

func (m *Mutex) take() bool {
	state := atomic.LoadUint32(&m.state)
	return state&1 == 0 && atomic.CompareAndSwapUint32(&m.state, state, state+1)
}

// Lock waits for the lock.
func (m *Mutex) Lock() { m.lock(true) }

func (m *Mutex) lock(maySleep bool) {
	if m.TryLock() {
		return
	}
	m.line <- struct{}{}
	// Moving the guarded data to another core costs as much as fifty sections. So if another
	// goroutine is taking the lock again and again, it keeps the lock for a few microseconds.
	before := atomic.LoadUint32(&m.state)
	pause(500)
	if atomic.LoadUint32(&m.state)-before >= 4 {
		pause(15_000)
	}
	m.poll(maySleep)
	<-m.line
}

func (m *Mutex) poll(maySleep bool) {
	const spins, yields = 1000, 256
	for try := 0; !m.take(); try++ {
		if try < spins {
			continue
		}
		if try == spins && maySleep {
			m.starved.Store(true)
			defer m.starved.Store(false)
		}
		if try < spins+yields || !maySleep {
			runtime.Gosched()
		} else {
			time.Sleep(min(time.Duration(try-spins-yields+1)*10*time.Microsecond, time.Millisecond))
		}
	}
}

// Unlock releases the lock.
func (m *Mutex) Unlock() { StoreRelease(&m.state, atomic.LoadUint32(&m.state)+1) }

// BriefMutex is a Mutex whose holder never waits for anything, so a waiter polls without ever sleeping.
// Nor does it claim to be starved: stopping the others for it costs a Sink a fifth of its rate.
type BriefMutex struct{ Mutex }

// Lock waits for the lock.
func (m *BriefMutex) Lock() { m.lock(false) }

// LockFirst is Lock that goes past the line, for a goroutine that the others depend on.
func (m *BriefMutex) LockFirst() { m.poll(false) }

// unshared is only ever read, so that a loop over it disturbs no other core.
var unshared atomic.Bool

// pause spins for about that many cycles. Yielding instead could cost a whole time slice.
func pause(cycles int) {
	for range cycles {
		unshared.Load()
	}
}
