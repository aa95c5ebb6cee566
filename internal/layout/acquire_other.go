//go:build !race || !amd64

package layout

import "sync/atomic"

func loadAcquire(p *uint32) uint32 { return atomic.LoadUint32(p) }
