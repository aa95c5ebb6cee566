//go:build !amd64 || portable

package layout

import "hash/crc32"

func sum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }

func sumWords(seed uint32, b []byte) uint32 { return sumWordsPortable(seed, b) }

// Take takes the next message of the batch or, moving at, of a sound message frame there. It leaves anything else to ReadFrame.
func (r *Run) Take(at *Place, msg *Message) bool { return r.takePortable(at, msg) }

// PublishMessage copies msg into a frame at p, and shows it to tailers.
func PublishMessage(mem []byte, salt uint64, p *Place, msg []byte) {
	publishMessagePortable(mem, salt, *p, msg)
}
