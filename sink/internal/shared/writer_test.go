package shared

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
