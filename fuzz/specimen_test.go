package fuzz

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// queueImage is a copy of a queue's files in memory, to be damaged. Its offsets are the same in every run, so seeds keep their meaning.
type queueImage struct {
	names    []string
	files    [][]byte // nil once deleted
	headers  []layout.Header
	frames   [][]queue.Frame // of each file
	messages [][]byte
	durable  uint64
	position []byte
}

const imageCommit = 12

// imageCheckpoint is published with the append that ends at that index, which is one of imageCheckpoints.
func imageCheckpoint(end uint64) appender.Checkpoint {
	return appender.Checkpoint{Name: "end", Value: le.AppendUint64(nil, end)}
}

var imageCheckpoints = []uint64{45, 66, 76, 86}

// newImages returns a queue as a kill leaves it, with a roll above the mark; the same queue closed; and that one compressed.
// It has checkpoints, a segment of two epochs, and a clock that was set back.
func newImages(f *testing.F) (killed, closed, compressed queueImage) {
	dir, clock := filepath.Join(testq.Scratch(f), "q"), testq.NewClock(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
	for _, n := range []int{3, 37} {
		testq.Write(f, dir, n, smallSegments, appender.WithClock(clock.Now))
	}
	r := testq.Tailer(f, dir, tailer.Named("billing"))
	testq.Expect(f, r, 0, imageCommit)
	require.NoError(f, r.Commit())

	a := testq.Appender(f, dir, appender.WithSegmentSize(layout.Stride+4096), appender.WithClock(clock.Now), onRequest)
	fillAndCheckpoint := func(n int) {
		testq.Fill(f, a, n-1)
		_, err := appendChanging(a, [][]byte{[]byte(testq.Message(a.NextIndex()))}, []appender.Checkpoint{imageCheckpoint(a.NextIndex() + 1)})
		require.NoError(f, err)
	}
	fillAndCheckpoint(5)
	_, err := a.Append(fillHalf(make([]byte, layout.Stride-3500), 1)) // so that the index has a second entry
	require.NoError(f, err)
	fillAndCheckpoint(20)
	clock.Add(24 * time.Hour)
	fillAndCheckpoint(10)
	require.NoError(f, a.Sync())
	fillAndCheckpoint(10)
	clock.Add(-time.Hour)
	testq.Fill(f, a, 10)
	killed = readImage(f, dir)
	require.NoError(f, a.Close())
	closed = readImage(f, dir)
	done, err := queue.Compress(f.Context(), dir, 0, nil)
	require.NoError(f, err)
	require.NotEmpty(f, done.Files)
	return killed, closed, readImage(f, dir)
}

func readImage(f *testing.F, dir string) (s queueImage) {
	for _, path := range testq.Segments(f, dir) {
		var frames []queue.Frame
		for frame, err := range queue.Frames(path) {
			require.NoError(f, err)
			frames = append(frames, frame)
		}
		b, err := os.ReadFile(path)
		require.NoError(f, err)
		h, err := layout.ParseHeader(b)
		require.NoError(f, err)
		if !h.Compressed { // how far the appender has reserved differs from run to run
			b = b[:min(len(b), frameEnd(frames[len(frames)-1])+512)]
		}
		s.names, s.files = append(s.names, filepath.Base(path)), append(s.files, b)
		s.headers, s.frames = append(s.headers, h), append(s.frames, frames)
	}
	for _, msg := range testq.ReadAll(f, dir) {
		s.messages = append(s.messages, []byte(msg))
	}
	position, err := os.ReadFile(filepath.Join(dir, "tailers", "billing.pos"))
	require.NoError(f, err)
	s.durable, s.position = testq.Info(f, dir).Durable, position
	return s
}

func frameEnd(f queue.Frame) int { return int(f.Offset) + layout.FrameSize(f.Length) }

func (s queueImage) clone() queueImage {
	s.files = slices.Clone(s.files)
	for i, b := range s.files {
		s.files[i] = bytes.Clone(b)
	}
	return s
}

func (s queueImage) write(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "tailers"), 0o750))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tailers", "billing.pos"), s.position, 0o640))
	for i, b := range s.files {
		if b != nil {
			require.NoError(t, os.WriteFile(filepath.Join(dir, s.names[i]), b, 0o640))
		}
	}
}

// An edit is eight bytes of a script: what to do, to which file, near which frame or header sector, how far from it, and a value.
const editSize = 8

const (
	flipBits = iota
	writeZeros
	writeRubbish
	copyBytes // from anywhere in the queue
	cutShort
	deleteFile
	// These leave sound checksums, as only a bug could.
	forgeHeader
	forgeMark
	forgeEntry
	forgeFrame
	editKinds
)

// edit applies one edit, and reports whether it was a forgery.
func (s queueImage) edit(t *testing.T, e []byte) (forged bool) {
	kind, i, value := e[0]%editKinds, int(e[1])%len(s.files), le.Uint32(e[4:])
	b, h, frames := s.files[i], s.headers[i], s.frames[i]
	frame := frames[int(e[2])%len(frames)]
	at := int(frame.Offset) + int(e[3])
	if sector := int(e[2]) - 248; sector >= 0 { // the sectors of the head, and the index
		at = sector%5*sectorSize + int(e[3])
	} else if h.Compressed && len(b) > 0 { // its frames have no offsets in the file, so count back from the table at its end
		at = len(b) - 1 - (int(e[2])<<8|int(e[3]))%len(b)
	}
	if at >= len(b) || kind >= forgeHeader && len(b) < frameEnd(frames[len(frames)-1]) {
		return false
	}
	t.Logf("edit of kind %d to %s at offset %d, near the frame at %d, with the value %#x", kind, s.names[i], at, frame.Offset, value)
	span := b[at:min(at+int(value&0x1fff), len(b))]
	place := layout.Place{Offset: int(frame.Offset) + 4*int(e[3]), Index: frame.Index + uint64(int16(value)), Time: h.BaseTime + int64(value&^0xffff)*1e6}
	switch kind {
	case flipBits:
		xor(b, at, e[4:])
	case writeZeros:
		clear(span)
	case writeRubbish:
		fill(span, uint64(value))
	case copyBytes:
		from := s.files[int(value>>13&7)%len(s.files)]
		copy(span, from[min(int(value>>16), len(from)):])
	case cutShort:
		s.files[i] = b[:at]
	case deleteFile:
		s.files[i] = nil
	case forgeHeader:
		xor(b[:layout.HeaderSize], int(e[3]), e[4:])
		forge(b[:layout.HeaderSize], 0)
	case forgeMark:
		mark, offset := h.EncodeMark(layout.Mark{Place: place, Sealed: value>>16&1 == 1}, int(value>>17&1))
		copy(b[offset:], mark)
	case forgeEntry:
		putEntry(&h, b, place)
	case forgeFrame:
		place.Offset, place.Index = int(frame.Offset), frame.Index
		if n := []int{frame.Length, 8, int(value >> 8 & 0xff)}[e[3]>>3%3]; place.Offset+layout.FrameSize(n)+4 <= len(b) {
			pen := layout.FrameWriter{Mem: b, Salt: h.Salt, At: place}
			xor(pen.Body(n), int(e[3]>>5), e[4:])
			pen.Publish(layout.Kind(e[3]&7), n)
		}
	}
	return kind >= forgeHeader
}
