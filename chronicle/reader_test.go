package chronicle_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
)

var le = binary.LittleEndian

func TestReadsWhatJavaReadsAndOpensNothingForWriting(t *testing.T) {
	for _, name := range fixtures {
		t.Run(name, func(t *testing.T) {
			dir := fixture(t, name)
			defer sys.Intercept(func(c sys.Call, do func() error) error {
				require.Contains(t, []sys.Op{sys.OpOpen, sys.OpStat, sys.OpMap, sys.OpList}, c.Op)
				return do()
			})()
			require.True(t, chronicle.IsQueue(dir))
			requireSameAsJava(t, dir)
		})
	}
}

func TestGuessesTheRollCycleWithoutMetadata(t *testing.T) {
	dir := fixture(t, "v5")
	require.NoError(t, os.Remove(filepath.Join(dir, "metadata.cq4t")))
	r := open(t, dir)
	require.Equal(t, "FAST_DAILY", r.RollCycle().Name)
	got, err := readAll(r)
	require.NoError(t, err)
	require.Equal(t, readListing(t, dir).messages, got)
}

func read(t testing.TB, path string) []byte {
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	return b
}

func writeAt(t testing.TB, path string, offset int, b []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	require.NoError(t, err)
	_, err = f.WriteAt(b, int64(offset))
	require.NoError(t, err)
	require.NoError(t, f.Close())
}

// records returns the offsets of the messages in a file of the current release, and the offset behind the last record.
func records(file []byte) (messages []int, end int) {
	for w := le.Uint32(file); w != 0 && w>>31 == 0; w = le.Uint32(file[end:]) {
		if w>>30 == 0 {
			messages = append(messages, end)
		}
		end += 4 + (int(w<<2>>2)+3)&^3
	}
	return messages, end
}

func TestRefusals(t *testing.T) {
	replace := func(file, old, with string) func(string) {
		return func(dir string) {
			paths, _ := filepath.Glob(filepath.Join(dir, file))
			writeAt(t, paths[0], bytes.Index(read(t, paths[0]), []byte(old)), []byte(with))
		}
	}
	for want, change := range map[string]func(dir string){
		"WEEKLY":                     replace("*.cq4t", "yyyyMMdd'F'", "YYYY'WWW'ww"),
		"file names like":            replace("*.cq4t", "yyyyMMdd'F'", "yyyyDDDD'F'"),
		"data format 2":              replace("*.cq4", "dataFormat\xa1\x01", "dataFormat\xa1\x02"),
		"not that of a Chronicle":    replace("*.cq4", "indexing", "whatever"),
		"its header is missing":      func(dir string) { writeAt(t, cycleFiles(t, dir)[0], 0, make([]byte, 512)) },
		"copy.cq4\" does not belong": func(dir string) { writeAt(t, filepath.Join(dir, "copy.cq4"), 0, nil) },
		"no queue":                   func(dir string) { require.NoError(t, os.RemoveAll(dir)) },
	} {
		dir := fixture(t, "v5")
		change(dir)
		r, err := chronicle.Open(dir)
		if err == nil {
			_, err = readAll(r)
			require.NoError(t, r.Close())
		}
		require.ErrorContains(t, err, want)
	}
}

func TestABadLengthIsAnErrorWithItsPlaceAndYieldsNoRubbish(t *testing.T) {
	dir := fixture(t, "v5")
	path, want := cycleFiles(t, dir)[0], readListing(t, dir).messages
	file := read(t, path)
	offsets, _ := records(file)
	for i, offset := range offsets[:len(offsets)-1] {
		length := le.Uint32(file[offset:])
		swallowsNext := uint32(offsets[min(i+2, len(offsets)-1)] - offset - 4)
		for _, bad := range []uint32{0, 1 << 31, 3 << 30, 1 << 29, length + 5000, swallowsNext} {
			// Behind the last entry of the index, nothing counts the messages.
			if bad == swallowsNext && i+2 > (len(offsets)-1)/8*8 {
				continue
			}
			writeAt(t, path, offset, le.AppendUint32(nil, bad))
			r := open(t, dir)
			got, err := readAll(r)
			var damage *queue.DamageError
			require.ErrorAs(t, err, &damage, "message %d with the word %#x", i, bad)
			require.Equal(t, path, damage.File)
			require.GreaterOrEqual(t, damage.Offset, int64(offset))
			require.Equal(t, want[:len(got):len(got)], append([]seen{}, got...))
			require.Equal(t, want[len(got)].Index, damage.First)
			require.Greater(t, len(got), i-9)

			r.MoveTo(want[len(offsets)].Index)
			got, err = readAll(r)
			require.NoError(t, err)
			require.Equal(t, want[len(offsets):], got)
			require.NoError(t, r.Close())
		}
		writeAt(t, path, offset, file[offset:][:4])
	}
}

