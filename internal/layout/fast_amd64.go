//go:build !portable

package layout

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

const (
	// shortLimit is the length below which one chain of CRC32 instructions is fastest.
	shortLimit = 320
	foldUnit   = 128
)

var (
	hasCRC  = cpu.X86.HasSSE42
	canTake = hasCRC && cpu.X86.HasAVX2
	canFold = hasCRC && cpu.X86.HasAVX2 && cpu.X86.HasVPCLMULQDQ

	canFold64 = canFold && cpu.X86.HasAVX512F // only the assembly reads it
)

// sum returns the CRC32C of b, whose length is a multiple of 4.
func sum(seed uint32, b []byte) uint32 {
	if len(b) >= shortLimit && canFold {
		n := len(b) &^ (foldUnit - 1)
		seed, b = fold(seed, b[:n], nil), b[n:]
	}
	if len(b) >= shortLimit || !hasCRC {
		return crc32.Update(seed, castagnoli, b)
	}
	return sumShort(seed, b)
}

// sumWords is sum for a few bytes that should stay on the stack.
func sumWords(seed uint32, b []byte) uint32 {
	if hasCRC {
		return sumShort(seed, b)
	}
	return sumWordsPortable(seed, b)
}

func takeTuned(r *Run, at *Place, msgs []Message) int {
	if !canTake || r.Header.V1 || r.Header.Compressed && r.Next >= at.Index || at.Time < 0 {
		return 0
	}
	return takeShort(r, at, msgs)
}

// PublishMessage copies msg into a frame, and shows it to tailers.
func (w *FrameWriter) PublishMessage(msg []byte) { publishMessage(w, msg) }

// publishLong is where publishMessage goes with a message that is not short, or does not fit.
//
//nolint:unused // the assembly jumps here
func publishLong(w *FrameWriter, msg []byte) {
	if !canFold || len(msg) < foldUnit {
		w.publishMessagePortable(msg)
		return
	}
	word, n := messageWord|uint32(len(msg)), len(msg)&^(foldUnit-1)
	b := w.begin(len(msg))
	body := b[FrameHeaderSize:]
	copy(body[n:], msg[n:])
	checksum := sumShort(seed(w.Salt, w.At.Offset, word), b[summedFrom:FrameHeaderSize])
	w.finish(word, sumShort(fold(checksum, msg[:n], &body[0]), body[n:]))
}

//go:noescape
func takeShort(r *Run, at *Place, msgs []Message) int

//go:noescape
func publishMessage(w *FrameWriter, msg []byte)

//go:noescape
func sumShort(seed uint32, b []byte) uint32

// fold returns the CRC32C of b, a multiple of foldUnit bytes, and copies it on the way unless copyTo is nil.
//
//go:noescape
func fold(seed uint32, b []byte, copyTo *byte) uint32
