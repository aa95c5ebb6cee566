//go:build !amd64 || portable

package appender

func ticks() uint64 { return portableTicks() }
