package sink

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// gate is the lock of a Sink, and its count of accepted messages.
//
// The two share a word, so that unlocking publishes the count at no further cost. And unlike
// with a sync.Mutex, unlocking wakes nobody: of the producers that wait, one retries at
// intervals and the rest sleep in line. So the holder keeps its cache lines for a run of messages.
type gate struct {
	word     atomic.Uint64 // accepted<<1 | locked
	accepted uint64        // guarded by the gate
	_        [112]byte
	line     sync.Mutex
}

func (g *gate) tryLock() bool {
	w := g.word.Load()
	return w&1 == 0 && g.word.CompareAndSwap(w, w|1)
}

// lock is for producers.
func (g *gate) lock() {
	if !g.tryLock() {
		g.waitInLine()
	}
}

func (g *gate) waitInLine() {
	g.line.Lock()
	for runtime.Gosched(); !g.tryLock(); {
		runtime.Gosched()
	}
	g.line.Unlock()
}

// lockFirst goes past the line. It is for the worker, which all producers depend on.
func (g *gate) lockFirst() {
	for tries := 0; !g.tryLock(); tries++ {
		if tries > 1000 {
			runtime.Gosched()
		}
	}
}

func (g *gate) unlock() { g.word.Store(g.accepted << 1) }

// count returns the number of accepted messages, without locking.
func (g *gate) count() uint64 { return g.word.Load() >> 1 }
