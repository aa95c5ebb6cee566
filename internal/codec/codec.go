// Package codec writes messages as byte streams: bare lines, length-prefixed
// records and JSON lines. qdump prints these forms and reads them back, and the
// file and HTTP targets send them.
package codec

import (
	"encoding/binary"
	"slices"
)

// Len32Size is the size in bytes of the prefix that AppendLen32 writes.
const Len32Size = 4

// AppendLine appends msg and a newline. A newline inside msg is left as it is.
func AppendLine(dst, msg []byte) []byte {
	return append(append(dst, msg...), '\n')
}

// AppendLen32 appends the length of msg as four little-endian bytes, then msg.
func AppendLen32(dst, msg []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(msg))), msg...)
}

// Len32 returns the length that AppendLen32 put at the start of record.
func Len32(record []byte) int {
	return int(binary.LittleEndian.Uint32(record))
}

// AppendUnpacked appends the message of each record that AppendLen32 wrote, with end behind it, which
// is one byte or none. It returns how many there were, or -1 if the last of them is cut.
func AppendUnpacked(dst, records []byte, end string) (_ []byte, count int) {
	const short = 16
	endByte := (end + "\n")[0]
	at := len(dst)
	dst = slices.Grow(dst, len(records))[:at+len(records)]
	for ; len(records) > 0; count++ {
		if len(records) < Len32Size || Len32(records) > len(records)-Len32Size {
			return dst[:at], -1
		}
		n, msg := Len32(records), records[Len32Size:]
		if n <= short && len(msg) >= short { // a move of a fixed size needs no call
			*(*[short]byte)(dst[at:]) = [short]byte(msg)
		} else {
			copy(dst[at:], msg[:n])
		}
		dst[at+n] = endByte
		at, records = at+n+len(end), msg[n:]
	}
	return dst[:at], count
}
