package sys

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MapToRead maps the first n bytes of the file into Mem, read-only. They may reach past its end.
//
// Left to itself, the kernel gives a new mapping the addresses of the one that was just unmapped. A slice that a caller kept too long
// would then show another message. So each mapping asks for the next addresses of a large range, and such a slice faults instead.
// The addresses come round again after 20 TiB of mappings, which is over 80,000 segments of 256 MiB.
func (f *File) MapToRead(n int) error {
	return f.call(OpMap, 0, n, func() error {
		p, err := unix.MmapPtr(f.fd, 0, freshAddress(n), uintptr(n), unix.PROT_READ, unix.MAP_SHARED)
		if err == nil {
			f.Mem, f.readOnly = unsafe.Slice((*byte)(p), n), true
		}
		return err
	})
}

// unmapRead ends the mapping that MapToRead made. It can fail only for a wrong address.
func (f *File) unmapRead() { _ = unix.MunmapPtr(unsafe.Pointer(&f.Mem[0]), uintptr(len(f.Mem))) }

var addressesUsed atomic.Uint64

// freshAddress returns a hint for a mapping of n bytes. It is aligned to a huge page.
func freshAddress(n int) unsafe.Pointer {
	start := rangeStart()
	size := uint64(n+HugePage-1) &^ (HugePage - 1)
	return address(start + (addressesUsed.Add(size)-size)%(start/16*5))
}

// rangeStart returns the middle of the address space. The range from there is above Go's usual heap,
// and below the program, its libraries and the mappings that the kernel places. Some arm64 kernels have only 39 bits.
var rangeStart = sync.OnceValue(func() uint64 {
	const middleOf47Bits, middleOf39Bits = 1 << 46, 1 << 38
	p, err := unix.MmapPtr(-1, 0, address(middleOf47Bits), 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		_ = unix.MunmapPtr(p, 1)
		if uint64(uintptr(p)) < middleOf47Bits {
			return middleOf39Bits
		}
	}
	return middleOf47Bits
})

// address makes a pointer to memory that is not Go's.
func address(a uint64) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&a)) }
