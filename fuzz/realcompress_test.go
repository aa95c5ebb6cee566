//go:build faults && linux

package fuzz

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestRealFullDiskStopsCompressionAndLosesNothing(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, m *mount) {
		writeCompressible(t, m.dir())
		m.fillUp()
		done, err := compress(m.dir())
		require.ErrorIs(t, err, unix.ENOSPC)
		require.Empty(t, done.Files)
		requireHolds(t, m.dir(), 0, compressibleCount)

		require.NoError(t, os.Remove(filepath.Join(m.point, "ballast")))
		m.commit()
		requireCompressionFinishes(t, m.dir())
	})
}
