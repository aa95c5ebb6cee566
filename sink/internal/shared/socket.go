package shared

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxSocketPath is the longest path that fits in a socket's address on every system.
const maxSocketPath = 100

// withSocketPath calls f with a path to the socket in dir that is short enough for an address.
func withSocketPath(dir string, f func(path string) error) error {
	if path := filepath.Join(dir, socketName); len(path) <= maxSocketPath {
		return f(path)
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	short := fmt.Sprintf("/proc/self/fd/%d", d.Fd())
	if _, err := os.Stat(short); err != nil { // there is no /proc, as on macOS
		temp, err := os.MkdirTemp("", "chronq")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temp)
		short = filepath.Join(temp, "q")
		if err := os.Symlink(dir, short); err != nil {
			return err
		}
	}
	return f(filepath.Join(short, socketName))
}

func dial(dir string) (conn net.Conn, err error) {
	err = withSocketPath(dir, func(path string) error {
		conn, err = net.Dial("unix", path)
		return err
	})
	return conn, err
}

// listen replaces the socket in dir. Connecting needs the right to write a socket, so it gets the owner, group and
// mode of the newest segment. net.Listen cannot be used, since it would take connections before the mode is set.
func listen(dir string) (net.Listener, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	path := filepath.Join(dir, socketName)
	socket := os.NewFile(uintptr(fd), path)
	defer socket.Close() // the listener has a copy

	// The socket gets its name last, so that nobody is refused for a mode that it has only for a moment.
	temp := filepath.Join(dir, newSocketName)
	_ = os.Remove(temp) // a holder may have died here
	err = withSocketPath(dir, func(short string) error {
		return unix.Bind(fd, &unix.SockaddrUnix{Name: filepath.Join(filepath.Dir(short), newSocketName)})
	})
	if err == nil {
		err = copyAccess(dir, temp)
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "listen", Path: path, Err: err}
	}
	return net.FileListener(socket)
}

// copyAccess gives path the owner, group and mode of the newest segment in dir. It avoids following a link, which another user may have put there.
func copyAccess(dir, path string) error {
	segment, err := newestSegment(dir)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Stat(segment, &st); err != nil {
		return err
	}
	mode := uint32(st.Mode) & 0o666 //nolint:unconvert // the field is smaller on macOS
	if os.Lchown(path, int(st.Uid), int(st.Gid)) != nil && os.Lchown(path, -1, int(st.Gid)) != nil {
		mode = mode&^0o060 | mode&0o006<<3 // it has another group than the queue, whose members count as anybody
	}
	err = unix.Fchmodat(unix.AT_FDCWD, path, mode, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EPERM) { // Linux before 6.6, or a filter that does not know the call
		if err = unix.Lstat(path, &st); err == nil && st.Mode&unix.S_IFMT == unix.S_IFSOCK {
			err = unix.Chmod(path, mode)
		}
	}
	return err
}
