package fuzz

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// These are the sequences that break simpler designs. Each says exactly which unsynced writes reach the disk.

// onSimDisk returns a rig on a simulated disk, and the path of a queue that must pass Verify when the test ends.
func onSimDisk(t *testing.T, l survival) (*rig, string) {
	r := newRig(t, newSimDisk(t, l))
	t.Cleanup(func() { testq.ExpectSound(t, r.dir()) })
	return r, r.dir()
}

// requireSealed checks the marks of a closed queue. Readers can do without one, so they would not tell.
func requireSealed(t *testing.T, dir string) {
	for _, path := range testq.Segments(t, dir) {
		b, err := os.ReadFile(path)
		require.NoError(t, err)
		h, err := layout.ParseHeader(b)
		require.NoError(t, err)
		mark, _, _ := h.ParseMark(b)
		require.True(t, mark.Sealed, path)
	}
}

// appendEqual appends n messages of one size, and returns them.
func appendEqual(t *testing.T, a *appender.Appender, word string, n int) (msgs []string) {
	for i := range n {
		msgs = append(msgs, fmt.Sprintf("%s %1004d", word, i))
		_, err := a.Append([]byte(msgs[i]))
		require.NoError(t, err)
	}
	return msgs
}

func TestCommitInALostTailSkipsNoNewMessage(t *testing.T) {
	rig, dir := onSimDisk(t, func(path string, _ int) bool { return strings.HasSuffix(path, ".pos") })
	a := testq.Appender(t, dir, onRequest)
	testq.Fill(t, a, 100)
	require.NoError(t, a.Sync())
	appendEqual(t, a, "old", 20)
	named := testq.Tailer(t, dir, tailer.Named("billing"))
	var kept queue.Position
	for msg, err := range named.All() {
		require.NoError(t, err)
		kept = msg.Position()
	}
	require.NoError(t, named.Commit())
	require.EqualValues(t, 120, named.NextIndex())
	rig.crash(true, a, named)

	testq.Write(t, dir, 50)
	unnamed := testq.Tailer(t, dir)
	require.NoError(t, unnamed.MoveAfter(kept))
	for _, r := range []*tailer.Tailer{testq.Tailer(t, dir, tailer.Named("billing")), unnamed} {
		_, _, err := r.TryNext()
		require.Equal(t, &queue.RewindError{From: 100}, err)
		testq.Expect(t, r, 100, 150)
	}
}

func TestFrameBehindALostPageNeverReturns(t *testing.T) {
	lostPage := 2
	rig, dir := onSimDisk(t, func(_ string, part int) bool { return part/pageSize != lostPage })
	size := appender.WithSegmentSize(64 << 10)
	a := testq.Appender(t, dir, onRequest, size)
	old := appendEqual(t, a, "old", 20)
	rig.crash(true, a)

	a = testq.Appender(t, dir, onRequest, size)
	require.EqualValues(t, 5, a.NextIndex())
	// These would just fill the hole, and join up with the old frames behind it.
	fresh := appendEqual(t, a, "new", 5)
	lostPage = -1
	rig.crash(true, a)
	want := append(old[:5:5], fresh...)
	require.Equal(t, want, testq.ReadAll(t, dir))
	testq.Write(t, dir, 0)
	require.Equal(t, want, testq.ReadAll(t, dir))
}

func TestSuccessorsSyncCoversAKilledAppender(t *testing.T) {
	rig, dir := onSimDisk(t, loseAll)
	a := testq.Appender(t, dir, onRequest, smallSegments)
	testq.Fill(t, a, 70)
	rig.crash(false, a)
	a = testq.Appender(t, dir, onRequest, smallSegments)
	testq.Fill(t, a, 5)
	require.NoError(t, a.Sync())
	rig.crash(true, a)
	requireHolds(t, dir, 0, 75)
}

