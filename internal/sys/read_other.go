//go:build !linux || portable

package sys

import (
	"errors"
	"time"
)

// FutexWaitTagged sleeps until the timeout.
func FutexWaitTagged(_ *uint32, _, _ uint32, timeout time.Duration) { time.Sleep(timeout) }

// FutexWakeTagged has nobody to wake.
func FutexWakeTagged(*uint32, uint32) {}

func identify(fd int, path string) (fileID, error) { return identifyByStat(fd, path) }

// FutexSetLowBit is not needed where tailers poll.
func FutexSetLowBit(*uint32) error { return errors.ErrUnsupported }

// ReadInHugePages is advice that only Linux takes.
func ReadInHugePages([]byte, int, int) {}

// ReadPages leaves reading ahead to the kernel.
func ReadPages([]byte, int, int) {}

// UnmapPages leaves the pages mapped, since no appender drops them on this system.
func UnmapPages([]byte, int, int) {}

// BytesReadFromDisk has no portable way to know.
func BytesReadFromDisk() int { return 0 }

// FutexAddOneAndWake has nobody to wake.
func FutexAddOneAndWake(*uint32) {}
