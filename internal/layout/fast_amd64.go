//go:build !portable

package layout

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// shortLimit is the length below which one chain of CRC32 instructions beats hash/crc32's three.
// It is zero on a processor without that instruction.
var shortLimit = func() int {
	if cpu.X86.HasSSE42 {
		return 512
	}
	return 0
}()

// sum returns the CRC32C of b, whose length is a multiple of 4.
func sum(seed uint32, b []byte) uint32 {
	if len(b) < shortLimit {
		return sumShort(seed, b)
	}
	return crc32.Update(seed, castagnoli, b)
}

// sumWords is sum for a few bytes that should stay on the stack.
func sumWords(seed uint32, b []byte) uint32 {
	if len(b) < shortLimit {
		return sumShort(seed, b)
	}
	return sumWordsPortable(seed, b)
}

func readMessage(mem []byte, salt uint64, offset int, index uint64) (int, uint32) {
	if offset+FrameHeaderSize > len(mem) {
		return -1, 0
	}
	w := Word(mem, offset)
	n := int(w ^ uint32(KindMessage)<<kindShift)
	if n >= shortLimit || offset+FrameSize(n) > len(mem) {
		return readMessagePortable(mem, salt, offset, index)
	}
	b := mem[offset:][:FrameSize(n)]
	if sumShort(seed(salt, offset, w), b[summedFrom:]) != le.Uint32(b[4:]) || le.Uint32(b[8:]) != uint32(index) {
		return -1, 0
	}
	return n, le.Uint32(b[12:])
}

func publishMessage(mem []byte, salt uint64, p Place, msg []byte) {
	if len(msg) >= shortLimit {
		publishMessagePortable(mem, salt, p, msg)
		return
	}
	_ = mem[p.Offset+FrameSize(len(msg))+3]
	publishShort(&mem[p.Offset], msg, seed(salt, p.Offset, 0), stamp(p))
}

//go:noescape
func sumShort(seed uint32, b []byte) uint32

// publishShort copies and checksums msg in one pass. It mixes the word into seed itself.
//
//go:noescape
func publishShort(frame *byte, msg []byte, seed uint32, stamp uint64)
