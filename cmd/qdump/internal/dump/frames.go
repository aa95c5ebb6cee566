package dump

import (
	"encoding/binary"
	"encoding/hex"
	"path/filepath"
	"strconv"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/queue"
)

// Frames lists the frames that touch the indexes from j.First up to j.Next, as JSON lines if that is the format and
// else as a table. It goes on past damage for as long as the frames do, returns the last it met, and notes the rest.
func (j *Job) Frames() (failure error) {
	j.Out.widen()
	appendFrame := new(frameTable).append
	if j.Format == JSON {
		appendFrame = new(frameJSON).append
	}
	var out []byte
	for f, err := range queue.Frames(j.Path) {
		if err != nil {
			if failure != nil {
				j.Notef("%v", failure)
			}
			failure = err
			continue
		}
		if f.Index >= j.Next {
			break
		}
		if j.First != nil && f.Index+max(f.Count, 1) <= *j.First {
			continue
		}
		if out = appendFrame(out, f); len(out) >= chunkBytes {
			if _, err := j.Out.Write(out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	if _, err := j.Out.Write(out); err != nil {
		return err
	}
	return failure
}

// A queue of single appends has a frame for each message, and packages fmt and json would take a microsecond for each.

type frameTable struct {
	file string
	time localTime
}

func (t *frameTable) append(dst []byte, f queue.Frame) []byte {
	if f.File != t.file {
		t.file = f.File
		dst = append(dst, screen.Escape(filepath.Base(f.File))...)
		dst = append(dst, "\n    OFFSET  KIND        LENGTH  CRC32C         INDEX   COUNT  TIME\n"...)
	}
	dst = appendColumn(dst, uint64(f.Offset), 10)
	dst = append(append(dst, f.Kind...), spaces[min(len(f.Kind), 7):9]...)
	dst = appendColumn(dst, uint64(f.Length), 9)
	dst = append(appendChecksum(dst, f.Checksum), "  "...)
	dst = appendColumn(appendColumn(dst, f.Index, 10), f.Count, 6)
	return append(t.time.append(dst, f.Time), '\n')
}

type frameJSON struct {
	file               string
	time               time.Time
	fileText, timeText []byte
}

func (j *frameJSON) append(dst []byte, f queue.Frame) []byte {
	if f.File != j.file {
		j.file, j.fileText = f.File, []byte(jsonString(f.File))
	}
	if j.timeText == nil || !f.Time.Equal(j.time) {
		j.time, j.timeText = f.Time, codec.AppendTime(j.timeText[:0], f.Time)
	}
	dst = append(append(dst, `{"file":`...), j.fileText...)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), f.Offset, 10)
	dst = append(append(dst, `,"kind":"`...), f.Kind...)
	dst = strconv.AppendInt(append(dst, `","length":`...), int64(f.Length), 10)
	dst = appendChecksum(append(dst, `,"checksum":"`...), f.Checksum)
	dst = strconv.AppendUint(append(dst, `","index":`...), f.Index, 10)
	dst = strconv.AppendUint(append(dst, `,"count":`...), f.Count, 10)
	return append(append(append(dst, `,"time":"`...), j.timeText...), "\"}\n"...)
}

func appendChecksum(dst []byte, sum uint32) []byte {
	return hex.AppendEncode(dst, binary.BigEndian.AppendUint32(make([]byte, 0, 4), sum))
}
