package dump

import "golang.org/x/sys/unix"

// pipeBytes is the most that Linux grants an ordinary user by default.
const pipeBytes = 1 << 20

// widen lets formatting go on while the reader works through earlier chunks. A refusal costs only speed.
func (o *outlet) widen() {
	if o.isPipe {
		_, _ = unix.FcntlInt(uintptr(o.fd), unix.F_SETPIPE_SZ, pipeBytes)
	}
}

// unread returns how many bytes lie in the pipe. Linux answers at either end, even once the other is closed.
func (o *outlet) unread() int64 {
	if !o.isPipe {
		return 0
	}
	n, _ := unix.IoctlGetUint32(o.fd, unix.TIOCINQ)
	return int64(n)
}
