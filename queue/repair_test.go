package queue_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

// repair repairs dir, checks that it was left alone, and returns the new queue with the indexes that it lacks.
func repair(t *testing.T, dir string) (repaired string, lost []uint64, report queue.Report) {
	before := contents(t, dir)
	repaired = testq.Dir(t)
	report, err := queue.Repair(t.Context(), dir, repaired, nil)
	require.NoError(t, err)
	require.Equal(t, before, contents(t, dir))
	r := testq.Tailer(t, repaired)
	for i := range r.NextIndex() {
		lost = append(lost, i)
	}
	for msg, err := range r.All() {
		if gap, ok := errors.AsType[*queue.GapError](err); ok && gap.Repaired {
			lost = append(lost, span(gap.First, gap.Next)...)
		} else if err != nil || testq.Message(msg.Index) != string(msg.Data) {
			require.Fail(t, "wrong message", "%d %q %v", msg.Index, msg.Data, err)
		}
	}
	return repaired, lost, report
}

func TestRepairSavesEveryIntactFrame(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	dir := t.TempDir()
	testq.Write(t, dir, 3000, appender.WithSegmentSize(128<<10))
	for range 8 { // each round damages the repair of the last, gap frames too
		var want []uint64
		before := contents(t, dir)
		all := frames(t, dir)
		for range 1 + random.IntN(30) {
			f := all[random.IntN(len(all))]
			testq.Overwrite(t, f.File, f.Offset+random.Int64N(16), bytes.Repeat([]byte{byte(random.IntN(3) * 20)}, 1+random.IntN(300)))
		}
		after := contents(t, dir)
		for _, f := range all {
			from, to := f.Offset, f.Offset+int64(layout.FrameSize(f.Length))
			if f.Kind == "gap" || !bytes.Equal(before[f.File][from:to], after[f.File][from:to]) {
				want = append(want, span(f.Index, f.Index+f.Count)...)
			}
		}
		var lost []uint64
		dir, lost, _ = repair(t, dir)
		require.Equal(t, want, lost)
		copied := filepath.Join(t.TempDir(), "copy")
		require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
		dir = copied
	}
}

func TestRepairKeepsOtherFilesAndPrivacy(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Chmod(dir, 0o755))
	testq.Write(t, dir, 5, appender.WithFileMode(0o600))
	testq.Write(t, filepath.Join(dir, "dead", "out"), 3)
	require.NoError(t, queue.SetTailer(dir, "a", 1))
	require.NoError(t, os.Symlink(t.TempDir(), link))
	_, err := queue.Repair(t.Context(), dir, link, nil)
	require.NoError(t, err)
	assert.Len(t, testq.ReadAll(t, filepath.Join(link, "dead", "out")), 3)
	for path := range contents(t, link+"/") {
		st, err := os.Stat(path)
		require.NoError(t, err)
		assert.EqualValues(t, 0o600, st.Mode(), path)
	}
}

func TestRepairLeavesNothingWhenItCannotFinish(t *testing.T) {
	dir, parent := testq.Dir(t), t.TempDir()
	testq.Write(t, dir, 1000, small)
	for _, newDir := range []string{"", dir, filepath.Join(dir, "new"), filepath.Dir(dir)} {
		_, err := queue.Repair(t.Context(), dir, newDir, nil)
		require.Error(t, err, newDir)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err := queue.Repair(ctx, dir, filepath.Join(parent, "new"), func(done, total int64) {
		if done > total/2 {
			cancel()
		}
	})
	cancel()
	require.ErrorIs(t, err, context.Canceled)
	left, err := os.ReadDir(parent)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestNoLinkLeadsRepairIntoTheQueue(t *testing.T) {
	dir, link := testq.Dir(t), filepath.Join(t.TempDir(), "link")
	testq.Write(t, dir, 5)
	require.NoError(t, os.Symlink(dir, link))
	for from, parent := range map[string]string{link: dir, dir: link} {
		_, err := queue.Repair(t.Context(), from, filepath.Join(parent, "new", "q"), nil)
		assert.ErrorContains(t, err, "is in the queue")
	}
	assert.NoDirExists(t, filepath.Join(dir, "new"))
}

func TestRepairCopiesLinksAsLinks(t *testing.T) {
	dir, repaired := testq.Dir(t), testq.Dir(t)
	testq.Write(t, dir, 5)
	links := map[string]string{"dangling": "gone.cq", "up": ".."}
	for name, target := range links {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	_, err := queue.Repair(t.Context(), dir, repaired, nil)
	require.NoError(t, err)
	for name, want := range links {
		target, err := os.Readlink(filepath.Join(repaired, name))
		require.NoError(t, err)
		assert.Equal(t, want, target)
	}
}

func TestRepairKeepsUpWithASegmentThatGrows(t *testing.T) {
	dir, repaired := testq.Dir(t), testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithSegmentSize(16<<20))
	testq.Fill(t, a, 10)
	testq.AwaitSpare(t, dir)
	var grow sync.Once
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpCreate && strings.Contains(c.Path, ".partial-") { // by now Repair has seen the segment's size
			grow.Do(func() { testq.Fill(t, a, 20_000) })
		}
		return do()
	}))
	_, err := queue.Repair(t.Context(), dir, repaired, nil)
	require.NoError(t, err)
	testq.Expect(t, testq.Tailer(t, repaired), 0, 20_010)
}
