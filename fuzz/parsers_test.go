package fuzz

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/roll"
)

// Random bytes never pass a checksum. So each target also damages a sound
// record, which must not pass, or forges the checksum, to reach the code behind it.

var le = binary.LittleEndian

// forge ends a record with its checksum.
func forge(record []byte, seed uint32) {
	n := len(record) - 4
	le.PutUint32(record[n:], crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), record[:n]))
}

// xor mixes noise into b from a place on, and reports whether that changed it.
func xor(b []byte, at int, noise []byte) (changed bool) {
	for i, c := range noise[:min(len(noise), len(b))] {
		b[(at+i)%len(b)] ^= c
		changed = changed || c != 0
	}
	return changed
}

const guardedSize = 64 << 10

// guardedMemory returns memory right before a page that faults, so that assembly cannot pass its end unseen.
func guardedMemory(f *testing.F) []byte {
	mem, err := unix.Mmap(-1, 0, 2*guardedSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(f, err)
	f.Cleanup(func() { _ = unix.Munmap(mem) })
	require.NoError(f, unix.Mprotect(mem[guardedSize:], unix.PROT_NONE))
	return mem[:guardedSize:guardedSize]
}

// readFrame is Frame.Read, checked against the fast path, Run.Take.
func readFrame(t *testing.T, mem []byte, salt uint64, p layout.Place) (layout.Frame, error) {
	var frame layout.Frame
	err := frame.Read(&layout.Header{Salt: salt}, mem, p)
	msgs := make([]layout.Message, 4)
	run, after := layout.Run{Mem: mem, Header: &layout.Header{Salt: salt}, Next: p.Index}, p
	taken := run.Take(&after, msgs)
	if err == nil && frame.Kind == layout.KindMessage {
		require.Equal(t, 1, taken)
		require.Equal(t, frame.Body, msgs[0].Data)
		require.Equal(t, frame.After(), after)
	} else if p.Index != math.MaxUint64 { // which only Frame.Read refuses, and no queue reaches
		require.Zero(t, taken)
	}
	return frame, err
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("hello, world"), uint8(layout.KindMessage), uint64(1), uint64(7), uint16(0), []byte{})
	f.Add(bytes.Repeat([]byte("long"), 200), uint8(layout.KindMessage), uint64(2), uint64(1<<32), uint16(3), []byte{0x0f})
	f.Add([]byte("\x02\x00\x00\x00\x01\x00\x00\x00a\x00\x00\x00\x00"), uint8(layout.KindBatch), uint64(3), uint64(0), uint16(0), []byte{})
	f.Add(layout.Gap(math.MaxUint64).Body, uint8(layout.KindGap), uint64(4), uint64(9), uint16(0), []byte{})
	f.Add(make([]byte, layout.EndFrameSize-layout.FrameHeaderSize), uint8(layout.KindEnd), uint64(5), uint64(9), uint16(0), []byte{})
	f.Add([]byte("\x01\x00\x00\x00\x01\x00\x00\x00a\x01\x00\x01\x00\x00\x00nv\x08\x00\x00\x00"), uint8(layout.KindCheckpoint), uint64(6), uint64(9), uint16(0), []byte{})
	f.Add([]byte("\x00\x00\x00\x00\xff\xff\xff\xff"), uint8(layout.KindCheckpoint), uint64(7), uint64(9), uint16(0), []byte{})
	f.Add(layout.OriginsBody([]layout.Origin{{Epoch: 1, EpochFirst: 2, Salt: 3}}), uint8(layout.KindOrigins), uint64(8), uint64(9), uint16(0), []byte{})
	arena := guardedMemory(f)
	f.Fuzz(func(t *testing.T, body []byte, kind uint8, salt, index uint64, at uint16, noise []byte) {
		body = body[:min(len(body), 4096)]
		p := layout.Place{Offset: int(at % 16 * 4), Index: index, Time: int64(salt)}
		end := p.Offset + layout.FrameSize(len(body))
		written := make([]byte, end+4)
		copy(written[:p.Offset], noise)
		fused := bytes.Clone(written)
		pen := layout.FrameWriter{Mem: written, Salt: salt, At: p}
		copy(pen.Body(len(body)), body)
		pen.Publish(layout.Kind(kind%16), len(body))
		mem := arena[len(arena)-end:]
		copy(mem, written)

		frame, err := readFrame(t, mem, salt, p)
		if layout.Kind(kind%16) == layout.KindMessage && index != math.MaxUint64 {
			require.NoError(t, err)
			(&layout.FrameWriter{Mem: fused, Salt: salt, At: p}).PublishMessage(body)
			require.Equal(t, written, fused)
		}
		if err == nil {
			require.Equal(t, p, frame.Place)
			require.Equal(t, string(body[:len(body)-checkpointTail(frame)]), string(frame.Body))
			require.GreaterOrEqual(t, frame.After().Index, index)
		}
		if err == nil && frame.Kind == layout.KindBatch {
			count, rest := uint64(0), layout.Messages(frame.Body)
			for len(rest) >= 4 && uint64(le.Uint32(rest)) <= uint64(len(rest)-4) {
				_, rest, _ = packed.Cut(rest)
				count++
			}
			require.Equal(t, len(rest) == 0 && count == frame.Count, layout.AddsUp(layout.Messages(frame.Body), frame.Count))
			run, after := layout.Run{Batch: layout.Messages(frame.Body), Next: index, Header: &layout.Header{}}, frame.After()
			for run.Take(&after, make([]layout.Message, 3)) > 0 {
			}
			require.Equal(t, min(count, frame.Count), run.Next-index)
		}

		_, err = readFrame(t, mem, salt+1, p)
		require.Error(t, err, "a frame of another segment passed")
		_, err = readFrame(t, mem[:end-4], salt, p)
		require.Error(t, err, "a frame that was cut short passed")
		if xor(mem[p.Offset:], int(at), noise) {
			_, err = readFrame(t, mem, salt, p)
			require.Error(t, err, "a damaged frame passed")
			_, found := (&layout.Header{Salt: salt}).Resync(mem, layout.Place{Index: index})
			require.False(t, found, "the search behind damage found a frame that nobody wrote")
		}
	})
}

