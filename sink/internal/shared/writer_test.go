package shared

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// openPair returns the appender's holder, and a writer that is connected to it.
func openPair(t *testing.T, dir string) (*holder, *Writer) {
	var writers [2]*Writer
	for i := range writers {
		w, err := Open(dir)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, w.Close(context.Background())) })
		_, err = w.awaitLink(t.Context())
		require.NoError(t, err)
		writers[i] = w
	}
	l, _ := writers[0].awaitLink(t.Context())
	return l.(*holder), writers[1]
}

func batch(number uint64, msg string) *delivery.Pending {
	p := &delivery.Pending{Number: number}
	p.Add([]byte(msg))
	return p
}

func TestALostBatchIsReportedOnceByTheNextSync(t *testing.T) {
	ctx := t.Context()
	h, w := openPair(t, testq.Dir(t))
	require.NoError(t, w.Append(ctx, batch(1, "kept")))
	name := CheckpointPrefix + w.id.String()
	// Setting the checkpoint back stands for a recovery that finds less than was appended.
	appendAndLose := func(number uint64) {
		before, _ := h.appender.Checkpoint(name)
		require.NoError(t, w.Append(ctx, batch(number, "lost")))
		_, err := h.appender.AppendWithCheckpoint(nil, name, before)
		require.NoError(t, err)
	}

	appendAndLose(2)
	require.ErrorIs(t, w.Sync(ctx), queue.ErrFailed)
	require.NoError(t, w.Append(ctx, batch(3, "kept")))
	require.NoError(t, w.Sync(ctx))

	appendAndLose(4)
	require.NoError(t, w.Append(ctx, batch(5, "kept")))
	require.ErrorContains(t, w.Sync(ctx), "lost", "a later batch does not hide the loss")
	require.NoError(t, w.Sync(ctx))
}

func TestAMalformedBatchIsRefusedAndTheWriterGoesOn(t *testing.T) {
	dir := testq.Dir(t)
	_, w := openPair(t, dir)
	require.ErrorIs(t, w.Append(t.Context(), &delivery.Pending{Number: 1, Data: []byte("\x09\x00\x00\x00short")}), queue.ErrBadBatch)
	require.NoError(t, w.Append(t.Context(), batch(2, "whole")))
	assert.Equal(t, []string{"whole"}, testq.ReadAll(t, dir))
}

func TestAWriterMakesItsDeletedFileAgain(t *testing.T) {
	dir := testq.Dir(t)
	_, w := openPair(t, dir)
	path := lifeFilePath(dir, w.id.String())
	require.NoError(t, os.Remove(path))
	require.NoError(t, w.Append(t.Context(), batch(1, "a")))
	assert.FileExists(t, path)
	assert.Equal(t, []string{"a"}, testq.ReadAll(t, dir))
}

func TestAWriterWaitsForAHolderThatTookItsNewFileForADeadOne(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 1)
	w := &Writer{dir: dir}
	defer w.removeLifeFile()
	path := lifeFilePath(dir, w.id.String())
	var holders *sys.File
	restore := sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpLock && c.Path == path && holders == nil {
			holders, _ = sys.OpenWritable(path)
			_, _ = holders.TryLock()
		}
		return do()
	})
	defer restore()
	require.ErrorIs(t, w.ensureLifeFile(), errTryAgain)
	require.ErrorIs(t, w.ensureLifeFile(), errTryAgain, "the holder would remove a second file in place of the first")
	require.NoError(t, os.Remove(path))
	holders.Close()
	require.NoError(t, w.ensureLifeFile())
	assert.False(t, isDead(dir, w.id.String()))
}

func TestWritersCanJoinAfterTheSocketWasDeleted(t *testing.T) {
	dir := testq.Dir(t)
	_, old := openPair(t, dir)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	require.NoError(t, old.Append(ctx, batch(1, "a")))
	require.NoError(t, os.Remove(filepath.Join(dir, socketName)))
	w, err := Open(dir)
	require.NoError(t, err)
	defer func() { assert.NoError(t, w.Close(ctx)) }()
	require.NoError(t, w.Append(ctx, batch(1, "b")))
	require.NoError(t, old.Append(ctx, batch(2, "c")))
	assert.Equal(t, []string{"a", "b", "c"}, testq.ReadAll(t, dir))
}
