//go:build !portable

package layout

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

const foldUnit = 128

var canFold = cpu.X86.HasSSE42 && cpu.X86.HasAVX2 && cpu.X86.HasVPCLMULQDQ

// shortLimit is the length below which one chain of CRC32 instructions is fastest, or zero without that instruction.
var shortLimit = func() int {
	switch {
	case canFold:
		return 320
	case cpu.X86.HasSSE42:
		return 512
	}
	return 0
}()

// sum returns the CRC32C of b, whose length is a multiple of 4.
func sum(seed uint32, b []byte) uint32 {
	if len(b) >= shortLimit {
		if !canFold {
			return crc32.Update(seed, castagnoli, b)
		}
		n := len(b) &^ (foldUnit - 1)
		seed, b = fold(seed, b[:n], nil), b[n:]
	}
	return sumShort(seed, b)
}

// sumWords is sum for a few bytes that should stay on the stack.
func sumWords(seed uint32, b []byte) uint32 {
	if len(b) < shortLimit {
		return sumShort(seed, b)
	}
	return sumWordsPortable(seed, b)
}

// Take takes the next message of the batch or, moving at, of a sound message frame there. It leaves anything else to ReadFrame.
func (r *Run) Take(at *Place, msg *Message) bool { return take(r, at, msg) }

// takeLong is where take goes when it has no short message.
func takeLong(r *Run, at *Place, msg *Message) bool { return r.takePortable(at, msg) }

// PublishMessage copies msg into a frame at p, and shows it to tailers.
func PublishMessage(mem []byte, salt uint64, p *Place, msg []byte) { publishMessage(mem, salt, p, msg) }

// publishLong is where publishMessage goes with a message that is not short, or does not fit.
func publishLong(mem []byte, salt uint64, p *Place, msg []byte) {
	if !canFold || len(msg) < foldUnit {
		publishMessagePortable(mem, salt, *p, msg)
		return
	}
	w, n := messageWord|uint32(len(msg)), len(msg)&^(foldUnit-1)
	b := begin(mem, *p, len(msg))
	body := b[FrameHeaderSize:]
	copy(body[n:], msg[n:])
	checksum := sumShort(seed(salt, p.Offset, w), b[summedFrom:FrameHeaderSize])
	finish(mem, p.Offset, w, sumShort(fold(checksum, msg[:n], &body[0]), body[n:]))
}

//go:noescape
func take(r *Run, at *Place, msg *Message) bool

//go:noescape
func publishMessage(mem []byte, salt uint64, p *Place, msg []byte)

//go:noescape
func sumShort(seed uint32, b []byte) uint32

// fold returns the CRC32C of b, a multiple of foldUnit bytes, and copies it on the way unless copyTo is nil.
//
//go:noescape
func fold(seed uint32, b []byte, copyTo *byte) uint32