// checkpointTail returns how many bytes of a frame's stored body lie behind its batch.
func checkpointTail(f layout.Frame) int {
	if f.Changes == nil {
		return 0
	}
	return len(f.Changes) + 4
}

func putEntry(h *layout.Header, mem []byte, p layout.Place) {
	entry := h.EncodeEntry(p)
	copy(mem[layout.EntryOffset(p.Offset/layout.Stride):], entry[:])
}

// FuzzCheckpointChanges checks that whatever parses as changes to checkpoints encodes to the same bytes again.
func FuzzCheckpointChanges(f *testing.F) {
	f.Add(layout.AppendChange(layout.AppendChange(nil, "name", []byte("value"), false), "gone", nil, true))
	f.Add([]byte("\xff\xff\xfe\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, changes []byte) {
		var again []byte
		whole := layout.EachChange(changes, func(name, value []byte, remove bool) {
			again = layout.AppendChange(again, string(name), value, remove)
		})
		require.True(t, bytes.HasPrefix(changes, again))
		require.Equal(t, len(again) == len(changes), whole)
		requireFewAllocations(t, func() { require.Equal(t, whole, new(store.Checkpoints).Apply(changes)) })
	})
}

func sampleHeader() layout.Header {
	return layout.Header{Number: 3, Epoch: 2, EpochFirst: 5, First: 9, BaseTime: 1, Salt: 77, Capacity: 4 * layout.Stride}
}

func FuzzSegmentHeader(f *testing.F) {
	f.Add(uint16(0), []byte{}, false)
	f.Add(uint16(8), []byte{3}, true)
	f.Add(uint16(80), []byte{0xff, 0xff, 0xff, 0xff}, true)
	f.Add(uint16(layout.MarkOffset(1)), []byte{1, 0, 0, 0x80}, true)
	f.Fuzz(func(t *testing.T, at uint16, noise []byte, forged bool) {
		want := sampleHeader()
		head := want.Head()
		older := layout.Mark{Place: want.Start()}
		newer := layout.Mark{Place: layout.Place{Offset: layout.Stride, Index: 50, Time: 4}, Sealed: true}
		var slots [][]byte
		for slot, m := range []layout.Mark{older, newer} {
			b, offset := want.EncodeMark(m, slot)
			slots = append(slots, head[offset:][:copy(head[offset:], b)])
		}
		xor(head, int(at), noise)
		if forged {
			forge(head[:layout.HeaderSize], 0)
			forge(slots[0], uint32(want.Salt))
			forge(slots[1], uint32(want.Salt))
		}
		_, _ = layout.ParseHeader(noise)
		h, err := layout.ParseHeader(head)
		if err != nil {
			require.NotEqual(t, want.Head()[:layout.HeaderSize], head[:layout.HeaderSize])
			return
		}
		require.Equal(t, head[:layout.HeaderSize-8], h.Head()[:layout.HeaderSize-8])
		require.LessOrEqual(t, h.Start().Offset+layout.EndFrameSize, h.Capacity)
		m, _, _ := h.ParseMark(head)
		if !forged {
			require.Equal(t, want, h)
			require.Contains(t, []layout.Mark{{}, older, newer}, m)
		}
		if m != (layout.Mark{}) {
			requireInside(t, &h, m.Place)
		}
	})
}

