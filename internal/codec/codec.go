// Package codec writes messages as byte streams: bare lines, length-prefixed
// records and JSON lines. qdump prints these forms and reads them back, and the
// file and HTTP targets send them.
package codec

import "encoding/binary"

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
