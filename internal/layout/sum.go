package layout

import (
	"hash/crc32"
)

// putSum ends the record b with the checksum of its other bytes.
func putSum(b []byte, seed uint32) {
	le.PutUint32(b[len(b)-4:], crc32.Update(seed, castagnoli, b[:len(b)-4]))
}

func hasSum(b []byte, seed uint32) bool {
	return le.Uint32(b[len(b)-4:]) == crc32.Update(seed, castagnoli, b[:len(b)-4])
}

// sumWordsPortable is the checksum of a few bytes. Unlike hash/crc32 it lets them stay on the stack.
func sumWordsPortable(seed uint32, b []byte) uint32 {
	crc := ^seed
	for _, c := range b {
		crc = castagnoli[byte(crc)^c] ^ crc>>8
	}
	return ^crc
}
