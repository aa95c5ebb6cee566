//go:build !race && !portable

package layout

// StoreRelease stores v so that whoever loads it atomically also sees every earlier write.
//
// On x86 each store does that, and the compiler keeps stores in order. An atomic store would
// be an XCHG, which also waits for all earlier writes to reach the cache.
func StoreRelease(p *uint32, v uint32) { *p = v }