func TestNewSegmentOnDiskWithoutTheOldOnesTail(t *testing.T) {
	rig, dir := onSimDisk(t, func(path string, _ int) bool { return !strings.Contains(path, "000000000001-") })
	a := testq.Appender(t, dir, onRequest, smallSegments)
	testq.Fill(t, a, 10)
	require.NoError(t, a.Sync())
	testq.Fill(t, a, 20)
	rig.crash(true, a)
	require.Len(t, testq.Segments(t, dir), 2)

	r := testq.Tailer(t, dir)
	require.NoError(t, r.MoveToEnd())
	require.EqualValues(t, 10, r.NextIndex())
	require.ErrorIs(t, r.MoveTo(25), queue.ErrOutOfRange)
	a = testq.Appender(t, dir)
	require.Positive(t, a.Recovered().CutBytes)
	require.EqualValues(t, 10, a.NextIndex())
	fresh := appendEqual(t, a, "new", 30)
	require.Equal(t, fresh, testq.ReadAll(t, dir)[10:])
	msg, _, err := r.TryNext()
	require.NoError(t, err)
	require.Equal(t, fresh[0], string(msg.Data), "a tailer that waited at the torn tail goes on")
}

// commitAt fills a queue of small segments, and returns a named tailer that has committed up to index, unsynced.
func commitAt(t *testing.T, dir string, index uint64) *tailer.Tailer {
	testq.Write(t, dir, 100, smallSegments)
	r := testq.Tailer(t, dir, tailer.Named("billing"))
	testq.Expect(t, r, 0, index)
	require.NoError(t, r.Commit())
	return r
}

func TestTrimMakesTheCommitItReliesOnDurable(t *testing.T) {
	for name, failures := range map[string]int{"at once": 0, "after a failed sync": 1} {
		t.Run(name, func(t *testing.T) {
			rig, dir := onSimDisk(t, loseAll)
			r := commitAt(t, dir, 60)
			for range failures {
				rig.arm(fault{only: sys.OpSync, suffix: ".pos", err: syscall.EIO})
				trimmed, _ := queue.Trim(dir, consumed)
				require.Empty(t, trimmed.Files)
			}
			trimmed, err := queue.Trim(dir, consumed)
			require.NoError(t, err)
			require.NotEmpty(t, trimmed.Files)
			rig.crash(true, r)
			requireHolds(t, dir, 60, 100, tailer.Named("billing"))
		})
	}
}

func TestInterruptedTrimsLeaveNoHole(t *testing.T) {
	rig, dir := onSimDisk(t, func(path string, _ int) bool { return !strings.Contains(path, "000000000001-") })
	require.NoError(t, commitAt(t, dir, 100).Close())
	for _, powerCut := range []bool{false, true} { // each dies right after its first deletion
		before := len(testq.Segments(t, dir))
		restore := sys.Intercept(func(c sys.Call, do func() error) error {
			err := rig.intercept(c, do)
			if c.Op == sys.OpRemove {
				rig.die(powerCut)
			}
			return err
		})
		_, _ = queue.Trim(dir, consumed)
		restore()
		require.Len(t, testq.Segments(t, dir), before-1)
		rig.crash(powerCut)
	}
	first := testq.Tailer(t, dir).NextIndex()
	requireHolds(t, dir, first, 100)
}

// Recovery must not build on what the last appender left unsynced, whichever sync of its Close failed or never came.
func TestUnfinishedCloseIsCompletedByTheNextAppender(t *testing.T) {
	for name, f := range map[string]fault{
		"the sync of the frames fails":    {err: syscall.EIO},
		"the sync of the last mark fails": {err: syscall.EIO, after: 1},
		"killed before the first":         {},
		"killed before the second":        {after: 1},
	} {
		t.Run(name, func(t *testing.T) {
			rig, dir := onSimDisk(t, loseAll)
			a := testq.Appender(t, dir, onRequest)
			testq.Fill(t, a, 200)
			f.only = sys.OpSyncRange
			rig.arm(f)
			err := a.Close()
			require.ErrorIs(t, err, queue.ErrFailed)
			require.ErrorIs(t, err, cmp.Or(f.err, errDead))
			if f.err == nil {
				rig.crash(false)
			}
			testq.Write(t, dir, 5)
			rig.crash(true)
			requireSealed(t, dir)
			requireHolds(t, dir, 0, 205, tailer.DurableOnly())
		})
	}
}

