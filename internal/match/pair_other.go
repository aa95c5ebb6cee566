//go:build !amd64 || purego

package match

func findPair(s []byte, places int, p *pair) int { return findPairPortable(s, places, p) }
