// Package ingest turns files and streams into messages, for qdump append.
//
// A Parser takes the bytes of one input in pieces of any size. It decodes them, cuts them into lines
// or records, joins lines into blocks if asked, and adds each message to a Writer. The Writer gathers
// the messages of all inputs into batches and appends them. While the disk is full it keeps them and
// tries again, and the readers wait.
//
// Job.Read drives a Parser for a stream, or for a file that is read once. Package follow drives one
// for each followed file.
package ingest

import (
	"fmt"
	"sync/atomic"
)

// ChunkBytes is how much is read at a time. A chunk and its messages fit in the processor's cache together.
const ChunkBytes = 128 << 10

// Format says how messages lie in the input.
type Format int

const (
	Lines Format = iota // each ends in LF or CRLF
	JSON                // lines as codec.JSONEncoder writes them
	NUL                 // each ends in a zero byte
	Len32               // each follows its length, as in package packed
)

// IsText reports whether byte-order marks, CRLF and leading zeros mean anything. In the other formats they are data.
func (f Format) IsText() bool { return f == Lines || f == JSON }

func (f Format) unit() string {
	if f.IsText() {
		return "line"
	}
	return "record"
}

func (f Format) terminator() byte {
	if f == NUL {
		return 0
	}
	return '\n'
}

// Job holds what all inputs have in common. Set its fields before the first input is read.
type Job struct {
	Format    Format
	Multiline *Multiline // nil leaves lines apart
	WithPath  bool       // store each message as JSON, with the name of its input
	KeepTimes bool       // store each JSON line under its own time
	Writer    *Writer
	Notef     func(format string, args ...any)

	limit                 int // of a message, for tests; 0 stands for the real one
	read, held, cutBlocks atomic.Int64
}

// BytesRead returns how much input Read has taken, before decompression.
func (j *Job) BytesRead() int64 { return j.read.Load() }

// BytesHeld returns the size of the unfinished lines and blocks of streams.
func (j *Job) BytesHeld() int64 { return j.held.Load() }

// CutBlocks returns how many blocks were ended by their limit.
func (j *Job) CutBlocks() int64 { return j.cutBlocks.Load() }

// DisplayName returns what to call an input in a message.
func DisplayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// InputError reports input that cannot become a message.
type InputError struct {
	Name   string
	Format Format
	Line   uint64 // from 1
	Offset int64  // of the line's first byte
	Err    error
}

func (e *InputError) Error() string {
	return fmt.Sprintf("%s, %s %d: %v", e.Name, e.Format.unit(), e.Line, e.Err)
}

func (e *InputError) Unwrap() error { return e.Err }
