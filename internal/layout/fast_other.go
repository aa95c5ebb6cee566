//go:build !amd64 || portable

package layout

import "hash/crc32"

func sum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }

func sumWords(seed uint32, b []byte) uint32 { return sumWordsPortable(seed, b) }

// Take fills msgs, which is not empty, from the batch or, moving at, from the sound message frames there, and
// returns how many it took. It may stop early, and takes none only where ReadFrame has to look.
func (r *Run) Take(at *Place, msgs []Message) int { return r.takePortable(at, msgs) }

// PublishMessage copies msg into a frame, and shows it to tailers.
func (p *Pen) PublishMessage(msg []byte) { p.publishMessagePortable(msg) }
