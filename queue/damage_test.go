package queue_test

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

var small = appender.WithSegmentSize(8 << 10)

// writeSegment appends n messages in a new epoch, which starts a segment of its own.
func writeSegment(t *testing.T, dir string, n int) {
	t.Helper()
	a := testq.Appender(t, dir)
	require.NoError(t, a.Roll())
	testq.Fill(t, a, n)
	require.NoError(t, a.Close())
}

func frames(t *testing.T, dir string) (all []queue.Frame) {
	for f, err := range queue.Frames(dir) {
		if err != nil {
			require.NoError(t, err)
		}
		all = append(all, f)
	}
	return all
}

func contents(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

func span(first, next uint64) (all []uint64) {
	for i := first; i < next; i++ {
		all = append(all, i)
	}
	return all
}

func TestDamage(t *testing.T) {
	// Three epochs of one segment each; the middle one has several index entries.
	const second, third, end = 100, 4100, 4200
	type files struct {
		segments []string
		at       func(index uint64) int64
	}
	put := func(segment int, offset int64, b []byte) func(*testing.T, files) {
		return func(t *testing.T, q files) { testq.Overwrite(t, q.segments[segment], offset, b) }
	}
	inFrame := func(segment int, index uint64, offset int64, b ...byte) func(*testing.T, files) {
		return func(t *testing.T, q files) { put(segment, q.at(index)+offset, b)(t, q) }
	}
	for name, c := range map[string]struct {
		do          func(*testing.T, files)
		first, next uint64 // what is lost
		stopsAt     uint64 // where a tailer gets an error; 0 for nowhere
		reason      string
	}{
		"a bit of a message":               {inFrame(1, 1000, 20, 0xff), 1000, 1001, 1000, "checksum"},
		"a bit of a batch":                 {inFrame(1, 1013, 40, 0xff), 1013, 1016, 1013, "checksum"},
		"a huge length":                    {inFrame(1, 1000, 0, 0xff, 0xff, 0xff, 0x1f), 1000, 1001, 1000, "length"},
		"a word of zeros":                  {inFrame(1, 1000, 0, 0, 0, 0, 0), 1000, 1001, 1000, "missing"},
		"an unknown kind":                  {inFrame(1, 1000, 3, 0x70), 1000, 1001, 1000, "checksum"},
		"the very last frame":              {inFrame(2, end-3, 20, 0xff), end - 3, end, end - 3, "checksum"},
		"a header":                         {put(1, 40, []byte{0xff}), 0, 0, second, "header"},
		"a header, its copy and the marks": {put(1, 0, make([]byte, layout.HeadSize)), 0, 0, second, "header"},
		"a header's copy":                  {put(1, 1560, []byte("xx")), 0, 0, 0, "copy"},
		"one mark":                         {put(1, 513, []byte("xx")), 0, 0, 0, "mark"},
		"the other mark":                   {put(1, 1025, []byte("xx")), 0, 0, 0, "mark"},
		"both marks":                       {put(1, 513, bytes.Repeat([]byte{1}, 600)), 0, 0, second, "marks"},
		"index entries":                    {put(1, int64(layout.EntryOffset(1)), bytes.Repeat([]byte{1}, 32)), 0, 0, 0, "index"},
		"a file cut short":                 {func(t *testing.T, q files) { require.NoError(t, os.Truncate(q.segments[1], q.at(3000)+9)) }, 3000, third, 3000, "cut short"},
		"the last file cut":                {func(t *testing.T, q files) { require.NoError(t, os.Truncate(q.segments[2], q.at(4160))) }, 4160, end, 4160, "cut short"},
		"a file cut to nothing":            {func(t *testing.T, q files) { require.NoError(t, os.Truncate(q.segments[1], 0)) }, second, third, second, "too short"},
		"another queue's segment": {func(t *testing.T, q files) {
			other := t.TempDir()
			writeSegment(t, other, second)
			writeSegment(t, other, 10)
			require.NoError(t, os.Rename(testq.Segments(t, other)[1], q.segments[1]))
		}, second, third, second, "another queue"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for _, n := range []int{second, third - second, end - third} {
				writeSegment(t, dir, n)
			}
			require.NoError(t, queue.SetTailer(dir, "reader", 4120))
			all := frames(t, dir)
			q := files{testq.Segments(t, dir), func(index uint64) int64 {
				return all[slices.IndexFunc(all, func(f queue.Frame) bool { return f.Index == index && f.Count > 0 })].Offset
			}}
			c.do(t, q)

			r := testq.Tailer(t, dir)
			if c.stopsAt == 0 {
				testq.Expect(t, r, 0, end)
				require.NoError(t, r.MoveTo(1800))
				testq.Expect(t, r, 1800, 1801)
			} else {
				testq.Expect(t, r, 0, c.stopsAt)
				_, _, err := r.TryNext()
				damage, ok := errors.AsType[*queue.DamageError](err)
				require.True(t, ok, err)
				assert.Equal(t, c.stopsAt, damage.First)
				assert.ErrorContains(t, err, c.reason)
				_, _, again := r.TryNext()
				assert.Equal(t, err, again, "damage is never skipped unasked")
				if damage.Next > damage.First {
					require.NoError(t, r.MoveTo(damage.Next))
					testq.Expect(t, r, damage.Next, end)
				}
			}

			found := testq.Verify(t, dir).Damage
			require.Len(t, found, 1)
			assert.Contains(t, q.segments, found[0].File)
			assert.Contains(t, found[0].Reason, c.reason)
			assert.Equal(t, span(c.first, c.next), span(found[0].First, found[0].Next))
			if c.stopsAt > second {
				assert.Equal(t, q.at(c.first), found[0].Offset)
			}

			repaired, lost, report := repair(t, dir)
			assert.Equal(t, span(c.first, c.next), lost)
			assert.Equal(t, found, report.Damage)
			assert.EqualValues(t, end-len(lost), report.Messages)
			assert.Equal(t, testq.Verify(t, repaired).Gaps, report.Gaps)
			testq.Expect(t, testq.Tailer(t, repaired, tailer.Named("reader")), 4120, 4150)
			assert.EqualValues(t, end, testq.Appender(t, repaired).NextIndex())
		})
	}
}

