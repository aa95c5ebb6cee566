package chronicle_test

import (
	"context"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// copied returns the messages of a chronq queue, without their indexes.
func copied(t *testing.T, dir string) (all []seen) {
	r, err := tailer.Open(dir)
	require.NoError(t, err)
	defer r.Close()
	for msg, err := range r.All() {
		require.NoError(t, err)
		all = append(all, seen{0, msg.UnixMilli, len(msg.Data), crc32.ChecksumIEEE(msg.Data)})
	}
	return all
}

func withoutIndexes(messages []seen) []seen {
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].Index = 0
	}
	return messages
}

func places(t *testing.T, dir string) map[string]int {
	s, err := queue.Info(dir)
	require.NoError(t, err)
	places := map[string]int{}
	for _, named := range s.Tailers {
		places[named.Name] = int(named.Next)
	}
	return places
}

func mustImport(t *testing.T, from, to string, opts chronicle.ImportOptions) int {
	t.Helper()
	done, err := chronicle.Import(t.Context(), from, to, opts)
	require.NoError(t, err)
	return int(done.Messages)
}

// importOneCycle stops an import of a fixture after its first append.
func importOneCycle(t *testing.T, from, to string) int {
	ctx, cancel := context.WithCancel(t.Context())
	done, err := chronicle.Import(ctx, from, to, chronicle.ImportOptions{Progress: func(_, _ uint64) { cancel() }})
	cancel()
	require.ErrorIs(t, err, context.Canceled)
	return int(done.Messages)
}

func TestImportCopiesBytesTimesAndTailersOnce(t *testing.T) {
	for _, name := range fixtures {
		from, to := fixture(t, name), testq.Dir(t)
		want := readListing(t, from)
		first := importOneCycle(t, from, to)
		require.Equal(t, len(want.messages)-first, mustImport(t, from, to, chronicle.ImportOptions{}))

		require.NoError(t, os.Rename(from, from+"-moved"))
		require.Zero(t, mustImport(t, from+"-moved", to, chronicle.ImportOptions{}))
		require.Equal(t, withoutIndexes(want.messages), copied(t, to))
		require.Equal(t, want.tailers, places(t, to))
	}
}

func TestImportPlacesTailersAmongOtherMessagesAndNeverBack(t *testing.T) {
	from, to := fixture(t, "v5"), testq.Dir(t)
	want := readListing(t, from)
	for range 3 {
		a, err := appender.Open(to)
		require.NoError(t, err)
		_, err = a.Append([]byte("from elsewhere"))
		require.NoError(t, err)
		require.NoError(t, a.Close())
		importOneCycle(t, from, to)
	}
	require.Equal(t, map[string]int{"fresh": 1, "halfway": want.tailers["halfway"] + 2, "done": len(want.messages) + 3}, places(t, to))

	require.NoError(t, queue.SetTailer(to, "fresh", 7))
	require.NoError(t, os.Remove(cycleFiles(t, from)[0]))
	mustImport(t, from, to, chronicle.ImportOptions{})
	require.Equal(t, 7, places(t, to)["fresh"])
}

func TestImportRefusesAnotherSourceUnlessItHasItsOwnName(t *testing.T) {
	first, second, to := fixture(t, "v5"), fixture(t, "v4"), testq.Dir(t)
	mustImport(t, first, to, chronicle.ImportOptions{})
	_, err := chronicle.Import(t.Context(), second, to, chronicle.ImportOptions{})
	require.ErrorIs(t, err, chronicle.ErrOtherSource)
	mustImport(t, second, to, chronicle.ImportOptions{Name: "second"})
	require.Equal(t, withoutIndexes(append(readListing(t, first).messages, readListing(t, second).messages...)), copied(t, to))

	_, err = chronicle.Import(t.Context(), first, first, chronicle.ImportOptions{})
	require.ErrorContains(t, err, "a directory of its own")
	require.True(t, chronicle.IsQueue(first))
}

func TestImportStopsAtDamageAndGoesOnBehindIt(t *testing.T) {
	from, to := fixture(t, "v5"), testq.Dir(t)
	path, want := cycleFiles(t, from)[0], readListing(t, from)
	offsets, _ := records(read(t, path))
	writeAt(t, path, offsets[20], []byte{0, 0, 0, 0x20})
	_, err := chronicle.Import(t.Context(), from, to, chronicle.ImportOptions{})
	var damage *queue.DamageError
	require.ErrorAs(t, err, &damage)

	mustImport(t, from, to, chronicle.ImportOptions{From: damage.Next})
	require.Equal(t, withoutIndexes(slices.Delete(want.messages, 16, 24)), copied(t, to))
	require.Equal(t, want.tailers["halfway"]-8, places(t, to)["halfway"])
}

func TestImportFollows(t *testing.T) {
	from, to := fixture(t, "v5"), testq.Dir(t)
	want, last, aside := readListing(t, from), cycleFiles(t, from)[2], filepath.Join(t.TempDir(), "aside")
	require.NoError(t, os.Rename(last, aside))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var count atomic.Uint64
	result := make(chan error, 1)
	go func() {
		_, err := chronicle.Import(ctx, from, to, chronicle.ImportOptions{Follow: true, Progress: func(n, _ uint64) { count.Store(n) }})
		result <- err
	}()
	require.Eventually(t, func() bool { return count.Load() > uint64(want.tailers["halfway"]) }, time.Minute, time.Millisecond)
	require.NoError(t, os.Rename(aside, last))
	require.Eventually(t, func() bool { return places(t, to)["done"] == len(want.messages) }, time.Minute, 10*time.Millisecond)
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	require.Equal(t, withoutIndexes(want.messages), copied(t, to))
}
