//go:build !amd64 || portable

package layout

import "hash/crc32"

func sum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }

func sumWords(seed uint32, b []byte) uint32 { return sumWordsPortable(seed, b) }

func takeTuned(*Run, *Place, []Message) int { return 0 }

// PublishMessage copies msg into a frame, and shows it to tailers.
func (w *FrameWriter) PublishMessage(msg []byte) { w.publishMessagePortable(msg) }
