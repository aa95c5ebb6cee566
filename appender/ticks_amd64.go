//go:build !portable

package appender

// ticks reads the processor's time stamp counter, which takes 10 ns where time.Since takes 25.
func ticks() uint64
