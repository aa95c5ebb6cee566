package follow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// birthTime returns when a file was created, in Unix nanoseconds, or 0 if the file system does not say.
func birthTime(file *os.File) int64 {
	var s unix.Statx_t
	if unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &s) != nil || s.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return s.Btime.Sec*1e9 + int64(s.Btime.Nsec)
}

// writersOf takes a read lease and gives it back at once. Linux grants one only if nobody has the
// file open for writing, and answers only to the file's owner and to holders of CAP_LEASE.
func writersOf(file *os.File) writers {
	switch _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); {
	case err == nil:
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		return noWriter
	case errors.Is(err, unix.EAGAIN):
		return someWriter
	}
	return unknownWriters
}

// notifier is an inotify instance.
type notifier struct {
	fd   int
	file *os.File // reads fd through Go's poller, so that Close ends a read
}

func newNotifier() (*notifier, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return &notifier{fd, os.NewFile(uintptr(fd), "inotify")}, nil
}

// watchFile goes through /proc, since the file's name may lead elsewhere by now.
func (n *notifier) watchFile(file *os.File) (int, error) {
	return unix.InotifyAddWatch(n.fd, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), unix.IN_MODIFY|unix.IN_CLOSE_WRITE)
}

// watchDir asks only for changes of names. Writes to files that are not followed must cost nothing.
func (n *notifier) watchDir(dir string) (int, error) {
	return unix.InotifyAddWatch(n.fd, dir, unix.IN_CREATE|unix.IN_MOVE|unix.IN_DELETE|unix.IN_ONLYDIR)
}

func (n *notifier) unwatch(watch int) { _, _ = unix.InotifyRmWatch(n.fd, uint32(watch)) }

func (n *notifier) close() { n.file.Close() }

// read waits for events. Each is a struct inotify_event of four 32-bit fields, and then a padded name.
func (n *notifier) read(buf []byte) (events []event, err error) {
	size, err := n.file.Read(buf)
	for buf = buf[:size]; len(buf) >= unix.SizeofInotifyEvent; {
		field := func(i int) uint32 { return binary.NativeEndian.Uint32(buf[4*i:]) }
		end := unix.SizeofInotifyEvent + int(field(3))
		name := bytes.TrimRight(buf[unix.SizeofInotifyEvent:end], "\x00")
		events = append(events, event{watch: int(int32(field(0))), name: string(name), overflow: field(1)&unix.IN_Q_OVERFLOW != 0})
		buf = buf[end:]
	}
	return events, err
}
