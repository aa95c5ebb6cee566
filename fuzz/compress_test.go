package fuzz

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

const compressibleCount = 300

// writeCompressible writes a closed queue of a few segments, of which the name billing has committed 10 messages.
func writeCompressible(t *testing.T, dir string) {
	testq.Write(t, dir, compressibleCount, appender.WithSegmentSize(12<<10))
	require.NoError(t, queue.SetTailer(dir, "billing", 10))
}

func compress(dir string) (queue.Compressed, error) {
	return queue.Compress(context.Background(), dir, 0, nil)
}

// requireCompressionFinishes checks that nothing is lost, and that one more run leaves nothing undone and nothing behind.
func requireCompressionFinishes(t *testing.T, dir string) {
	requireHolds(t, dir, 10, compressibleCount, tailer.Named("billing"))
	_, err := compress(dir)
	require.NoError(t, err)
	require.EqualValues(t, compressibleCount, testq.ExpectSound(t, dir).Messages)
	leftovers, _ := filepath.Glob(filepath.Join(dir, ".chronq-tmp-*"))
	require.Empty(t, leftovers)
	require.True(t, isCompressed(t, testq.Segments(t, dir)[0]))
}

func isCompressed(t *testing.T, path string) bool {
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	h, err := layout.ParseHeader(b)
	require.NoError(t, err)
	return h.Compressed
}

func TestCompressionLosesNothingAtEachCall(t *testing.T) {
	for _, f := range []fault{powerCut, kill, ioError, {err: syscall.ENOSPC, only: sys.OpWrite, repeats: 1000}} {
		atEachCall(t, f, func(t *testing.T, d *simDisk, f fault) *rig {
			r := newRig(t, d)
			writeCompressible(t, d.dir())
			var done queue.Compressed
			if attempt(t, r, f, func() (err error) {
				done, err = compress(d.dir())
				return err
			}) {
				for _, file := range done.Files {
					require.True(t, isCompressed(t, file), "what was reported is durable")
				}
			}
			requireCompressionFinishes(t, d.dir())
			return r
		})
	}
}

// TestCompressionKilledAtEachStep kills a real process before and after each call that changes something, under a live tailer.
func TestCompressionKilledAtEachStep(t *testing.T) {
	const variable = "CHRONQ_TEST_COMPRESS"
	if step, dir, isChild := strings.Cut(os.Getenv(variable), " "); isChild {
		left, _ := strconv.Atoi(step)
		countDown := func(c sys.Call) {
			if changes(c.Op) {
				if left--; left < 0 {
					die("killed")
				}
			}
		}
		sys.Intercept(func(c sys.Call, do func() error) error {
			countDown(c)
			defer countDown(c)
			return do()
		})
		_, err := compress(dir)
		must(err)
		die(finished)
	}
	testq.SkipIfEmulated(t, "it cannot start its own binary")
	for step, last := 0, ""; last != finished; step++ {
		dir := filepath.Join(testq.Scratch(t), "q")
		writeCompressible(t, dir)
		r := testq.Tailer(t, dir)
		testq.Expect(t, r, 0, 5)
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), fmt.Sprint(variable, "=", step, " ", dir))
		out, _ := child.CombinedOutput()
		last = strings.TrimSpace(string(out))
		require.Contains(t, []string{"killed", finished}, last)
		testq.Expect(t, r, 5, compressibleCount)
		testq.ExpectEnd(t, r)
		requireCompressionFinishes(t, dir)
	}
}

// compressedImage is the file of a small compressed segment, in parts that a fuzz target can change and then give sound checksums.
type compressedImage struct {
	name   string
	file   []byte
	header layout.Header
	table  layout.Table
	want   []string
}

