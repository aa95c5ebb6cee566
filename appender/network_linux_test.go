package appender_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func TestANetworkFileSystemIsRefused(t *testing.T) {
	t.Cleanup(func() { sys.Statfs = unix.Fstatfs })
	sys.Statfs = func(_ int, st *unix.Statfs_t) error {
		st.Type = unix.NFS_SUPER_MAGIC
		return nil
	}
	dir := t.TempDir()
	_, err := appender.Open(dir)
	assert.ErrorIs(t, err, queue.ErrNetworkFS)
	assert.ErrorContains(t, err, "nfs")
	assert.Empty(t, testq.Segments(t, dir))
}