func TestIndexIsAsDurableAsItsFrames(t *testing.T) {
	for name, failing := range map[string]bool{"after quick syncs": false, "after a failed one": true} {
		t.Run(name, func(t *testing.T) {
			// The marks happen to reach the disk, and the index only by a sync.
			rig, dir := onSimDisk(t, func(_ string, part int) bool { return part < layout.HeadSize })
			a := testq.Appender(t, dir, onRequest)
			_, err := a.Append(make([]byte, 8<<20)) // so that the index goes on past the page of the marks
			require.NoError(t, err)
			for range 2 {
				require.NoError(t, a.Sync())
				appendEqual(t, a, "old", 70)
			}
			if failing {
				rig.arm(fault{only: sys.OpSyncRange, err: syscall.EIO})
				require.ErrorIs(t, a.Close(), queue.ErrFailed)
				testq.Write(t, dir, 0)
			} else {
				require.NoError(t, a.Sync())
			}
			rig.crash(true, a)
			require.EqualValues(t, 141, testq.ExpectSound(t, dir).Messages)
		})
	}
}

func TestTornTailIsRecoveredAndReported(t *testing.T) {
	var torn int
	rig, dir := onSimDisk(t, func(_ string, part int) bool { return part < torn })
	a := testq.Appender(t, dir, onRequest)
	testq.Fill(t, a, 10)
	_, err := a.Append(bytes.Repeat([]byte("x"), 3*pageSize))
	require.NoError(t, err)
	for f, err := range queue.Frames(dir) {
		require.NoError(t, err)
		torn = int(f.Offset) + pageSize
	}
	rig.crash(true, a)
	requireHolds(t, dir, 0, 10)

	a = testq.Appender(t, dir)
	found := a.Recovered()
	require.True(t, found.Unclean)
	require.Len(t, found.CutFiles, 1)
	aside, err := os.ReadFile(found.CutFiles[0])
	require.NoError(t, err)
	require.EqualValues(t, len(aside), found.CutBytes)
	require.GreaterOrEqual(t, bytes.Count(aside, []byte("x")), pageSize-layout.FrameHeaderSize)
	testq.Fill(t, a, 5)
	requireHolds(t, dir, 0, 15)
}

// A busy appender gives its spare file the next segment's name before the roll, when it has no header yet.
func TestASpareThatHasItsNameIsNoPartOfTheQueue(t *testing.T) {
	forEachSeed(t, *cuts/75, func(t *testing.T, rng *rand.Rand) int {
		w := simulatedScenario(t, rng)
		w.segmentSize = sys.HugePage
		w.open()
		for start := time.Now(); !lastSegmentLacksHeader(t, w.dir()); time.Sleep(time.Millisecond) {
			require.Less(t, time.Since(start), waitLimit)
			w.publish(wayAll, w.randomMessages(2, 128<<10), randomChanges(rng, 3, 8))
		}
		for range rng.IntN(4) {
			pick(rng, w.sync, w.roll, w.checkpoint, w.close, func() { w.trim(roll.Retention{MaxBytes: 1}) })()
		}
		w.crash(rng.IntN(3) > 0)
		w.checkRecovery()
		w.crash(true)
		return 1
	})
}

