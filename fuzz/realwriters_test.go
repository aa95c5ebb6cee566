//go:build faults && linux

package fuzz

import (
	"math/rand/v2"
	"testing"
)

func TestRealPowerCutsUnderSharedWriters(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		cutPowerUnderSharedWriters(t, newExt4(t, 64<<20), rand.New(rand.NewPCG(*firstSeed, 0)), *realCuts, false)
	})
}
