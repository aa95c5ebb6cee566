//go:build !linux || portable

package sys

// Only Linux takes the advice that these calls give. pages_linux.go says what each is for.

// PageSize does nothing.
func PageSize([]byte, int, bool) {}

// Pretouch does nothing, since reserving space has written the pages into the cache.
func Pretouch([]byte, int, int) {}

// StartWriting leaves it all to the sync.
func (f *File) StartWriting(int, int) {}

// WriteBack leaves it all to the sync.
func (f *File) WriteBack(int, int) error { return nil }

// DropCache leaves it to the system to reclaim pages.
func (f *File) DropCache(int, int) {}

// Zero does nothing, since no page is huge.
func (f *File) Zero(int, int) {}

// Release keeps the blocks.
func (f *File) Release(int, int) {}

// A Reservoir is always empty.
type Reservoir struct{}

// NewReservoir returns nil.
func NewReservoir(int) *Reservoir { return nil }

// Release returns 0.
func (r *Reservoir) Release() int { return 0 }

// Close does nothing.
func (r *Reservoir) Close() {}