func lastSegmentLacksHeader(t *testing.T, dir string) bool {
	paths := testq.Segments(t, dir)
	f, err := os.Open(paths[len(paths)-1])
	if err != nil {
		return false // it has been renamed or deleted again
	}
	defer f.Close()
	head := make([]byte, layout.HeaderSize)
	n, _ := f.Read(head) // it may be empty
	_, err = layout.ParseHeader(head[:n])
	return err != nil
}

func TestTornPositionFallsBackToTheCommitBefore(t *testing.T) {
	dir := testq.Dir(t)
	r := commitAt(t, dir, 40)
	path := filepath.Join(dir, "tailers", "billing.pos")
	before, err := os.ReadFile(path)
	require.NoError(t, err)
	testq.Expect(t, r, 40, 70)
	require.NoError(t, errors.Join(r.Commit(), r.Close()))
	after, err := os.ReadFile(path)
	require.NoError(t, err)

	tears := 0
	for at := 0; at < len(after); at += 12 {
		if torn := append(after[:at:at], before[at:]...); !bytes.Equal(torn, after) && !bytes.Equal(torn, before) {
			testq.Overwrite(t, path, 0, torn)
			requireHolds(t, dir, 40, 100, tailer.Named("billing"))
			tears++
		}
	}
	require.Greater(t, tears, 30)
}

func TestFullDiskIsAnErrorUntilThereIsRoom(t *testing.T) {
	for name, segmentSize := range map[string]int64{"at a roll": 4 << 10, "in a segment": 64 << 20} {
		t.Run(name, func(t *testing.T) {
			rig, dir := onSimDisk(t, loseAll)
			a := testq.Appender(t, dir, appender.WithSegmentSize(segmentSize))
			rig.arm(fault{only: sys.OpReserve, err: syscall.ENOSPC, repeats: 1 << 30})
			next := appendUntilFull(t, a)
			r := testq.Tailer(t, dir)
			testq.Expect(t, r, 0, next)
			testq.ExpectEnd(t, r)
			require.NoError(t, a.Sync())
			rig.disarm()
			testq.Fill(t, a, 100)
			testq.Expect(t, r, next, next+100)
		})
	}
}

func TestCopyOfALiveQueueIsAPrefixOrSaysWhatIsMissing(t *testing.T) {
	root := testq.Scratch(t)
	dir := filepath.Join(root, "q")
	a := testq.Appender(t, dir, onRequest, appender.WithSegmentSize(128<<10))
	for round := range 12 {
		testq.Fill(t, a, 100)
		require.NoError(t, a.Sync())
		before, backup := a.NextIndex(), filepath.Join(root, fmt.Sprint(round))
		cp := exec.Command("cp", "-r", dir, backup)
		require.NoError(t, cp.Start())
		done := make(chan error, 1)
		go func() { done <- cp.Wait() }()
		for n := 0; n < 200 && len(done) == 0; n++ {
			testq.Fill(t, a, 20)
			require.NoError(t, a.Sync())
		}
		t.Log(<-done) // cp may complain of a temporary file that went away

		r := testq.Tailer(t, backup)
		next, complete := uint64(0), true
		for msg, err := range r.All() {
			if complete = err == nil; !complete {
				_, damaged := errors.AsType[*queue.DamageError](err)
				require.True(t, damaged, err)
				break
			}
			if msg.Index != next || string(msg.Data) != testq.Message(next) {
				require.Failf(t, "wrong message", "at %d", next)
			}
			next++
		}
		require.GreaterOrEqual(t, next, before, "what was there before the copy began")
		if complete {
			require.Equal(t, next, testq.Appender(t, backup).NextIndex())
			requireHolds(t, backup, 0, next)
			continue
		}
		repaired := backup + ".repaired"
		_, err := queue.Repair(t.Context(), backup, repaired, nil)
		require.NoError(t, err)
		require.GreaterOrEqual(t, testq.Appender(t, repaired).NextIndex(), next)
		testq.Expect(t, testq.Tailer(t, repaired), 0, next)
		testq.ExpectSound(t, repaired)
	}
}
