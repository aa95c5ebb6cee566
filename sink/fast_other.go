//go:build !amd64 || race || portable

package sink

import "sync/atomic"

func storeRelease(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

func claim(*byte) {}
