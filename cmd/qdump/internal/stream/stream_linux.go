package stream

import (
	"os"

	"golang.org/x/sys/unix"
)

// WidenPipe asks for the largest pipe that Linux grants an ordinary user by default. A refusal costs only speed.
func WidenPipe(pipe *os.File) { _, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, 1<<20) }

// BytesInPipe returns how much is written and not yet read. Linux answers at either end, even once the other is closed.
func BytesInPipe(pipe *os.File) int64 {
	n, _ := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ)
	return int64(n)
}
