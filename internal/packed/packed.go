// Package packed reads and writes messages that lie back to back, each behind its 4-byte little-endian length.
// A batch on disk, a sink's buffers and qdump's len32 format all have this form.
package packed

import (
	"encoding/binary"
	"iter"
)

// PrefixSize is the size of the length before each message.
const PrefixSize = 4

var le = binary.LittleEndian

// Length returns the length in the prefix at the start of b.
func Length(b []byte) int { return int(le.Uint32(b)) }

// PutLength writes the prefix of a message of n bytes at the start of b.
func PutLength(b []byte, n int) { le.PutUint32(b, uint32(n)) }

// Append adds msg and its length to b.
func Append(b, msg []byte) []byte { return append(le.AppendUint32(b, uint32(len(msg))), msg...) }

// Put writes msg and its length at the start of b, and returns the rest of b.
func Put(b, msg []byte) []byte {
	PutLength(b, len(msg))
	return b[PrefixSize+copy(b[PrefixSize:], msg):]
}

// Cut splits the first message from b. It reports false when b does not hold a whole one.
func Cut(b []byte) (msg, rest []byte, ok bool) {
	if len(b) < PrefixSize {
		return nil, nil, false
	}
	end := PrefixSize + Length(b)
	if end > len(b) {
		return nil, nil, false
	}
	return b[PrefixSize:end:end], b[end:], true
}

// All yields the whole messages of b.
func All(b []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for msg, rest, ok := Cut(b); ok && yield(msg); {
			msg, rest, ok = Cut(rest)
		}
	}
}

// Count returns how many messages b holds. It reports false if the last one is not whole.
func Count(b []byte) (count int, ok bool) {
	count, size := step(b, len(b))
	return count, size == len(b)
}

// Skip returns b without its first count messages. It reports false if b does not hold that many.
func Skip(b []byte, count int) (rest []byte, ok bool) {
	found, size := step(b, count)
	if found < count || size > len(b) {
		return nil, false
	}
	return b[size:], true
}

// step passes over at most limit messages, and returns their number and size. The last one may reach past the end of b.
func step(b []byte, limit int) (count, size int) {
	for count < limit && size+PrefixSize <= len(b) {
		// While the lengths are equal, the processor need not wait for one load before it starts the next.
		for n := Length(b[size:]); ; {
			size += PrefixSize + n
			count++
			if count == limit || size+PrefixSize > len(b) || Length(b[size:]) != n {
				break
			}
		}
	}
	return count, size
}
