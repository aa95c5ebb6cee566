//go:build faults && linux

package fuzz

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
)

func TestRealPowerCutsUnderSharedWriters(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		cutPowerUnderSharedWriters(t, newExt4(t, 64<<20), rand.New(rand.NewPCG(*firstSeed, 0)), *realCuts, false)
	})
}

// On these file systems a write call may fail for space, even where the file has blocks.
func TestRealCopyOnWriteFullDiskIsAnOutageForASink(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		for name, newDisk := range map[string]func(*testing.T) *mount{"btrfs": newBtrfs, "xfs": newXFS} {
			t.Run(name, func(t *testing.T) {
				m := newDisk(t)
				s, err := sink.Open(m.dir(), sink.WithRetry(time.Millisecond, time.Millisecond, 50*time.Millisecond))
				require.NoError(t, err)
				var next uint64
				emit := func(n int) error {
					for range n {
						require.NoError(t, s.Emit(t.Context(), []byte(testq.Message(next))))
						next++
					}
					return s.Flush(t.Context())
				}
				require.NoError(t, emit(1000))
				out, err := exec.Command("cp", "-r", "--reflink=auto", m.dir(), m.dir()+".copy").CombinedOutput()
				require.NoError(t, err, "%s", out)
				m.fillUp()
				for err == nil {
					err = emit(5000)
				}
				require.ErrorIs(t, err, unix.ENOSPC)

				require.NoError(t, os.Remove(filepath.Join(m.point, "ballast")))
				m.commit()
				require.Eventually(t, func() bool { return s.Flush(t.Context()) == nil }, waitLimit, time.Millisecond)
				require.NoError(t, s.Close(t.Context()))
				m.restart(true)
				requireHolds(t, m.dir(), 0, next)
			})
		}
	})
}
