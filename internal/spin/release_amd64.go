//go:build !portable

package spin

// StoreRelease stores v so that whoever loads it atomically also sees every earlier write.
//
// On x86 every store does that, and the compiler keeps stores in order. An atomic store would
// be an XCHG, which also waits for all earlier writes to reach the cache.
//
//go:norace
func StoreRelease(p *uint32, v uint32) {
	tellRaceDetector(p)
	*p = v
}
