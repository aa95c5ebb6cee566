package queue_test

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// oneSegment makes a queue of n messages in one segment, with a checkpoint.
func oneSegment(t *testing.T, n int) string {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	_, err := a.AppendWithCheckpoint(nil, "source", []byte("42"))
	require.NoError(t, err)
	testq.Fill(t, a, n)
	require.NoError(t, a.Close())
	return dir
}

// requireGoesOn checks that the queue has kept its id, its end and its checkpoint, and all its messages from first on.
func requireGoesOn(t *testing.T, dir string, before queue.Summary, first uint64) {
	t.Helper()
	a := testq.Appender(t, dir)
	value, _ := a.Checkpoint("source")
	require.Equal(t, []any{before.ID, before.Next, "42", false}, []any{a.ID(), a.NextIndex(), string(value), a.Recovered().Unclean})
	require.Greater(t, a.Epoch(), before.Epoch)
	testq.Fill(t, a, 10)
	require.NoError(t, a.Close())
	testq.Expect(t, testq.Tailer(t, dir), first, before.Next+10)
}

func TestANewSizeLimitShortensALargeSegment(t *testing.T) {
	const limit = 1 << 20
	dir := oneSegment(t, 50_000)
	before, reading := testq.Info(t, dir), testq.Tailer(t, dir)
	require.NoError(t, queue.SetTailer(dir, "behind", 10))
	held, err := queue.Trim(dir, roll.Retention{MaxBytes: limit})
	require.NoError(t, err)
	assert.Equal(t, queue.Trimmed{HeldBy: []string{"behind"}}, held)

	keep := roll.Retention{MaxBytes: limit, Force: true}
	plan, err := queue.PlanTrim(dir, keep)
	require.NoError(t, err)
	done, err := queue.Trim(dir, keep)
	require.NoError(t, err)
	assert.Equal(t, testq.Segments(t, dir)[0], done.Shortened)
	assert.InDelta(t, plan.Next, done.Next, 200)
	after := testq.Info(t, dir)
	assert.Equal(t, done.Next, after.First)
	assert.True(t, after.Bytes > limit*3/4 && after.Bytes <= limit, after.Bytes)
	again, err := queue.Trim(dir, keep)
	require.NoError(t, err)
	assert.Zero(t, again.Bytes)

	testq.Expect(t, reading, 0, 50_000) // it still has the old file
	_, _, err = testq.Tailer(t, dir, tailer.Named("behind")).TryNext()
	assert.Equal(t, &queue.GapError{First: 10, Next: done.Next}, err)
	requireGoesOn(t, dir, before, done.Next)
}

func TestAnAppenderWithANewSizeLimitKeepsMostOfIt(t *testing.T) {
	const limit = 2 << 20
	dir := oneSegment(t, 80_000)
	for range 12 {
		testq.Write(t, dir, 3000, appender.WithRetention(roll.Retention{MaxBytes: limit}))
		s := testq.Info(t, dir)
		require.True(t, s.Bytes > limit*11/20 && s.Bytes <= limit, s.Bytes)
		testq.Expect(t, testq.Tailer(t, dir), s.First, s.Next)
	}
}

func TestAnAgeLimitReachesIntoASegmentAndKeepsPositions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.QuickDir(t)
		for range 10 { // these share one segment
			testq.Write(t, dir, 10)
			time.Sleep(time.Hour)
		}
		positions := func() (all []queue.Position) {
			for msg, err := range testq.Tailer(t, dir).All() {
				require.NoError(t, err)
				all = append(all, msg.Position())
			}
			return all
		}
		before := positions()
		_, err := queue.Trim(dir, roll.Retention{MaxAge: 210 * time.Minute})
		require.NoError(t, err)
		assert.Equal(t, before[70:], positions())
	})
}

func TestTrimEmptiesAQueueThatNobodyWrites(t *testing.T) {
	for name, keep := range map[string]roll.Retention{"age": {MaxAge: time.Nanosecond}, "consumed": {Consumed: true}} {
		t.Run(name, func(t *testing.T) {
			dir := oneSegment(t, 20_000)
			before := testq.Info(t, dir)
			require.NoError(t, queue.SetTailer(dir, "done", before.Next))
			waiting := testq.Tailer(t, dir, tailer.Named("done"))
			plan, err := queue.PlanTrim(dir, keep)
			require.NoError(t, err)
			done, err := queue.Trim(dir, keep)
			require.NoError(t, err)
			assert.Equal(t, plan, done)
			assert.Equal(t, before.Next, done.Next)
			requireGoesOn(t, dir, before, before.Next)
			testq.Expect(t, waiting, before.Next, before.Next+10)
		})
	}
}

func TestTrimSaysWhyItCannotReachALimit(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	testq.Fill(t, a, 20_000)
	require.NoError(t, a.Sync())
	for _, keep := range []roll.Retention{{MaxBytes: 100 << 10}, {MaxAge: time.Nanosecond}} {
		done, err := queue.Trim(dir, keep)
		require.NoError(t, err)
		assert.Contains(t, done.Unmet, "an appender is still writing")
	}
	require.NoError(t, a.Close())
	done, err := queue.Trim(dir, roll.Retention{MaxBytes: 1000})
	require.NoError(t, err)
	assert.Contains(t, done.Unmet, "the newest messages always stay")
}

func TestAForcedTrimNamesOnlyThoseWhoLostMessages(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	testq.Fill(t, a, 10)
	require.NoError(t, a.Roll())
	testq.Fill(t, a, 10)
	require.NoError(t, a.Sync())
	require.NoError(t, queue.SetTailer(dir, "lost", 5))
	require.NoError(t, queue.SetTailer(dir, "safe", 15))
	done, err := queue.Trim(dir, roll.Retention{MaxAge: time.Nanosecond, Force: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"lost"}, done.HeldBy)
}

