package main

import (
	"os"

	"golang.org/x/sys/unix"
)

func widen(pipe *os.File) error {
	_, err := unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, 1<<20)
	return err
}
