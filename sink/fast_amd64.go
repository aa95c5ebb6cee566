//go:build !race && !portable

package sink

// storeRelease stores v so that whoever loads it atomically also sees every earlier write.
// On x86 a plain store does that, without the wait of an atomic one.
func storeRelease(p *uint64, v uint64) { *p = v }

// claim asks, without waiting, for the claimBytes that lie claimAhead past p to become this core's to write.
// It is only a hint, so they need not be part of any allocation.
//
//go:noescape
func claim(p *byte)