// requireInside checks that a reader may go to p without a look at the bounds.
func requireInside(t *testing.T, h *layout.Header, p layout.Place) {
	require.GreaterOrEqual(t, p.Offset, h.Start().Offset)
	require.LessOrEqual(t, p.Offset+layout.EndFrameSize, h.Capacity)
	require.Zero(t, p.Offset%4)
	require.GreaterOrEqual(t, p.Index, h.First)
}

func FuzzIndex(f *testing.F) {
	f.Add(uint64(0), uint16(0), []byte{}, false)
	f.Add(uint64(9), uint16(18), []byte{3}, true)
	f.Add(uint64(math.MaxUint64-400), uint16(8), []byte{0xff, 0xff, 0xff, 0xff}, true)
	f.Fuzz(func(t *testing.T, first uint64, at uint16, noise []byte, forged bool) {
		h := sampleHeader()
		h.First = min(first, math.MaxUint64-400)
		mem := make([]byte, h.Start().Offset)
		want := make([]layout.Place, layout.Entries(h.Capacity))
		for i := range want {
			want[i] = layout.Place{Offset: i*layout.Stride + h.Start().Offset, Index: h.First + uint64(100*i), Time: h.BaseTime + int64(i)}
			putEntry(&h, mem, want[i])
		}
		damaged := xor(mem[layout.EntryOffset(0):layout.EntryOffset(len(want))], int(at), noise)
		for i := range want {
			if forged {
				forge(mem[layout.EntryOffset(i):][:layout.EntrySize], uint32(h.Salt)^uint32(i))
			}
			p, sound := h.Entry(mem, i)
			switch {
			case p == layout.Place{}:
				require.True(t, damaged, "a sound entry was refused")
			case forged:
				require.Equal(t, i, p.Offset/layout.Stride)
				requireInside(t, &h, p)
			default:
				require.True(t, sound)
				require.Equal(t, want[i], p)
			}
		}
	})
}

func FuzzSavedPosition(f *testing.F) {
	f.Add(uint16(0), []byte{}, uint16(layout.SavedFileSize), false)
	f.Add(uint16(6), []byte{0xff, 0xff}, uint16(layout.SavedFileSize), true)
	f.Add(uint16(520), []byte{1}, uint16(700), false)
	f.Fuzz(func(t *testing.T, at uint16, noise []byte, size uint16, forged bool) {
		saves := []layout.Saved{{Epoch: 1, Next: 10}, {Epoch: 2, Next: 90, Pending: []layout.Range{{First: 20, Next: 30}, {First: 40, Next: 41}}}}
		var slot layout.SavedSlot
		sound := make([]byte, layout.SavedFileSize)
		for i, s := range saves {
			offset := slot.Put(s, uint64(i))
			copy(sound[offset:], slot[:])
		}
		file := bytes.Clone(sound)
		xor(file, int(at), noise)
		if forged {
			forge(file[:len(slot)], 0)
			forge(file[len(slot):], 0)
		}
		file = file[:min(int(size), len(file))]
		got, _, err := layout.ParseSaved(file)
		switch {
		case forged:
			require.NoError(t, got.Validate())
			require.LessOrEqual(t, got.Lowest(), got.Next)
			cut := got.Before(uint64(at))
			require.NoError(t, cut.Validate())
			require.Equal(t, min(got.Lowest(), uint64(at)), cut.Lowest())
		case len(file) == len(sound) && bytes.HasSuffix(file, sound[len(slot):]):
			require.Equal(t, saves[1], got)
		case bytes.HasPrefix(file, sound[:len(slot)]):
			require.Equal(t, saves[0], got)
		default:
			require.Error(t, err)
		}
	})
}

func FuzzFileName(f *testing.F) {
	f.Add("000000000042-20270102T000000.cq", "000000000043-19691231T235959.cq")
	f.Add("000000000001-20230229T000000.cq", "../orders")
	f.Add("999999999999-99991231T235959.cq", "größe@eu-1")
	f.Fuzz(func(t *testing.T, a, b string) {
		first, isFirst := roll.ParseName(a)
		if isFirst {
			require.Equal(t, a, first.String())
		}
		if second, ok := roll.ParseName(b); ok && isFirst && first.Number != second.Number {
			require.Equal(t, first.Number < second.Number, a < b, "names sort by number")
		}
		if store.CheckName(b) == nil {
			require.Equal(t, "/q/tailers", filepath.Dir(filepath.Join("/q/tailers", b)), "a tailer's name escapes")
			require.False(t, strings.HasPrefix(b, ".") || strings.ContainsAny(b, "\x00\x1b\n\\") || len(b) > 200)
		}
	})
}
