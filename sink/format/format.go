// Package format names the ways in which the file and HTTP targets lay out a batch.
package format

import (
	"fmt"

	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/sink"
)

// Format is a layout of messages as one run of bytes. "qdump append" reads each of them back.
type Format string

const (
	// JSONL is one JSON object a line, with position, time and message, as "qdump --output jsonl" prints.
	JSONL Format = "jsonl"
	// Lines is each message and a newline. A message with a newline in it reads back as two.
	Lines Format = "lines"
	// Len32 is each message after its length, as four little-endian bytes.
	Len32 Format = "len32"
)

// Validate reports whether f is one of the formats above.
func (f Format) Validate() error {
	if f != JSONL && f != Lines && f != Len32 {
		return fmt.Errorf("unknown format %q: use %s, %s or %s", string(f), JSONL, Lines, Len32)
	}
	return nil
}

// Append appends the messages of b to dst.
func (f Format) Append(dst []byte, b sink.Batch) []byte {
	var json codec.JSONEncoder
	for i := range b.Messages {
		switch m := &b.Messages[i]; f {
		case Lines:
			dst = codec.AppendLine(dst, m.Data)
		case Len32:
			dst = packed.Append(dst, m.Data)
		default:
			dst = json.Append(dst, m.Position, m.Time, m.Data)
		}
	}
	return dst
}
