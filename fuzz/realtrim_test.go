//go:build faults && linux

package fuzz

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// fullDiskWithOneSegment makes a queue of about 7 MiB with a checkpoint, which its one tailer has committed, and fills the disk.
func fullDiskWithOneSegment(t *testing.T, compressed bool) (*mount, queue.Summary) {
	m := newExt4(t, 24<<20)
	a, random := testq.Appender(t, m.dir()), rand.NewChaCha8([32]byte{})
	for range 700 {
		msg := make([]byte, 10_000)
		_, _ = random.Read(msg[:5000]) // it never fails
		_, err := a.AppendWithCheckpoint([][]byte{msg}, "source", []byte("42"))
		require.NoError(t, err)
	}
	require.NoError(t, a.Close())
	if compressed {
		_, err := queue.Compress(t.Context(), m.dir(), 0, nil)
		require.NoError(t, err)
	}
	require.NoError(t, queue.SetTailer(m.dir(), "done", 700))
	m.fillUp()
	return m, testq.Info(t, m.dir())
}

// cutPowerAfter runs work, and cuts the power after its nth call that changes a name or syncs. It reports false if there were fewer.
func (m *mount) cutPowerAfter(n int, work func()) bool {
	restore := sys.Intercept(func(c sys.Call, do func() error) error {
		if n <= 0 {
			return syscall.EIO
		}
		err := do()
		if slices.Contains([]sys.Op{sys.OpSync, sys.OpSyncRange, sys.OpRename, sys.OpRemove}, c.Op) {
			if n--; n == 0 {
				m.writeBack(rand.New(rand.NewPCG(*firstSeed, 0)))
				m.halt(true)
			}
		}
		return err
	})
	work()
	restore()
	m.restart(n == 0)
	return n == 0
}

func TestRealPowerCutsWhileATrimFreesAFullDisk(t *testing.T) {
	const limit = 3 << 20
	withOwnMounts(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			keep       roll.Retention
			compressed bool
		}{"consumed": {consumed, false}, "size": {roll.Retention{MaxBytes: limit}, false}, "compressed": {consumed, true}} {
			for n, cut := 1, true; cut && !t.Failed(); n++ {
				t.Run(name, func(t *testing.T) {
					cut = false
					m, before := fullDiskWithOneSegment(t, c.compressed)
					cut = m.cutPowerAfter(n, func() { _, _ = queue.Trim(m.dir(), c.keep) })
					_, err := queue.Trim(m.dir(), c.keep)
					require.NoError(t, err)
					if kept := testq.ExpectSound(t, m.dir()).Messages; c.keep.Consumed {
						require.Zero(t, kept)
					} else {
						require.True(t, kept*10_000 > limit/2 && diskUse(m.dir()) <= limit, "%d messages", kept)
					}
					a := testq.Appender(t, m.dir())
					value, _ := a.Checkpoint("source")
					require.Equal(t, []any{before.ID, before.Next, "42"}, []any{a.ID(), a.NextIndex(), string(value)})
					require.Greater(t, a.Epoch(), before.Epoch)
				})
			}
		}
	})
}

// Another program has left the queue less room than one segment.
func TestRealAppenderFreesItsConsumedLiveSegment(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, m *mount) {
		a := testq.Appender(t, m.dir(), appender.WithRetention(consumed))
		r := testq.Tailer(t, m.dir(), tailer.Named("billing"))
		testq.Fill(t, a, 1500)
		m.fillUp()
		first := uint64(0)
		for range 20 {
			next := appendUntilFull(t, a)
			if next == first { // a deleted segment takes up its space until the tailer has left it
				testq.ExpectEnd(t, r)
				m.commit()
				next = appendUntilFull(t, a)
			}
			require.Greater(t, next, first, "the appender stalls with nothing left to read")
			testq.Expect(t, r, first, next)
			require.NoError(t, r.Commit())
			testq.ExpectEnd(t, r)
			first = next
		}
	})
}
