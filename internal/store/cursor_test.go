package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/testq"
)

func openCursor(t *testing.T, path string) *store.Cursor {
	d, err := store.Open(path)
	require.NoError(t, err)
	c := new(store.Cursor)
	c.Init(d, store.CursorOptions{MaxPause: time.Millisecond, PublicError: func(err error) error { return err }})
	t.Cleanup(func() { c.Close() })
	require.NoError(t, c.MoveToStart())
	return c
}

// story reads to the end or to damage, and tells which runs of indexes, gaps and damage it met.
func story(t *testing.T, c *store.Cursor) (told string) {
	for first := c.NextIndex(); ; {
		next := c.NextIndex()
		if msg := c.Next(t.Context(), store.Refill); c.Found {
			require.Equal(t, testq.Message(msg.Index), string(msg.Data))
			continue
		}
		told += fmt.Sprintf("%d-%d ", first, next)
		if first = c.NextIndex(); c.Err == nil {
			return told + "end"
		} else if !errors.As(c.Err, new(*core.GapError)) {
			require.True(t, store.IsDamage(c.Err), c.Err)
			return told + "damage"
		}
		told += "gap "
	}
}

// fourSegments returns a queue with ten messages in each of four files. Unless it is synced, it is what a killed appender leaves.
func fourSegments(t *testing.T, synced bool) (dir string, files []string) {
	live, dir := t.TempDir(), filepath.Join(t.TempDir(), "q")
	a := testq.Appender(t, live, appender.WithSyncOnRequest(), appender.WithSegmentSize(8<<10))
	for range 4 {
		require.NoError(t, a.Roll())
		testq.Fill(t, a, 10)
	}
	if synced {
		require.NoError(t, a.Close())
	}
	require.NoError(t, os.Mkdir(dir, 0o700))
	for _, file := range testq.Segments(t, live)[:4] {
		b, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), b, 0o600))
	}
	return dir, testq.Segments(t, dir)
}

func TestCursorSeekAndScanAgreeAtEachKindOfCrossing(t *testing.T) {
	remove := func(i int) func([]string) error { return func(files []string) error { return os.Remove(files[i]) } }
	tear := func(i int) func([]string) error {
		return func(files []string) error { return os.Truncate(files[i], 9) }
	}
	for name, c := range map[string]struct {
		synced bool
		change func(files []string) error
		story  string
		end    uint64 // where a seek and a scan find the end; 0 if the seek finds damage
		damage int
	}{
		"A: a promised segment is missing": {true, remove(3), "0-30 damage", 0, 1},
		"B: the last roll was lost":        {false, remove(3), "0-30 end", 30, 0},
		"C, G: a torn roll":                {false, tear(1), "0-10 end", 10, 0},
		"D, E: a durable header is bad":    {true, tear(3), "0-30 damage", 0, 1},
		"F, G: a roll was lost":            {false, remove(1), "0-10 end", 10, 0},
		"H: a segment of another queue": {true, func(files []string) error {
			_, others := fourSegments(t, true)
			return os.Rename(others[1], files[1])
		}, "0-10 damage", 40, 1},
		"J: a segment was deleted": {true, remove(1), "0-10 gap 20-40 end", 40, 1},
		"L: nothing is synced":     {false, func([]string) error { return nil }, "0-40 end", 40, 0},
	} {
		t.Run(name, func(t *testing.T) {
			dir, files := fourSegments(t, c.synced)
			require.NoError(t, c.change(files))
			assert.Equal(t, c.story, story(t, openCursor(t, dir)))

			d, err := store.Open(dir)
			require.NoError(t, err)
			damage := 0
			scan := store.Scan{OnDamage: func(*core.DamageError) error { damage++; return nil }}
			require.NoError(t, scan.Run(t.Context(), d))
			assert.Equal(t, c.damage, damage)
			end, err := d.Seek(store.End, &store.Reader{})
			end.Close()
			if c.end == 0 {
				assert.True(t, store.IsDamage(err), err)
			} else {
				require.NoError(t, err)
				assert.Equal(t, []uint64{c.end, c.end}, []uint64{end.At.Index, scan.Next})
			}
		})
	}
}

// Rows I and J: the next file has the next number, but starts at a later index.
func TestALateStartIsAGapOnlyBehindADeletedSegment(t *testing.T) {
	dir := t.TempDir()
	a := testq.Appender(t, dir)
	testq.Fill(t, a, 10)
	require.NoError(t, a.Close())
	first := testq.Segments(t, dir)[0]
	short, err := os.ReadFile(first)
	require.NoError(t, err)
	a = testq.Appender(t, dir)
	testq.Fill(t, a, 10)
	require.NoError(t, a.Roll())
	testq.Fill(t, a, 10)
	require.NoError(t, a.Close())
	require.Len(t, testq.Segments(t, dir), 2)
	require.NoError(t, os.WriteFile(first, short, 0o600))

	assert.Equal(t, "0-10 damage", story(t, openCursor(t, dir)))
	c := openCursor(t, dir)
	require.NoError(t, os.Remove(first))
	assert.Equal(t, "0-10 gap 20-30 end", story(t, c))
}

func TestCursorGoesOnInALongerCopyOfItsSegment(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 10)
	c := openCursor(t, dir)
	for next := 10; next <= 40; next += 10 {
		assert.Equal(t, fmt.Sprintf("%d-%d end", next-10, next), story(t, c))
		testq.Write(t, dir, 10)
	}
	assert.Len(t, testq.Segments(t, dir), 1)
}

func TestBackwardIsForwardReversedOverEveryKindOfFrame(t *testing.T) {
	dir := testq.Dir(t)
	for range 2 {
		testq.Write(t, dir, 20)
	}
	a := testq.Appender(t, dir, appender.WithSegmentSize(3<<20))
	for round, size := range []int{0, 1, 3, 127, 128, 129, 1000, 40_000, 0, 1, 20_000} {
		batch := make([][]byte, size)
		for i := range batch {
			batch[i] = []byte(testq.Message(a.NextIndex() + uint64(i)))
		}
		_, err := a.AppendWithCheckpoint(batch, "round", []byte{byte(round)})
		require.NoError(t, err)
		testq.Fill(t, a, 700)
	}
	c := openCursor(t, dir)
	var forward []store.Message
	for c.Next(t.Context(), store.Refill); c.Found; c.Next(t.Context(), store.Refill) {
		forward = append(forward, *c.Keep())
	}
	require.NoError(t, c.Err)
	require.Len(t, forward, int(a.NextIndex()))
	slices.Reverse(forward)
	for _, copies := range []bool{false, true} {
		rest := forward
		c.Backward(copies, func(msg *store.Message, err error) bool {
			want := rest[0]
			if rest = rest[1:]; err != nil || string(msg.Data) != testq.Message(want.Index) || string(want.Data) != string(msg.Data) ||
				[3]int64{int64(msg.Epoch), msg.UnixMilli, msg.Nanos} != [3]int64{int64(want.Epoch), want.UnixMilli, want.Nanos} {
				require.Failf(t, "wrong message", "wanted %v, got %v, %v", want, msg, err)
			}
			return true
		})
		assert.Empty(t, rest)
	}
}

func TestCursorWaitsForAMessageOrTheEndOfItsContext(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	c := openCursor(t, dir)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	c.Next(ctx, store.RefillOrWait)
	require.ErrorIs(t, c.Err, context.DeadlineExceeded)
	time.AfterFunc(5*time.Millisecond, func() { _, _ = a.Append([]byte("late")) })
	assert.Equal(t, "late", string(c.Next(t.Context(), store.RefillOrWait).Data))
	require.NoError(t, c.Err)
}
