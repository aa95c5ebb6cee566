package queue_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

var le = binary.LittleEndian

func mustCompress(t *testing.T, dir string) queue.Compressed {
	t.Helper()
	done, err := queue.Compress(t.Context(), dir, 0, nil)
	require.NoError(t, err)
	return done
}

// everything lists all that a reader can learn of a queue, in both directions and by moves.
func everything(t *testing.T, dir string) (facts []string) {
	r := testq.Tailer(t, dir)
	defer r.Close()
	note := func(m tailer.Message, err error) {
		facts = append(facts, fmt.Sprint(m.Position(), m.Time().UnixNano(), len(m.Data), string(m.Data[:min(len(m.Data), 200)]), err))
	}
	var some []tailer.Message
	for msg, err := range r.All() {
		if note(msg, err); err == nil && len(facts)%97 == 1 {
			some = append(some, msg)
		}
	}
	for msg, err := range r.Backward() {
		note(msg, err)
	}
	for _, msg := range some {
		for _, move := range []func() error{
			func() error { return r.MoveTo(msg.Index) },
			func() error { return r.MoveToTime(msg.Time()) },
			func() error { return r.MoveAfter(msg.Position()) },
			func() error { return r.Search(func(m tailer.Message) bool { return m.Index < msg.Index }) },
		} {
			require.NoError(t, move())
			got, ok, err := r.TryNext()
			if note(got, err); ok {
				facts = append(facts, fmt.Sprint(r.Source()))
			}
		}
	}
	info, report := testq.Info(t, dir), testq.ExpectSound(t, dir)
	checkpoints, err := queue.Checkpoints(dir)
	require.NoError(t, err)
	for _, named := range info.Tailers {
		facts = append(facts, fmt.Sprint(named.Name, named.Next, named.Err))
	}
	return append(facts, fmt.Sprint(info.ID, info.Epoch, info.First, info.Next, info.Durable, info.FirstTime, info.LastTime, report.Messages, report.Gaps, checkpoints))
}

func requireSameFacts(t *testing.T, want, got []string) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		require.Equal(t, want[i], got[i], "fact %d", i)
	}
	require.Equal(t, len(want), len(got))
}

func logLine(i int) []byte {
	return fmt.Appendf(nil, "%08d GET /orders/%d 200 %s", i, i%977, strings.Repeat("-", 60+i%90))
}

// writeOfEveryKind writes single messages, batches, a huge message and checkpoints, in several epochs, with a clock that is set back.
func writeOfEveryKind(t *testing.T, dir string) {
	clock := testq.NewClock(time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC))
	for epoch := range 4 {
		a := testq.Appender(t, dir, appender.WithClock(clock.Now), appender.WithSegmentSize(2<<20))
		for i := range []int{20, 30, 9000, 10}[epoch] { // the first three epochs share a segment
			clock.Add(time.Duration(i%3) * 1234)
			var err error
			switch {
			case i == 8000:
				clock.Add(-time.Hour)
				_, err = a.Append(bytes.Repeat([]byte("huge"), layout.BlockSize))
			case i%500 == 7:
				_, err = a.AppendWithCheckpoint([][]byte{logLine(i), nil}[:i%3], fmt.Sprint("name", epoch), logLine(i))
			case i%50 == 9:
				_, err = a.AppendAll(slices.Repeat([][]byte{logLine(i), nil}, 20))
			default:
				_, err = a.Append(logLine(i))
			}
			require.NoError(t, err)
		}
		require.NoError(t, a.Close())
	}
	require.NoError(t, queue.SetTailer(dir, "billing", 5000))
}

func TestCompressedQueuesReadAsBefore(t *testing.T) {
	for name, write := range map[string]func(t *testing.T, dir string){
		"every kind of frame": writeOfEveryKind,
		"gaps": func(t *testing.T, dir string) {
			damaged := filepath.Join(t.TempDir(), "damaged")
			writeOfEveryKind(t, damaged)
			testq.Overwrite(t, testq.Segments(t, damaged)[0], 300_000, bytes.Repeat([]byte("?"), 5000))
			report, err := queue.Repair(t.Context(), damaged, dir, nil)
			require.NoError(t, err)
			require.NotEmpty(t, report.Gaps)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := testq.Dir(t)
			write(t, dir)
			want := everything(t, dir)
			done := mustCompress(t, dir)
			require.Subset(t, done.Files, testq.Segments(t, dir)[:2])
			require.Less(t, done.After*5, done.Before)
			requireSameFacts(t, want, everything(t, dir))
			require.Empty(t, mustCompress(t, dir).Files)

			plain := testq.Dir(t)
			_, err := queue.Repair(t.Context(), dir, plain, nil)
			require.NoError(t, err)
			requireSameFacts(t, want, everything(t, plain))

			checkpoints, err := queue.Checkpoints(dir)
			require.NoError(t, err)
			a := testq.Appender(t, dir)
			require.Equal(t, checkpoints, a.Checkpoints())
			require.Equal(t, testq.Info(t, plain).Next, a.NextIndex())
		})
	}
}

