package sys

import (
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
	"unsafe"
)

// ErrFault says that mapped bytes could not be reached.
var ErrFault = errors.New("the file was cut short, or the disk failed")

// Guard runs f, and returns ErrFault where touching a mapping would have killed the process.
func Guard(f func()) (err error) {
	defer func(old bool) {
		debug.SetPanicOnFault(old)
		if r := recover(); r != nil {
			// Under qemu a fault has no address, so the type does not tell.
			if e, ok := r.(runtime.Error); !ok || !strings.Contains(e.Error(), "invalid memory address") {
				panic(r)
			}
			err = ErrFault
		}
	}(debug.SetPanicOnFault(true))
	f()
	return nil
}

// fault is the panic that debug.SetPanicOnFault asks for.
type fault interface{ Addr() uintptr }

// FaultIn reports whether the recovered value r is a fault within mem.
func FaultIn(r any, mem []byte) bool {
	f, ok := r.(fault)
	return ok && f.Addr()-uintptr(unsafe.Pointer(unsafe.SliceData(mem))) < uintptr(len(mem))
}

// Word returns the word at offset in a mapping.
func Word(mem []byte, offset int) *uint32 { return (*uint32)(unsafe.Pointer(&mem[offset])) }
