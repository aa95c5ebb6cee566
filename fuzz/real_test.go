//go:build faults && linux

package fuzz

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

var realCuts = flag.Int("realcuts", 30, "how many real power cuts to make")

func TestShutdownGoesOnlyToTheTestsOwnImage(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		own, other, tmpfs := newExt4(t, 16<<20), newExt4(t, 16<<20), newTmpfs(t, 1<<20)
		f, err := own.openOwn()
		require.NoError(t, err)
		require.NoError(t, f.Close())
		for _, point := range []string{other.point, tmpfs.point, t.TempDir()} {
			_, err := (&mount{point: point, image: own.image}).openOwn()
			require.ErrorContains(t, err, "is not the mount of the image")
		}
	})
}

func TestRealPowerCutKeepsWhatSyncCoveredAndNoMore(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		rig := newRig(t, newExt4(t, 32<<20))
		a := testq.Appender(t, rig.dir(), onRequest)
		testq.Fill(t, a, 1000)
		require.NoError(t, a.Sync())
		testq.Fill(t, a, 1000)
		rig.crash(true, a)
		next := testq.Appender(t, rig.dir()).NextIndex()
		require.GreaterOrEqual(t, next, uint64(1000))
		require.Less(t, next, uint64(2000), "a cut that loses nothing proves nothing")
		requireHolds(t, rig.dir(), 0, next)
	})
}

func TestRealPowerCutsLoseNothingDurable(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		losses := 0
		forEachSeed(t, *realCuts, func(t *testing.T, rng *rand.Rand) int {
			w := newScenario(t, newExt4(t, 64<<20), rng)
			w.runWithPowerCuts(10, time.Millisecond)
			losses += len(w.losses)
			return 10
		})
		t.Logf("%d crashes took messages that no sync had covered", losses)
	})
}

// onSmallDisks runs body on a tmpfs and on ext4.
func onSmallDisks(t *testing.T, body func(t *testing.T, m *mount)) {
	withOwnMounts(t, func(t *testing.T) {
		t.Run("tmpfs", func(t *testing.T) { body(t, newTmpfs(t, 8<<20)) })
		t.Run("ext4", func(t *testing.T) { body(t, newExt4(t, 16<<20)) })
	})
}

func TestRealFullDiskIsAnErrorUntilThereIsRoom(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, m *mount) {
		for _, segmentSize := range []int64{4 << 10, 1 << 20, 256 << 20} {
			spare := filepath.Join(m.point, "spare")
			require.NoError(t, os.WriteFile(spare, make([]byte, 2<<20), 0o600))
			a := testq.Appender(t, m.dir(), appender.WithSegmentSize(segmentSize))
			r := testq.Tailer(t, m.dir(), tailer.Named("billing"))
			next := appendUntilFull(t, a)
			m.fillUp()
			require.NoError(t, a.Sync())
			testq.Expect(t, r, 0, next)
			testq.ExpectEnd(t, r)
			require.NoError(t, r.Commit())
			require.Equal(t, next, testq.ExpectSound(t, m.dir()).Messages)

			require.NoError(t, os.Remove(spare))
			m.commit()
			testq.Fill(t, a, 1000)
			testq.Expect(t, r, next, next+1000)
			m.fillUp()
			require.NoError(t, a.Close())
			require.NoError(t, r.Close())
			requireHolds(t, m.dir(), next, next+1000, tailer.Named("billing"))
			require.NoError(t, os.RemoveAll(m.dir()))
			require.NoError(t, os.Remove(filepath.Join(m.point, "ballast")))
		}
	})
}

func TestTrimNeedsNoFreeByte(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, m *mount) {
		rig, size := newRig(t, m), appender.WithSegmentSize(512<<10)
		a := testq.Appender(t, m.dir(), size)
		r := testq.Tailer(t, m.dir(), tailer.Named("billing"))
		next := appendUntilFull(t, a)
		require.NoError(t, a.Sync())
		testq.Expect(t, r, 0, next/2)
		require.NoError(t, r.Commit())
		rig.crash(false, a, r)

		m.fillUp()
		if a, err := appender.Open(m.dir(), size); err == nil { // recovery gives back what the dead appender had reserved
			next = appendUntilFull(t, a)
			require.NoError(t, a.Close())
		} else {
			require.ErrorIs(t, err, unix.ENOSPC)
		}
		m.fillUp()
		_, err := queue.Repair(context.Background(), m.dir(), m.dir()+".repaired", nil)
		require.ErrorIs(t, err, unix.ENOSPC)
		_, err = tailer.Open(m.dir(), tailer.Named("late"))
		require.ErrorIs(t, err, unix.ENOSPC)
		info := testq.Info(t, m.dir())
		require.Equal(t, next, info.Next)

		trimmed, err := queue.Trim(m.dir(), consumed)
		require.NoError(t, err)
		require.NotEmpty(t, trimmed.Files)
		require.Equal(t, []string{"billing"}, trimmed.HeldBy)
		testq.Write(t, m.dir(), 1000, size)
		requireHolds(t, m.dir(), trimmed.Next, next+1000)
	})
}

func TestRetentionFreesAFullDiskAtOpen(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, m *mount) {
		size := appender.WithSegmentSize(512 << 10)
		a := testq.Appender(t, m.dir(), size)
		next := appendUntilFull(t, a)
		require.NoError(t, a.Close())
		m.fillUp()
		keep := consumed
		keep.MaxBytes = 1 << 20
		testq.Write(t, m.dir(), 1000, size, appender.WithRetention(keep))
		requireHolds(t, m.dir(), testq.Tailer(t, m.dir()).NextIndex(), next+1000)
	})
}

func TestReadOnlyMount(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		m, view := newTmpfs(t, 8<<20), newMount(t)
		a := testq.Appender(t, m.dir(), smallSegments)
		testq.Fill(t, a, 100)
		require.NoError(t, unix.Mount(m.point, view.point, "", unix.MS_BIND, ""))
		require.NoError(t, unix.Mount("", view.point, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))

		r := testq.Tailer(t, view.dir())
		testq.Expect(t, r, 0, 100)
		later := time.AfterFunc(20*time.Millisecond, func() { _, _ = a.Append([]byte("later")) })
		defer later.Stop()
		ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
		defer cancel()
		msg, err := r.Next(ctx)
		require.NoError(t, err)
		require.Equal(t, "later", string(msg.Data))
		require.NoError(t, a.Close())

		require.EqualValues(t, 101, testq.ExpectSound(t, view.dir()).Messages)
		info := testq.Info(t, view.dir())
		require.EqualValues(t, 101, info.Next)
		_, err = tailer.Open(view.dir(), tailer.Named("billing"))
		require.ErrorIs(t, err, unix.EROFS)
		_, err = appender.Open(view.dir())
		require.ErrorIs(t, err, unix.EROFS)
	})
}