// versionOneSegment returns a sealed, full segment of format version 1, whose frames grow in the copy.
func versionOneSegment(t *testing.T) []byte {
	old, err := os.ReadFile("testdata/v1/000000000001-20270101T000000.cq")
	require.NoError(t, err)
	h, err := layout.ParseHeader(old)
	require.NoError(t, err)
	h.Capacity = 1 << 20
	mem, at := make([]byte, h.Capacity), h.Start()
	h.PutHead(mem)
	for ; at.Offset+200 < layout.Room(h.Capacity); at.Index++ {
		msg, millis := logLine(int(at.Index))[:40], uint32(at.Index/10)
		word := uint32(layout.KindMessage)<<28 | uint32(len(msg))
		summed := append(le.AppendUint32(le.AppendUint32(nil, uint32(at.Index)), millis), msg...)
		sum := crc32.Update(uint32(h.Salt)^uint32(at.Offset)^word, crc32.MakeTable(crc32.Castagnoli), summed)
		at.Time = h.BaseTime + int64(millis)*1e6
		if i := at.Offset / layout.Stride; le.Uint32(mem[layout.EntryOffset(i):]) == 0 {
			entry := h.EncodeEntry(at)
			copy(mem[layout.EntryOffset(i):], entry[:])
		}
		at.Offset += copy(mem[at.Offset:], append(le.AppendUint32(le.AppendUint32(nil, word), sum), summed...))
	}
	h.PublishEnd(mem, at, layout.Link{})
	mark, offset := h.EncodeMark(layout.Mark{Place: at, Sealed: true}, 0)
	copy(mem[offset:], mark)
	return mem[:at.Offset+layout.EndFrameSize]
}

func TestSegmentsOfVersionOneAreCompressedToo(t *testing.T) {
	dir := testq.Dir(t)
	path := filepath.Join(dir, "000000000001-20270101T000000.cq")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(path, versionOneSegment(t), 0o600))
	want := everything(t, dir)
	require.Equal(t, []string{path}, mustCompress(t, dir).Files)
	requireSameFacts(t, want, everything(t, dir))

	compressed, err := os.ReadFile(path)
	require.NoError(t, err)
	require.EqualValues(t, 2, le.Uint32(compressed[8:]), "the version, which a reader of version 1 refuses")
}

func TestCompressLeavesWhatIsLiveNewOrRandom(t *testing.T) {
	dir, clock := testq.Dir(t), testq.NewClock(time.Now().Add(-2*time.Hour))
	a := testq.Appender(t, dir, appender.WithClock(clock.Now), appender.WithCycle(roll.Weekly), appender.WithFileMode(0o600))
	noise := make([]byte, 100_000)
	rand.Read(noise)
	for _, msg := range [][]byte{noise, make([]byte, 100_000), make([]byte, 100_000), make([]byte, 100_000)} {
		require.NoError(t, a.Roll())
		_, err := a.Append(msg)
		require.NoError(t, err)
		clock.Add(40 * time.Minute)
	}
	require.NoError(t, a.Sync())
	files := testq.Segments(t, dir)
	done, err := queue.Compress(t.Context(), dir, time.Hour, nil)
	require.NoError(t, err)
	require.Equal(t, files[:1], done.Unchanged)
	require.Equal(t, files[1:2], done.Files)
	require.Equal(t, files[2:3], mustCompress(t, dir).Files)
	info, err := os.Stat(files[1])
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
	testq.Fill(t, a, 1)
}

// compressedLines returns a queue of one compressed segment, with 20 blocks or so.
func compressedLines(t *testing.T) (dir, file string, count uint64) {
	dir, count = filepath.Join(t.TempDir(), "q"), 32_000
	a := testq.Appender(t, dir)
	for i := range int(count) {
		_, err := a.Append(logLine(i))
		require.NoError(t, err)
	}
	require.NoError(t, a.Close())
	return dir, mustCompress(t, dir).Files[0], count
}

