//go:build !amd64 || portable

package layout

import "hash/crc32"

func sum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }

func sumWords(seed uint32, b []byte) uint32 { return sumWordsPortable(seed, b) }

func readMessage(mem []byte, salt uint64, offset int, index uint64) (int, uint32) {
	return readMessagePortable(mem, salt, offset, index)
}

func publishMessage(mem []byte, salt uint64, p Place, msg []byte) {
	publishMessagePortable(mem, salt, p, msg)
}
