//go:build race && !portable

package spin

import (
	"runtime"
	"unsafe"
)

// tellRaceDetector declares the plain store to p a release, so that a race build runs the store that ships.
func tellRaceDetector(p *uint32) { runtime.RaceReleaseMerge(unsafe.Pointer(p)) }