func TestOpenWaitsForATrimThatHasTheWritersLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := oneSegment(t, 10)
		time.Sleep(time.Hour)
		t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
			if c.Op == sys.OpRename {
				time.Sleep(time.Second)
			}
			return do()
		}))
		go func() {
			_, err := queue.Trim(dir, roll.Retention{MaxAge: time.Minute})
			assert.NoError(t, err)
		}()
		synctest.Wait()
		testq.Write(t, dir, 10)
		testq.Expect(t, testq.Tailer(t, dir), 10, 20)
	})
}

func TestTornTailsAndDeadLettersAreShownAndOnlyTornTailsAreTrimmed(t *testing.T) {
	dir := oneSegment(t, 10)
	testq.Write(t, filepath.Join(dir, "dead", "api"), 5000)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "cut"), 0o750))
	old, recent := filepath.Join(dir, "cut", "old"), filepath.Join(dir, "cut", "recent")
	require.NoError(t, os.WriteFile(old, make([]byte, 1<<20), 0o600))
	require.NoError(t, os.Chtimes(old, time.Time{}, time.Now().Add(-time.Hour)))
	require.NoError(t, os.WriteFile(recent, make([]byte, 100), 0o600))
	before := testq.Info(t, dir)
	assert.Equal(t, 2, before.CutFiles)
	assert.Greater(t, before.CutBytes, int64(1<<20))
	require.Len(t, before.DeadLetters, 1)
	assert.EqualValues(t, 5000, before.DeadLetters[0].Messages)
	assert.Greater(t, before.DeadLetters[0].Bytes, int64(256<<10))

	plan, err := queue.PlanTrim(dir, roll.Retention{MaxAge: time.Minute})
	require.NoError(t, err)
	assert.Equal(t, []string{old}, plan.CutFiles)
	done, err := queue.Trim(dir, roll.Retention{MaxBytes: 256 << 10})
	require.NoError(t, err)
	assert.Equal(t, plan, done)
	after := testq.Info(t, dir)
	assert.Equal(t, []any{1, uint64(0), before.DeadLetters}, []any{after.CutFiles, after.First, after.DeadLetters})
}

func TestASizeLimitCountsACompressedSegmentAsTheDiskHoldsIt(t *testing.T) {
	dir := oneSegment(t, 200_000)
	plain := testq.Info(t, dir)
	_, err := queue.Compress(t.Context(), dir, 0, nil)
	require.NoError(t, err)
	require.NoError(t, queue.SetTailer(dir, "half", 100_000))
	before := testq.Info(t, dir)
	assert.Equal(t, 1, before.CompressedSegments)
	assert.InEpsilon(t, plain.Bytes, before.UncompressedBytes, 0.01)
	assert.InEpsilon(t, before.Bytes/2, before.Tailers[0].LagBytes, 0.2)
	require.Less(t, before.Bytes, plain.Bytes/4)

	done, err := queue.Trim(dir, roll.Retention{MaxBytes: plain.Bytes / 4, Force: true})
	require.NoError(t, err)
	assert.Equal(t, queue.Trimmed{}, done)
	limit := before.Bytes / 2
	done, err = queue.Trim(dir, roll.Retention{MaxBytes: limit, Force: true})
	require.NoError(t, err)
	after := testq.Info(t, dir)
	assert.True(t, after.CompressedSegments == 1 && after.Bytes > limit*2/3 && after.Bytes <= limit, "%+v", after)
	requireGoesOn(t, dir, before, done.Next)
}

func TestInfoOpensNoPlainSegmentToFindTheCompressedOnes(t *testing.T) {
	const segments = 60
	dir := testq.QuickDir(t)
	a := testq.Appender(t, dir)
	for i := range segments {
		testq.Fill(t, a, 200+i)
		require.NoError(t, a.Roll())
	}
	require.NoError(t, a.Close())
	var opens atomic.Int64
	defer sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpOpen && filepath.Ext(c.Path) == ".cq" {
			opens.Add(1)
		}
		return do()
	})()
	assert.Zero(t, testq.Info(t, dir).CompressedSegments)
	assert.Less(t, opens.Load(), int64(segments/2))

	require.Len(t, mustCompress(t, dir).Files, segments)
	assert.Equal(t, segments, testq.Info(t, dir).CompressedSegments)
	testq.ExpectSound(t, dir)
}

func TestATrimOnAFullDiskLeavesAGapAndNoDamageForATailerInTheSegment(t *testing.T) {
	const n = 200_000
	dir := oneSegment(t, n)
	testq.Write(t, dir, 1)
	r := testq.Tailer(t, dir)
	require.NoError(t, r.MoveTo(n/4))
	var refused atomic.Bool
	defer sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpReserve && refused.CompareAndSwap(false, true) {
			return syscall.ENOSPC
		}
		return do()
	})()
	done, err := queue.Trim(dir, roll.Retention{MaxBytes: testq.Info(t, dir).Bytes / 4})
	require.NoError(t, err)
	require.True(t, refused.Load())
	for err == nil { // where a file system makes no holes, the tailer reads on
		var ok bool
		if _, ok, err = r.TryNext(); !ok && err == nil {
			return
		}
	}
	var gap *queue.GapError
	require.ErrorAs(t, err, &gap)
	assert.Equal(t, done.Next, gap.Next)
	testq.Expect(t, r, done.Next, n+1)
}
