package mqtttarget

import (
	"net"
	"syscall"
)

// ackPromptly turns off TCP's delayed acknowledgement. A broker that uses Nagle's algorithm,
// as Mosquitto does by default, would otherwise hold the last PUBACKs of each batch for 40 ms.
func ackPromptly(conn net.Conn) net.Conn {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return conn
	}
	return quickAckConn{conn, raw}
}

type quickAckConn struct {
	net.Conn
	raw syscall.RawConn
}

// Read sets the option each time, because the kernel clears it as it sees fit.
func (c quickAckConn) Read(p []byte) (int, error) {
	_ = c.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	return c.Conn.Read(p)
}
