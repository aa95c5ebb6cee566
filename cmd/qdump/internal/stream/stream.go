// Package stream has the system calls that qdump needs for its own pipes and terminals.
package stream

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Forever is the timeout that never comes.
const Forever = -time.Millisecond

// AwaitInput waits until a read of f would not block, and reports whether that is so.
// It gives up at the timeout, or when a read of interrupt, which may be nil, would not block.
func AwaitInput(f, interrupt *os.File, timeout time.Duration) (bool, error) {
	fds := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}
	if interrupt != nil {
		fds = append(fds, unix.PollFd{Fd: int32(interrupt.Fd()), Events: unix.POLLIN})
	}
	events, err := poll(fds, timeout)
	return events != 0, err
}

// AwaitHangUp waits until the timeout for the reader of a pipe to go away, and reports whether it has.
func AwaitHangUp(pipe *os.File, timeout time.Duration) bool {
	events, _ := poll([]unix.PollFd{{Fd: int32(pipe.Fd())}}, timeout)
	return events&(unix.POLLERR|unix.POLLHUP) != 0
}

// HasRoom reports whether a short write to f would not block.
func HasRoom(f *os.File) bool {
	events, _ := poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLOUT}}, 0)
	return events != 0
}

// poll returns the events of the first descriptor.
func poll(fds []unix.PollFd, timeout time.Duration) (int16, error) {
	for {
		if _, err := unix.Poll(fds, int(timeout.Milliseconds())); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents, os.NewSyscallError("poll", err)
		}
	}
}