func TestSegmentsDeletedByHand(t *testing.T) {
	dir := t.TempDir()
	testq.Write(t, dir, 1000, small)
	segments, starts := testq.Segments(t, dir), map[string]uint64{}
	for _, f := range slices.Backward(frames(t, dir)) {
		starts[f.File] = f.Index
	}
	from, to, last := starts[segments[2]], starts[segments[4]], starts[segments[len(segments)-1]]
	for _, path := range []string{segments[2], segments[3], segments[len(segments)-1]} {
		require.NoError(t, os.Remove(path))
	}

	r := testq.Tailer(t, dir)
	testq.Expect(t, r, 0, from)
	_, _, err := r.TryNext()
	assert.Equal(t, &queue.GapError{First: from, Next: to}, err)
	testq.Expect(t, r, to, last)
	_, _, err = r.TryNext()
	require.ErrorContains(t, err, "the segment is missing")
	_, err = appender.Open(dir)
	require.ErrorContains(t, err, "the segment is missing", "its indexes must not be used again unasked")

	require.Len(t, testq.Verify(t, dir).Damage, 2)
	repaired, lost, _ := repair(t, dir)
	assert.Equal(t, span(from, to), lost)
	assert.Equal(t, last, testq.Appender(t, repaired).NextIndex())
}

func TestWhatFollowsALostOldestSegmentCanBeRead(t *testing.T) {
	dir := t.TempDir()
	writeSegment(t, dir, 10)
	writeSegment(t, dir, 10)
	require.NoError(t, os.Truncate(testq.Segments(t, dir)[0], 0))
	assert.EqualValues(t, 10, testq.Info(t, dir).First)
	r := testq.Tailer(t, dir)
	for range 2 {
		_, _, err := r.TryNext()
		require.ErrorContains(t, err, "indexes 0 to 9")
	}
	require.NoError(t, r.MoveTo(10))
	testq.Expect(t, r, 10, 20)
}

