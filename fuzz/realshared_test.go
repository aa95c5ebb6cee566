//go:build faults && linux

package fuzz

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

func TestRealFUSEMountsShareOneAppender(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		for name, flags := range map[string][]string{"with locks": {"--multithreaded", "--enable-lock-forwarding"}, "without": nil} {
			t.Run(name, func(t *testing.T) {
				below := newTmpfs(t, 16<<20)
				one, other := newBindFS(t, below.point, flags...), newBindFS(t, below.point, flags...)
				a := testq.Appender(t, one.dir())
				testq.Fill(t, a, 100)
				for _, dir := range []string{other.dir(), below.dir()} {
					_, err := appender.Open(dir)
					require.ErrorIs(t, err, queue.ErrLocked)
				}
				require.NoError(t, a.Close())
				testq.Write(t, other.dir(), 100)
				testq.Write(t, below.dir(), 100)
				requireHolds(t, below.dir(), 0, 300)
			})
		}
	})
}

// On these file systems, a write to a block that the file already has may need a new one.
func TestRealCopyOnWriteOnAFullDisk(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		for _, c := range []struct {
			name        string
			mount       func(*testing.T) *mount
			reflink     bool
			segmentSize int64
		}{
			{"btrfs", newBtrfs, false, 1 << 30}, {"btrfs, rolling", newBtrfs, false, 16 << 10}, {"btrfs after a copy", newBtrfs, true, 1 << 30},
			{"xfs", newXFS, false, 1 << 30}, {"xfs after a copy", newXFS, true, 1 << 30}, {"xfs after a copy, rolling", newXFS, true, 16 << 10},
		} {
			t.Run(c.name, func(t *testing.T) {
				m := c.mount(t)
				a := testq.Appender(t, m.dir(), appender.WithSegmentSize(c.segmentSize))
				r := testq.Tailer(t, m.dir(), tailer.Named("billing"))
				testq.Fill(t, a, 1000)
				require.NoError(t, a.Sync())
				if c.reflink {
					out, err := exec.Command("cp", "-r", "--reflink=auto", m.dir(), m.dir()+".copy").CombinedOutput()
					require.NoError(t, err, "%s", out)
				}
				m.fillUp()
				next := appendUntilFull(t, a)
				require.Equal(t, next, appendUntilFull(t, a))
				testq.Expect(t, r, 0, next)
				testq.ExpectEnd(t, r)
				if err := a.Sync(); err != nil {
					require.ErrorIs(t, err, unix.ENOSPC)
					require.NoError(t, a.Err())
				}
				if err := r.Commit(); err != nil {
					require.True(t, c.reflink, "%v", err)
					require.ErrorIs(t, err, unix.ENOSPC)
				}

				require.NoError(t, os.Remove(filepath.Join(m.point, "ballast")))
				m.commit()
				require.NoError(t, a.Sync())
				require.Equal(t, next, testq.Info(t, m.dir()).Durable)
				testq.Fill(t, a, 10000)
				require.NoError(t, r.Commit())
				require.NoError(t, a.Close())
				require.NoError(t, r.Close())
				m.restart(true)
				requireHolds(t, m.dir(), 0, next+10000)
				requireHolds(t, m.dir(), next, next+10000, tailer.Named("billing"))
				testq.ExpectSound(t, m.dir())
			})
		}
	})
}