func TestDamageToACompressedSegmentCostsOneBlockAtMost(t *testing.T) {
	dir, file, count := compressedLines(t)
	sound, err := os.ReadFile(file)
	require.NoError(t, err)
	const perBlock = layout.BlockSize / 100
	offsets := []int{0, layout.MarkOffset(0), layout.HeadSize, layout.HeadSize + 40, len(sound) - 1, len(sound) - 100, len(sound) - 120}
	for offset := layout.HeadSize + 1000; offset < len(sound); offset += len(sound) / 8 {
		offsets = append(offsets, offset)
	}
	for _, offset := range offsets {
		testq.Overwrite(t, file, int64(offset), []byte{^sound[offset]})
		repaired := filepath.Join(t.TempDir(), "repaired")
		report, err := queue.Repair(t.Context(), dir, repaired, nil)
		require.NoError(t, err)
		require.Len(t, report.Damage, 1, "offset %d", offset)
		damage := report.Damage[0]
		require.Equal(t, count-(damage.Next-damage.First), testq.ExpectSound(t, repaired).Messages)
		if offset < layout.HeadSize+1000 || offset > len(sound)-200 {
			require.Equal(t, count, report.Messages, "offset %d", offset)
		} else {
			require.InDelta(t, perBlock/2, damage.Next-damage.First, perBlock/2-1)
			require.InDelta(t, offset, damage.Offset, float64(len(sound)/10))

			r := testq.Tailer(t, dir)
			for _, err = range r.All() {
				continue
			}
			require.Equal(t, damage, requireDamage(t, err))
			require.NoError(t, r.MoveTo(damage.Next))
			msg, _, err := r.TryNext()
			require.NoError(t, err)
			require.True(t, damage.Next == count || bytes.Equal(logLine(int(damage.Next)), msg.Data))
		}
		testq.Overwrite(t, file, int64(offset), sound[offset:][:1])
	}

	// The head and the first table are gone together, and then the second half of the file.
	testq.Overwrite(t, file, 0, make([]byte, layout.HeadSize+100))
	require.Equal(t, count, testq.Verify(t, dir).Messages)
	require.NoError(t, os.WriteFile(file, sound[:len(sound)/2], 0o600))
	report := testq.Verify(t, dir)
	require.InDelta(t, count/2, report.Messages, 2*perBlock)
	require.ErrorContains(t, report.Damage[0], "cut short")
	require.Equal(t, count, report.Damage[0].Next)
}

func requireDamage(t *testing.T, err error) *queue.DamageError {
	damage, ok := errors.AsType[*queue.DamageError](err)
	require.True(t, ok, err)
	return damage
}

func TestAMoveDecodesAtMostTwoBlocks(t *testing.T) {
	dir, _, count := compressedLines(t)
	r := testq.Tailer(t, dir)
	times := map[uint64]time.Time{}
	for msg, err := range r.All() {
		require.NoError(t, err)
		times[msg.Index] = msg.Time()
	}
	// Each block is decoded into new memory, so the allocations count the blocks.
	allocated := func() uint64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.TotalAlloc
	}
	// Moves to neighbouring blocks must not be taken for reading in a row.
	for index := uint64(0); index < count; index += 701 {
		for _, move := range []func() error{func() error { return r.MoveTo(index) }, func() error { return r.MoveToTime(times[index]) }} {
			before := allocated()
			require.NoError(t, move())
			_, ok, _ := r.TryNext()
			require.True(t, ok)
			runtime.Gosched()
			require.Less(t, allocated()-before, uint64(3*layout.BlockSize))
		}
	}
}

func TestOldDataOfACompressedSegmentStaysWhatItWas(t *testing.T) {
	dir, _, _ := compressedLines(t)
	r := testq.Tailer(t, dir)
	var kept [][]byte
	for msg, ok, _ := r.TryNext(); ok; msg, ok, _ = r.TryNext() {
		kept = append(kept, msg.Data)
	}
	for i, data := range kept {
		require.True(t, bytes.Equal(logLine(i), data), i)
	}
}

