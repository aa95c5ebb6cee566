//go:build !portable

package sys

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Core returns the number of the core that the caller is on, or -1.
func Core() int {
	core := int32(-1)
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	return int(core)
}

// Leave moves the caller's thread off the core, if it is there and may use another. Afterwards it may use the same ones as before.
func Leave(core int) {
	if core < 0 || Core() != core {
		return
	}
	// A seccomp filter may answer with a kill, as systemd's for @resources does.
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil || mode != 0 {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return
	}
	others := allowed
	others.Clear(core)
	if unix.SchedSetaffinity(0, &others) == nil { // it returns on one of them
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
