package fuzz

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// testdata/v1 is what the action "write and die" of testdata/release1 left: 100 testq.Messages in format
// version 1, of which the last 60 lie above the durable mark and cross several rolls. Never write it again.
const killedV1 = "testdata/v1"

// load puts a copy of the queue in dir on the disk, durably.
func (d *simDisk) load(dir string) {
	d.root.entries["q"] = newDir(d.dir())
	d.root.storedEntries["q"] = d.root.entries["q"]
	require.NoError(d.t, os.CopyFS(d.dir(), os.DirFS(dir)))
	require.NoError(d.t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		path := filepath.Join(d.dir(), name)
		n, parent := newDir(path), d.find(filepath.Dir(path))
		if !e.IsDir() {
			n = newFile(path, d.cache(n))
		}
		parent.entries[e.Name()], parent.storedEntries[e.Name()] = n, n
		return nil
	}))
}

// The first appender of format version 2 must finish the old segments in their own format, and may be interrupted anywhere.
func TestAKilledVersion1QueueGoesOnAtEachCall(t *testing.T) {
	for _, f := range []fault{powerCut, ioError} {
		atEachCall(t, f, func(t *testing.T, d *simDisk, f fault) *rig {
			d.load(killedV1)
			r := newRig(t, d)
			done := attempt(t, r, f, func() error {
				a, err := appender.Open(d.dir(), smallSegments, onRequest)
				if err != nil {
					return err
				}
				defer a.Close()
				if _, err := a.AppendWithCheckpoint([][]byte{[]byte(testq.Message(100))}, "name", []byte("101")); err != nil {
					return err
				}
				return a.Sync()
			})
			next, want := testq.Info(t, d.dir()).Next, checkpointValues{}
			if done || next != 100 {
				next, want = 101, checkpointValues{"name": "101"}
			}
			requireHolds(t, d.dir(), 0, next)
			testq.Write(t, d.dir(), 5, smallSegments)
			r.crash(true)
			requireHolds(t, d.dir(), 0, next+5, tailer.DurableOnly())
			requireCheckpoints(t, d.dir(), want)
			requireSealed(t, d.dir())
			testq.ExpectSound(t, d.dir())
			return r
		})
	}
}

func TestAQueueOfBothVersionsIsOneQueue(t *testing.T) {
	dir := testq.Dir(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS(killedV1)))
	require.NoError(t, queue.SetTailer(dir, "billing", 50))
	waiting := testq.Tailer(t, dir)
	testq.Expect(t, waiting, 0, 99)
	lastOld, _, err := waiting.TryNext()
	require.NoError(t, err)

	a := testq.Appender(t, dir, smallSegments)
	require.True(t, a.Recovered().Unclean)
	require.Zero(t, a.Recovered().CutBytes)
	require.Greater(t, a.Epoch(), lastOld.Position().Epoch)
	testq.Fill(t, a, 100)
	require.NoError(t, a.Close())
	testq.Expect(t, waiting, 100, 200)
	requireHolds(t, dir, 50, 200, tailer.Named("billing"))

	r, next := testq.Tailer(t, dir), uint64(200)
	require.NoError(t, r.MoveToEnd())
	for msg, err := range r.Backward() {
		require.NoError(t, err)
		next--
		require.Equal(t, testq.Message(next), string(msg.Data))
	}
	require.Zero(t, next)
	require.NoError(t, r.MoveAfter(lastOld.Position()))
	testq.Expect(t, r, 100, 200)

	repaired := testq.Dir(t)
	_, err = queue.Repair(t.Context(), dir, repaired, nil)
	require.NoError(t, err)
	requireHolds(t, repaired, 50, 200, tailer.Named("billing"))

	require.NoError(t, queue.SetTailer(dir, "billing", 150))
	trimmed, err := queue.Trim(dir, consumed)
	require.NoError(t, err)
	require.GreaterOrEqual(t, trimmed.Next, uint64(100))
	requireHolds(t, dir, trimmed.Next, 200)
}
