package appender_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func TestANetworkFileSystemIsRefused(t *testing.T) {
	reportFileSystem(t, unix.NFS_SUPER_MAGIC)
	dir := t.TempDir()
	_, err := appender.Open(dir)
	assert.ErrorIs(t, err, queue.ErrNetworkFS)
	assert.ErrorContains(t, err, "nfs")
	assert.Empty(t, testq.Segments(t, dir))
}

func reportFileSystem(t *testing.T, kind int64) {
	t.Cleanup(func() { sys.Statfs = unix.Fstatfs })
	sys.Statfs = func(_ int, st *unix.Statfs_t) error {
		st.Type = kind
		return nil
	}
}

func TestAUserWhoKnowsBetterMayWriteTo9p(t *testing.T) {
	reportFileSystem(t, unix.V9FS_MAGIC)
	dir := testq.Dir(t)
	_, err := appender.Open(dir)
	require.ErrorIs(t, err, queue.ErrNetworkFS)
	testq.Write(t, dir, 10, appender.WithAnyFileSystem())
	testq.Write(t, dir, 10, appender.WithAnyFileSystem())
	testq.Expect(t, testq.Tailer(t, dir), 0, 20)
}

// ignoreLocks makes every lock succeed, as it does through a mount of its own that passes none on.
func ignoreLocks(t *testing.T) {
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpLock {
			return nil
		}
		return do()
	}))
}

func TestALeaseKeepsAppendersApartWithoutLocks(t *testing.T) {
	reportFileSystem(t, unix.FUSE_SUPER_MAGIC)
	ignoreLocks(t)
	synctest.Test(t, func(t *testing.T) {
		dir := testq.Dir(t)
		a := testq.Appender(t, dir)
		testq.Fill(t, a, 10)
		_, err := appender.Open(dir)
		require.ErrorIs(t, err, queue.ErrLocked)
		require.NoError(t, a.Close())

		start := time.Now()
		testq.Write(t, dir, 10)
		assert.Less(t, time.Since(start), time.Second, "a released lease needs no waiting out")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "lease"), []byte("of a dead appender"), 0o600))
		testq.Write(t, dir, 10)
		testq.Expect(t, testq.Tailer(t, dir), 0, 30)
	})
}

func TestAnAppenderThatWasTakenOverAcknowledgesNothingMore(t *testing.T) {
	ignoreLocks(t)
	dir := t.TempDir()
	first := testq.Appender(t, dir, appender.WithSyncOnRequest())
	testq.Fill(t, first, 10)
	require.NoError(t, first.Sync())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "lease"), []byte("of an appender behind another mount"), 0o600))
	testq.Fill(t, first, 10)
	err := first.Sync()
	require.ErrorIs(t, err, queue.ErrFailed)
	assert.ErrorContains(t, err, "another appender took over")
	assert.EqualValues(t, 10, testq.Info(t, dir).Durable)
}
