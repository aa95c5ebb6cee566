//go:build race

package layout

// The race detector makes atomic loads on its own stack, where a fault cannot be recovered from,
// and a tailer's Close may unmap the word at any moment. On x86 a plain load has acquire order.
//
//go:norace
//go:noinline
func loadAcquire(p *uint32) uint32 { return *p }