func TestCompressKeepsADamagedSegmentAndACopyThatDiffers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "q")
	writeOfEveryKind(t, dir)
	files := testq.Segments(t, dir)
	restore := sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpSync && strings.Contains(c.Path, "compress") {
			testq.Overwrite(t, c.Path, 5000, []byte("the disk got this wrong"))
		}
		return do()
	})
	done, err := queue.Compress(t.Context(), dir, 0, nil)
	restore()
	require.ErrorContains(t, err, "does not read back")
	require.Empty(t, done.Files)
	testq.ExpectSound(t, dir)

	testq.Overwrite(t, files[0], 300_000, []byte("????"))
	done, err = queue.Compress(t.Context(), dir, 0, nil)
	require.Equal(t, files[0], requireDamage(t, err).File)
	require.Contains(t, done.Files, files[1])
	leftovers, _ := filepath.Glob(filepath.Join(dir, ".chronq-tmp-*"))
	require.Empty(t, leftovers)
}

func TestTheSwapYieldsToATrimOrAnOpenThatCameBetween(t *testing.T) {
	for name, between := range map[string]func(t *testing.T, dir string) (first, next uint64){
		"trim": func(t *testing.T, dir string) (uint64, uint64) {
			a := testq.Appender(t, dir)
			require.NoError(t, a.Roll())
			testq.Fill(t, a, 100)
			require.NoError(t, a.Close())
			trimmed, err := queue.Trim(dir, roll.Retention{MaxBytes: 1})
			require.NoError(t, err)
			return trimmed.Next, 600
		},
		"open": func(t *testing.T, dir string) (uint64, uint64) {
			testq.Fill(t, testq.Appender(t, dir), 100)
			require.Len(t, testq.Segments(t, dir), 1)
			return 0, 600
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := testq.Dir(t)
			testq.Write(t, dir, 500)
			var first, next uint64
			var came atomic.Bool
			defer sys.Intercept(func(c sys.Call, do func() error) error {
				if c.Op == sys.OpRemove && strings.Contains(c.Path, "compress") && next == 0 {
					return nil // an Open that had listed the directory a moment earlier would leave the copy too
				}
				if c.Op == sys.OpLock && filepath.Base(c.Path) == "tailers" && !came.Swap(true) {
					first, next = between(t, dir)
				}
				return do()
			})()
			mustCompress(t, dir)
			r := testq.Tailer(t, dir)
			testq.Expect(t, r, first, next)
			testq.ExpectEnd(t, r)
		})
	}
}

func TestTailersFollowWhileSegmentsAreCompressedTrimmedAndReopened(t *testing.T) {
	const rounds, each = 30, 700
	dir := testq.Dir(t)
	testq.Write(t, dir, 0)
	require.NoError(t, queue.SetTailer(dir, "slow", 0))
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	var readers, workers sync.WaitGroup
	var compressed atomic.Int64
	failures := make(chan error, 10)
	r := testq.Tailer(t, dir, tailer.Named("slow"))
	readers.Go(func() {
		for index := uint64(0); index < rounds*each; index++ {
			msg, err := r.Next(ctx)
			if err == nil && index%500 == 0 {
				err = r.Commit()
			}
			if err != nil || string(msg.Data) != testq.Message(index) {
				failures <- fmt.Errorf("at %d, read %d: %w", index, msg.Index, err)
				return
			}
		}
	})
	for range 2 {
		workers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				done, err := queue.Compress(context.Background(), dir, 0, nil)
				if compressed.Add(int64(len(done.Files))); err == nil {
					_, err = queue.Trim(dir, roll.Retention{Consumed: true})
				}
				if err != nil {
					failures <- err
					return
				}
			}
		})
	}
	for range rounds {
		testq.Write(t, dir, each, appender.WithSegmentSize(128<<10))
	}
	readers.Wait()
	require.Eventually(t, func() bool { return compressed.Load() > 0 || len(failures) > 0 }, time.Minute, time.Millisecond)
	stop()
	workers.Wait()
	close(failures)
	require.NoError(t, <-failures)
}

func TestSizeLimitsCountCompressedBytes(t *testing.T) {
	dir := testq.Dir(t)
	writeOfEveryKind(t, dir)
	require.NoError(t, queue.RemoveTailer(dir, "billing"))
	limit := roll.Retention{MaxBytes: 1 << 20}
	plan, err := queue.PlanTrim(dir, limit)
	require.NoError(t, err)
	require.NotZero(t, plan.Next)
	mustCompress(t, dir)
	trimmed, err := queue.Trim(dir, limit)
	require.NoError(t, err)
	require.Zero(t, trimmed.Next)
}
