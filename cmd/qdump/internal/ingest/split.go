package ingest

import (
	"bytes"
	"fmt"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/core"
)

// Format says how messages lie in the input.
type Format int

const (
	Lines Format = iota // each ends in LF or CRLF
	JSON                // lines as codec.JSONEncoder writes them
	NUL                 // each ends in a zero byte
	Len32               // records as codec.AppendLen32 writes them
)

// isText reports whether byte-order marks and CRLF mean anything. In the other formats they are data.
func (f Format) isText() bool { return f == Lines || f == JSON }

func (f Format) unit() string {
	if f.isText() {
		return "line"
	}
	return "record"
}

// splitter cuts chunks into messages. Its results point into the chunk or into its
// own buffers, and are valid until its next call. After an error it is finished.
type splitter struct {
	format   Format
	limit    int
	lastLine bool   // finish the current line, and drop what follows it
	line     uint64 // lines or records finished
	partial  []byte // the start of the current line
	spare    []byte // holds the line that partial last became
	decoded  []byte
	msgs     [][]byte
}

func (s *splitter) midLine() bool { return len(s.partial) > 0 }

func (s *splitter) split(data []byte) ([][]byte, error) {
	s.reset()
	if s.midLine() {
		var whole bool
		if data, whole = s.extend(data); !whole {
			return nil, s.checkPartial()
		}
		s.partial, s.spare = s.spare[:0], s.partial
		if _, err := s.cut(s.spare); err != nil {
			return nil, err
		}
	}
	if s.lastLine {
		return s.msgs, nil
	}
	rest, err := s.cut(data)
	if err != nil {
		return s.msgs, err
	}
	s.partial = append(s.partial, rest...)
	return s.msgs, s.checkPartial()
}

// end returns a last line that has no line end.
func (s *splitter) end() ([][]byte, error) {
	s.reset()
	last := s.partial
	s.partial = nil
	switch {
	case len(last) == 0:
		return nil, nil
	case s.format == Len32:
		return nil, fmt.Errorf("the input ends %s into it", humanize.Plural(uint64(len(last)), "byte"))
	}
	err := s.add(last)
	return s.msgs, err
}

// reset also lets go of the memory that one huge line took.
func (s *splitter) reset() {
	if cap(s.spare)+cap(s.decoded) > 16*chunkBytes {
		s.spare, s.decoded, s.msgs = nil, nil, nil
	}
	s.msgs, s.decoded = s.msgs[:0], s.decoded[:0]
}

func (s *splitter) terminator() byte {
	if s.format == NUL {
		return 0
	}
	return '\n'
}

// extend moves data to partial, up to the end of the current line.
func (s *splitter) extend(data []byte) (rest []byte, whole bool) {
	take := func(n int) {
		n = max(0, min(n, len(data)))
		s.partial, data = append(s.partial, data[:n]...), data[n:]
	}
	if s.format == Len32 {
		if take(codec.Len32Size - len(s.partial)); len(s.partial) < codec.Len32Size {
			return nil, false
		}
		size := codec.Len32Size + codec.Len32(s.partial)
		take(size - len(s.partial))
		return data, len(s.partial) == size
	}
	i := bytes.IndexByte(data, s.terminator())
	if i < 0 {
		take(len(data))
		return nil, false
	}
	take(i + 1)
	return data, true
}

// cut adds the whole lines in data, and returns the rest.
func (s *splitter) cut(data []byte) (rest []byte, err error) {
	if s.format == Len32 {
		for len(data) >= codec.Len32Size && err == nil {
			size := codec.Len32Size + codec.Len32(data)
			if size > len(data) {
				break
			}
			err, data = s.add(data[codec.Len32Size:size]), data[size:]
		}
		return data, err
	}
	terminator, text := s.terminator(), s.format.isText()
	for err == nil {
		i := bytes.IndexByte(data, terminator)
		if i < 0 {
			break
		}
		line := data[:i]
		if text && i > 0 && line[i-1] == '\r' {
			line = line[:i-1]
		}
		err, data = s.add(line), data[i+1:]
	}
	return data, err
}

func (s *splitter) add(msg []byte) (err error) {
	if s.format == JSON {
		if len(bytes.TrimSpace(msg)) == 0 {
			s.line++
			return nil
		}
		start := len(s.decoded)
		if s.decoded, err = codec.DecodeJSON(s.decoded, msg); err != nil {
			return err
		}
		msg = s.decoded[start:]
	}
	if len(msg) > s.limit {
		return s.tooLarge()
	}
	s.line++
	s.msgs = append(s.msgs, msg)
	return nil
}

// checkPartial refuses a line as soon as it cannot fit, without waiting for its end.
func (s *splitter) checkPartial() error {
	// JSON spends up to six bytes on one, and some more on its other fields.
	const jsonGrowth, jsonFields = 6, 1024
	least := len(s.partial) - len("\r")
	switch {
	case s.format == JSON:
		least = (len(s.partial) - jsonFields) / jsonGrowth
	case s.format == Len32 && len(s.partial) >= codec.Len32Size:
		least = codec.Len32(s.partial)
	}
	if least > s.limit {
		return s.tooLarge()
	}
	return nil
}

func (s *splitter) tooLarge() error {
	return fmt.Errorf("%w: a message holds at most %s", core.ErrTooLarge, humanize.Size(int64(s.limit)))
}
