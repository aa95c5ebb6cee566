// Package sys holds the benchmark's own calls to the operating system.
package sys

import (
	_ "unsafe" // for go:linkname
)

// Now returns CLOCK_MONOTONIC in nanoseconds. Unlike package time's readings it
// can be compared between processes, and with Java's System.nanoTime.
//
//go:linkname Now runtime.nanotime
func Now() int64

// SpinUntil returns once Now has reached t.
func SpinUntil(t int64) {
	for Now() < t {
	}
}