func TestACutFileKeepsTheMessagesBeforeTheCut(t *testing.T) {
	dir := fixture(t, "v5")
	path, want := cycleFiles(t, dir)[0], readListing(t, dir).messages
	offsets, _ := records(read(t, path))
	for i := len(offsets) - 1; i >= 0; i-- {
		for _, into := range []int{4, 2, 0} {
			require.NoError(t, os.Truncate(path, int64(offsets[i]+into)))
			got, err := readAll(open(t, dir))
			require.ErrorContains(t, err, "cut short")
			require.Equal(t, want[:i:i], append([]seen{}, got...))
		}
	}
}

func TestAFileCutUnderTheReaderIsAnError(t *testing.T) {
	dir := fixture(t, "v5")
	r := open(t, dir)
	_, _, err := r.TryNext()
	require.NoError(t, err)
	require.NoError(t, os.Truncate(cycleFiles(t, dir)[0], 0))
	for ok := true; ok; {
		_, ok, err = r.TryNext()
	}
	require.ErrorContains(t, err, "cut short")
}

func TestFollowsAWriter(t *testing.T) {
	dir := fixture(t, "v5")
	files := cycleFiles(t, dir)
	live := filepath.Join(dir, "20240101F.cq4")
	last := read(t, files[2])
	offsets, end := records(last)
	r := open(t, dir)
	require.NoError(t, r.MoveToEnd())
	requireNext := func(want string) {
		t.Helper()
		msg, _, err := r.TryNext()
		require.NoError(t, err)
		require.Equal(t, want, string(msg.Data))
	}

	writeAt(t, files[2], end, []byte("\x00\x00\x00\x80late"))
	requireNext("")
	// Files that were made ahead of time, with and without a header, do not finish the present one.
	empty := bytes.Clone(last[:offsets[0]])
	writePosition := bytes.Index(empty, le.AppendUint64(nil, uint64(offsets[len(offsets)-1])))
	clear(empty[writePosition:][:16])
	writeAt(t, live, 0, empty)
	writeAt(t, filepath.Join(dir, "20240105F.cq4"), 0, []byte{0, 0, 0, 0x80})
	requireNext("")
	writeAt(t, files[2], end, []byte{4, 0, 0, 0})
	requireNext("late")

	// The file grows far past its mapping, by way of a large record of metadata.
	const large = 1<<30 - 4
	writeAt(t, files[2], end+8, le.AppendUint32(nil, 1<<30|large))
	writeAt(t, files[2], end+12+large, le.AppendUint32(nil, 1<<30|large))
	writeAt(t, files[2], end+16+2*large, []byte("\x03\x00\x00\x00far\x00\x00\x00\x00\x80"))
	requireNext("far")

	// Its writer died in the middle of a message, and the next one went on in a later file.
	writeAt(t, live, offsets[0], []byte("\x04\x00\x00\x00next"))
	msg, err := r.Next(t.Context())
	require.NoError(t, err)
	require.Equal(t, "next", string(msg.Data))
	require.Equal(t, "2024-01-01T00:00:00Z", r.TimeOf(msg.Index).UTC().Format(time.RFC3339))

	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = r.Next(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, r.Close())
	_, _, err = r.TryNext()
	require.ErrorIs(t, err, queue.ErrClosed)
}

func FuzzFiles(f *testing.F) {
	for _, name := range []string{"v5", "v5-large", "v4"} {
		dir := fixture(f, name)
		metadata, _ := os.ReadFile(filepath.Join(dir, "metadata.cq4t"))
		path := cycleFiles(f, dir)[0]
		f.Add(bytes.TrimRight(metadata, "\x00"), bytes.TrimRight(read(f, path), "\x00"), uint16(9))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, metadata, file []byte, sequence uint16) {
		name := "20231116.cq4"
		if i := bytes.Index(metadata, []byte("yyyyMMdd'")); i >= 0 && i+9 < len(metadata) && metadata[i+9] >= 'A' {
			name = "20231116" + string(rune(metadata[i+9])) + ".cq4"
		}
		defer os.Remove(filepath.Join(dir, name))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "metadata.cq4t"), append(metadata[:len(metadata):len(metadata)], 0, 0, 0, 0, 0, 0, 0, 0), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), file, 0o600))
		_, _ = chronicle.Info(dir)
		r, err := chronicle.Open(dir)
		if err != nil {
			return
		}
		defer r.Close()
		got, _ := readAll(r)
		size := 0
		for i, msg := range got {
			size += 4 + msg.Length
			require.Equal(t, got[0].Index+uint64(i), msg.Index)
		}
		require.LessOrEqual(t, size, len(file))
		if len(got) > 0 {
			r.MoveTo(got[0].Index + uint64(sequence))
			for msg, err := range r.Backward() {
				require.True(t, err != nil || msg.Index < r.NextIndex())
			}
			_, _ = readAll(r)
		}
	})
}
