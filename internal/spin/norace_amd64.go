//go:build !race && !portable

package spin

func tellRaceDetector(*uint32) {}
