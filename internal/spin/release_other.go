//go:build !amd64 || portable

package spin

import "sync/atomic"

// StoreRelease stores v so that whoever loads it atomically also sees every earlier write.
func StoreRelease(p *uint32, v uint32) { atomic.StoreUint32(p, v) }
