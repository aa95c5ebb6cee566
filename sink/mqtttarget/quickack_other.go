//go:build !linux

package mqtttarget

import "net"

func ackPromptly(conn net.Conn) net.Conn { return conn }
