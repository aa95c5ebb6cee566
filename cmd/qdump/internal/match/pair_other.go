//go:build !amd64 || portable

package match

func findPair(s []byte, places int, p *pair) int { return findPairPortable(s, places, p) }
