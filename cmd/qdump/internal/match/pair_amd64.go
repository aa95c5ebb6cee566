//go:build !portable

package match

import "golang.org/x/sys/cpu"

func findPair(s []byte, places int, p *pair) int {
	if places >= 32 && cpu.X86.HasAVX2 {
		return findPairAVX2(&s[0], places, p)
	}
	return findPairPortable(s, places, p)
}

// findPairAVX2 is findPairPortable for 32 places or more. It reads no byte that the other could not.
//
//go:noescape
func findPairAVX2(s *byte, places int, p *pair) int
