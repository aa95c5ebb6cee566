package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// input takes one file's bytes through the stages. A rotated file is a new input,
// so that no line, block or encoding carries over.
type input struct {
	job      *Job
	name     string
	started  bool
	decoder  *transform.Writer // nil unless the input may start with a byte-order mark
	decoded  bytes.Buffer
	splitter splitter
	joiner   joiner
	held     int // this input's share of job.held, between calls
}

func newInput(j *Job, name string) *input {
	return &input{job: j, name: name, splitter: splitter{format: j.Format, limit: j.limit}, joiner: joiner{Multiline: j.Multiline}}
}

// feed works in pieces, so that the list of a piece's lines stays in cache however short they are.
func (in *input) feed(data []byte) error {
	const pieceBytes = 32 << 10
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := in.feedPiece(piece); err != nil {
			return err
		}
	}
	return nil
}

func (in *input) feedPiece(data []byte) error {
	in.held += len(data)
	// Every mark starts with a byte from 0xEF up. Other input skips the decoder,
	// which would copy it all and hold back a first line shorter than three bytes.
	if !in.started && in.job.Format.isText() && data[0] >= 0xef {
		in.decoder = transform.NewWriter(&in.decoded, unicode.BOMOverride(transform.Nop))
	}
	in.started = true
	if in.decoder != nil {
		in.decoded.Reset()
		if _, err := in.decoder.Write(data); err != nil {
			return err
		}
		data = in.decoded.Bytes()
	}
	return in.pass(in.splitter.split(data))
}

// end emits what the stages still hold.
func (in *input) end() error {
	if in.decoder != nil {
		in.decoded.Reset()
		if err := errors.Join(in.decoder.Close(), in.pass(in.splitter.split(in.decoded.Bytes()))); err != nil {
			return err
		}
	}
	if only := in.splitter.partial; in.job.Format.isText() && in.splitter.line == 0 && bytes.IndexByte(bytes.TrimRight(only, "\r"), '\r') >= 0 {
		in.job.Notef("%s is all one line, since a CR alone ends none\nTo split it there, pipe it through: tr '\\r' '\\n'", in.name)
	}
	if err := in.pass(in.splitter.end()); err != nil {
		return err
	}
	if in.job.Multiline != nil && !in.joiner.everStarted && in.splitter.line > 1 {
		in.job.Notef("%s: no line looked like the start of a message, so none were joined", in.name)
	}
	return in.flushBlock()
}

// pass emits lines, and then reports the bad line that follows them, if any.
func (in *input) pass(lines [][]byte, bad error) error {
	if err := in.emit(in.joiner.join(lines)); err != nil || bad == nil {
		return err
	}
	if err := in.flushBlock(); err != nil {
		return err
	}
	return &InputError{Name: in.name, Format: in.job.Format, Line: in.splitter.line + 1, Err: bad}
}

func (in *input) flushBlock() error { return in.emit(in.joiner.flush()) }

func (in *input) emit(msgs [][]byte) error {
	if len(msgs) > 0 {
		if err := in.job.emit(msgs); err != nil {
			return err
		}
	}
	held := len(in.splitter.partial) + in.joiner.openBytes()
	in.job.held.Add(int64(held - in.held))
	in.held = held
	return nil
}

// InputError reports input that cannot become a message.
type InputError struct {
	Name   string
	Format Format
	Line   uint64 // from 1
	Err    error
}

func (e *InputError) Error() string {
	return fmt.Sprintf("%s, %s %d: %v", e.Name, e.Format.unit(), e.Line, e.Err)
}

func (e *InputError) Unwrap() error { return e.Err }