func newCompressedImage(f *testing.F) compressedImage {
	dir := filepath.Join(f.TempDir(), "q")
	for epoch := range 2 { // the second gives the segment its origins, and a frame that is a block of its own
		a := testq.Appender(f, dir)
		testq.Fill(f, a, 60)
		_, err := a.AppendWithCheckpoint([][]byte{[]byte("with"), nil}, "name", []byte("value"))
		require.NoError(f, err)
		_, err = a.AppendAll([][]byte{make([]byte, epoch*layout.BlockSize), []byte("batch")})
		require.NoError(f, errors.Join(err, a.Close()))
	}
	done, err := compress(dir)
	require.NoError(f, err)
	m := compressedImage{name: filepath.Base(done.Files[0]), want: testq.ReadAll(f, dir)}
	m.file, err = os.ReadFile(done.Files[0])
	require.NoError(f, err)
	m.header, err = layout.ParseHeader(m.file)
	require.NoError(f, err)
	m.table, err = m.header.ReadTable(false, len(m.file), func(offset, n int) ([]byte, error) { return m.file[offset:][:n], nil })
	require.NoError(f, err)
	return m
}

// forged returns the file with noise in the decoded bytes of one block, or in the table, and with every checksum sound.
func (m compressedImage) forged(t *testing.T, block, at int, noise []byte) []byte {
	tableSize := layout.TableSize(len(m.table))
	table, blocks := bytes.Clone(m.file[layout.HeadSize:][:tableSize]), []byte{}
	for i, b := range m.table {
		stored := m.file[b.FileOffset:][:b.StoredSize]
		if i == block {
			plain, err := zstd.DecodeTo(nil, stored)
			require.NoError(t, err)
			xor(plain, at, noise)
			stored = zstd.EncodeTo(nil, plain)
			le.PutUint32(table[4+32*i+20:], uint32(len(stored)))
			le.PutUint32(table[4+32*i+28:], crc32.Update(uint32(m.header.Salt)^uint32(b.Offset), crc32.MakeTable(crc32.Castagnoli), stored))
		}
		blocks = append(blocks, stored...)
	}
	if block == len(m.table) {
		xor(table, at, noise)
	}
	forge(table, uint32(m.header.Salt))
	return bytes.Join([][]byte{m.file[:layout.HeadSize], table, blocks, table, m.file[:layout.HeaderSize]}, nil)
}

// FuzzCompressedSegment damages a compressed segment, which must never give a wrong message.
// With forgery it makes the checksums sound again, and then no reader may crash, hang or trust a size.
func FuzzCompressedSegment(f *testing.F) {
	m := newCompressedImage(f)
	for i := range 40 {
		f.Add(uint8(i), uint32(i*i*7), []byte{byte(i), 0x80 >> (i % 8)}, i%4 > 0)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, block uint8, at uint32, noise []byte, forgery bool) {
		file := bytes.Clone(m.file)
		if forgery {
			file = m.forged(t, int(block)%(len(m.table)+1), int(at), noise)
		} else if xor(file, int(at), noise); block%8 == 7 {
			file = file[:int(at)%len(file)]
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, m.name), file, 0o600))
		check := func(msg tailer.Message, err error) {
			if err == nil && !forgery {
				require.Equal(t, m.want[msg.Index], string(msg.Data))
			}
		}
		requireFewAllocations(t, func() {
			_, _ = queue.Verify(context.Background(), dir, nil)
			_, _ = queue.Info(dir)
			_, _ = queue.Checkpoints(dir)
			r, err := tailer.Open(dir)
			if err != nil {
				return
			}
			defer r.Close()
			for msg, err := range r.All() {
				check(msg, err)
			}
			_ = r.MoveTo(uint64(at) % uint64(len(m.want)))
			for msg, err := range r.Backward() {
				check(msg, err)
			}
		})
	})
}

func TestABlockCannotClaimMoreThanZstdCanMakeOfIt(t *testing.T) {
	h := layout.Header{Capacity: layout.MaxCapacity, Compressed: true}
	for _, c := range []struct {
		size, stored int
		sound        bool
	}{{1 << 20, 100, true}, {100 << 20, 100, false}, {200 << 20, 1 << 20, true}, {layout.MaxBlockSize + 4, 1 << 20, false}} {
		end := layout.Place{Offset: h.Start().Offset + c.size}
		front, _ := h.EncodeTable(layout.Table{{Place: h.Start(), StoredSize: c.stored}, {Place: end, StoredSize: 100}}, layout.Mark{Place: end, Sealed: true})
		_, err := h.ReadTable(false, 2<<20, func(offset, n int) ([]byte, error) { return front[offset:][:n], nil })
		require.Equal(t, c.sound, err == nil, c)
	}
}