func TestAFileCutUnderATailerIsAnError(t *testing.T) {
	for name, synced := range map[string]bool{"durable": true, "not yet durable": false} {
		for _, read := range []uint64{1, 6} { // in a frame of its own, and in a batch
			t.Run(name, func(t *testing.T) {
				dir := t.TempDir()
				a := testq.Appender(t, dir, appender.WithSyncOnRequest())
				testq.Fill(t, a, 100)
				testq.AwaitSpare(t, dir)
				if synced {
					require.NoError(t, a.Close())
				}
				r := testq.Tailer(t, dir)
				testq.Expect(t, r, 0, read)
				require.NoError(t, os.Truncate(testq.Segments(t, dir)[0], 0))
				for range 2 {
					_, _, err := r.TryNext()
					require.ErrorContains(t, err, "cut short")
				}
			})
		}
	}
}

func TestABatchCutUnderATailerGivesNoWrongMessage(t *testing.T) {
	dir := t.TempDir()
	a := testq.Appender(t, dir)
	_, err := a.AppendAll(slices.Repeat([][]byte{[]byte("0123456789\x00")}, 20))
	require.NoError(t, err)
	require.NoError(t, a.Close())
	batch := frames(t, dir)[0]
	forward, bulk, backward := testq.Tailer(t, dir), testq.Tailer(t, dir), testq.Tailer(t, dir)
	require.NoError(t, backward.MoveToEnd())
	older, stop := iter.Pull2(backward.Backward())
	defer stop()
	_, backErr, _ := older()
	_, _, err = forward.TryNext()
	_, _, bulkErr := bulk.TryNext()
	require.NoError(t, errors.Join(backErr, err, bulkErr))

	require.NoError(t, os.Truncate(batch.File, batch.Offset+44))
	_, _, err = forward.TryNext()
	assert.ErrorAs(t, err, new(*queue.DamageError))
	copied, err, _ := older()
	require.NoError(t, err)
	assert.Equal(t, "0123456789\x00", string(copied.Data))
	packed, _ := bulk.RestOfBatch()
	assert.Empty(t, packed)
}

func TestASegmentCopiedTooEarlyIsDamageNotTheEnd(t *testing.T) {
	dir := t.TempDir()
	a := testq.Appender(t, dir, small)
	testq.Fill(t, a, 10)
	require.NoError(t, a.Sync())
	first := testq.Segments(t, dir)[0]
	early := contents(t, dir)[first]
	testq.Fill(t, a, 200)
	require.NoError(t, a.Close())
	require.NoError(t, os.WriteFile(first, early, 0o600))

	r := testq.Tailer(t, dir)
	testq.Expect(t, r, 0, 10)
	_, _, err := r.TryNext()
	require.ErrorAs(t, err, new(*queue.DamageError))
	require.Len(t, testq.Verify(t, dir).Damage, 1)
}

func TestADamagedPosition(t *testing.T) {
	dir := t.TempDir()
	writeSegment(t, dir, 10)
	require.NoError(t, queue.SetTailer(dir, "a", 5))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tailers", "a.pos"), []byte("5\n"), 0o600))
	_, err := tailer.Open(dir, tailer.Named("a"))
	require.ErrorAs(t, err, new(*queue.DamageError))
	require.Len(t, testq.Verify(t, dir).Damage, 1)

	repaired, _, _ := repair(t, dir)
	testq.Expect(t, testq.Tailer(t, repaired, tailer.Named("a")), 0, 10)
	require.NoError(t, queue.SetTailer(dir, "a", 7))
	testq.Expect(t, testq.Tailer(t, dir, tailer.Named("a")), 7, 10)
}
