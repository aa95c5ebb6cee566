package sink

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// gate is the lock of a Sink, and its count of accepted messages.
//
// The two share a word, so that unlocking publishes the count at no further cost. And unlike
// with a sync.Mutex, unlocking wakes nobody: of the producers that wait, one spins and
// the rest sleep in line. So the holder keeps its cache lines for a run of messages.
type gate struct {
	word     uint64 // accepted<<1 | locked
	accepted uint64 // guarded by the gate
	_        [112]byte
	line     sync.Mutex
	idle     atomic.Bool // only ever read
}

func (g *gate) tryLock() bool {
	w := atomic.LoadUint64(&g.word)
	return w&1 == 0 && atomic.CompareAndSwapUint64(&g.word, w, w|1)
}

// lock is for producers.
func (g *gate) lock() {
	if !g.tryLock() {
		g.waitInLine()
	}
}

func (g *gate) waitInLine() {
	g.line.Lock()
	before := g.count()
	g.pause(500)
	if g.count()-before >= 2 {
		g.pause(15_000) // another is streaming, and each change of core costs as much as fifty messages
	}
	g.lockFirst()
	g.line.Unlock()
}

// pause spins for about that many cycles, away from the word. Yielding could cost a whole time slice.
func (g *gate) pause(cycles int) {
	for range cycles {
		g.idle.Load()
	}
}

// lockFirst goes past the line. It is for the worker, which all producers depend on, and for rare calls.
func (g *gate) lockFirst() {
	for tries := 0; !g.tryLock(); tries++ {
		if tries > 1000 {
			runtime.Gosched()
		}
	}
}

func (g *gate) unlock() { storeRelease(&g.word, g.accepted<<1) }

// count returns the number of accepted messages, without locking.
func (g *gate) count() uint64 { return atomic.LoadUint64(&g.word) >> 1 }
