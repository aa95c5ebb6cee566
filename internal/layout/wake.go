package layout

// The wake file holds two words, on cache lines of their own.
const (
	WakeFileSize = 128
	WakeVisible  = 0  // for tailers that wait for an append
	WakeDurable  = 64 // for tailers that wait for a sync
)
