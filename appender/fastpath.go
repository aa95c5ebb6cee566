package appender

import "sync/atomic"

// fastPath says how far frames may reach before an append has to take the slow path.
// Any code that must run at the next append lowers the limit, so the fast path needs only one comparison for all such code.
type fastPath struct {
	limit    atomic.Int64 // an offset in the segment
	disabled atomic.Bool
}

// allows reports whether a frame that ends at the given offset may take the fast path.
func (f *fastPath) allows(end int) bool { return end <= int(f.limit.Load()) }

// openUntil lets frames that end at the offset or before it take the fast path. The caller holds the appender's lock.
func (f *fastPath) openUntil(offset int) {
	f.limit.Store(int64(offset))
	if f.disabled.Load() { // disable does not take the lock, and may have come just before the store
		f.interrupt()
	}
}

// interrupt sends the next append through the slow path. The caller holds the appender's lock.
func (f *fastPath) interrupt() { f.limit.Store(0) }

// disable sends all later appends through the slow path, which refuses them. Any goroutine may call it.
func (f *fastPath) disable() {
	f.disabled.Store(true)
	f.interrupt()
}
