//go:build !linux || portable

package sys

import "time"

// FutexWaitTagged sleeps until the timeout.
func FutexWaitTagged(_ *uint32, _, _ uint32, timeout time.Duration) { time.Sleep(timeout) }

// FutexWakeTagged has nobody to wake.
func FutexWakeTagged(*uint32, uint32) {}

func identify(fd int, path string) (fileID, error) { return identifyByStat(fd, path) }
