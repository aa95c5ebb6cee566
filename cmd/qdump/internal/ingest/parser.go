package ingest

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// MaxWithPath is the largest message that is stored with its path. JSON can make it six times as long.
const MaxWithPath = 16 << 20

// Place is a point between two messages of an input, with all that a Parser needs to go on from there.
type Place struct {
	Offset   int64
	Encoding Encoding
	Begun    bool // any leading zeros and byte-order mark lie before Offset
	Joining  bool // a line before Offset has started a block
}

// Parser turns the bytes of one input into messages. Set its fields before the first call.
type Parser struct {
	Name      string
	SkipZeros bool // leave out zero bytes at the start of text
	// Checkpoints, if set, returns the changes that record Place. Each batch carries those for its last message.
	Checkpoints func() []appender.Checkpoint
	// Skip, if set, is told of each bad line, and the parser goes on. Otherwise a bad line is an error.
	Skip func(*InputError)

	job   *Job
	limit int
	place Place // just after the last message that went to the writer
	// offset counts the bytes that have been parsed, and lineStart is where the current line began.
	offset, lineStart int64
	lines             uint64 // lines or records finished

	decoder  decoder
	partial  buffer    // the start of the current line
	long     *longJSON // takes the place of partial for a very long JSON line
	dropping bool      // the current line is bad, and was reported
	lastLine bool      // finish the current line, and ignore what follows it
	prefix   []byte    // the length of the current Len32 record, as far as it has come
	joiner   joiner
	scratch  []byte
}

// NewParser returns a parser for the input that follows from.
func (j *Job) NewParser(name string, from Place) *Parser {
	p := &Parser{Name: name, job: j, limit: cmp.Or(j.limit, queue.MaxMessageSize), place: from, offset: from.Offset, lineStart: from.Offset}
	p.decoder = decoder{encoding: from.Encoding, begun: from.Begun || !j.Format.IsText()}
	if j.WithPath {
		p.limit = min(p.limit, MaxWithPath)
	}
	if j.Multiline != nil {
		p.joiner = joiner{rule: j.Multiline.Rule, joining: from.Joining}
	}
	return p
}

// Place returns where a later parser would have to start, so that no message is lost or repeated.
func (p *Parser) Place() Place {
	place := p.place
	place.Encoding = p.decoder.encoding
	return place
}

// MidLine reports whether the input so far ends inside a line or a record.
func (p *Parser) MidLine() bool { return p.offset > p.lineStart || len(p.decoder.waiting) > 0 }

// InBlock reports whether a block waits for more lines.
func (p *Parser) InBlock() bool { return p.joiner.lines > 0 }

// Feed parses the next bytes of the input. After bad input, all that came before it has gone to the writer.
func (p *Parser) Feed(data []byte) error {
	return p.update(func() error { return p.decode(data) })
}

// EndBlock stores the open block, if there is one.
func (p *Parser) EndBlock() error { return p.update(p.storeBlock) }

// End stores the open block, and a last line that has no line end. The parser can still be fed afterwards.
func (p *Parser) End() error {
	return p.update(func() error {
		if err := p.decodeRest(); err != nil {
			return err
		}
		if err := p.endLine(); err != nil {
			return err
		}
		if p.job.Multiline != nil && !p.joiner.joining && p.lines > 1 {
			p.job.Notef("%s: no line looked like the start of a message, so none were joined", p.Name)
		}
		return p.storeBlock()
	})
}

func (p *Parser) endLine() error {
	switch {
	case !p.MidLine():
		return nil
	case p.job.Format == Len32:
		p.prefix = p.prefix[:0]
		if err := p.bad(fmt.Errorf("the input ends %s into it", humanize.Plural(uint64(p.offset-p.lineStart), "byte"))); err != nil {
			return err
		}
	case p.job.Format.IsText() && p.lines == 0 && bytes.IndexByte(bytes.TrimRight(p.partial.b, "\r"), '\r') >= 0:
		p.job.Notef("%s is all one line, since a CR alone ends none\nTo split it there, pipe it through: tr '\\r' '\\n'", p.Name)
	}
	return p.lastPiece(nil, false)
}

// Close frees the memory of an unfinished line and block, and stores neither.
func (p *Parser) Close() {
	p.forgetLine()
	p.joiner.text.reset()
}

// update runs parse with the writer to itself.
func (p *Parser) update(parse func() error) error {
	return p.job.Writer.update(func() error {
		before := p.place
		err := parse()
		if p.place != before && p.Checkpoints != nil {
			p.job.Writer.set(p.Checkpoints())
		}
		return err
	})
}

// split cuts bytes that need no decoding into lines or records.
func (p *Parser) split(data []byte) error {
	if p.job.Format == Len32 {
		return p.splitRecords(data)
	}
	terminator, text := p.job.Format.terminator(), p.job.Format.IsText()
	for len(data) > 0 && (!p.lastLine || p.MidLine()) {
		i := bytes.IndexByte(data, terminator)
		if i < 0 {
			p.offset += int64(len(data))
			return p.piece(data)
		}
		p.offset += int64(i + 1)
		if err := p.lastPiece(data[:i], text); err != nil {
			return err
		}
		data = data[i+1:]
	}
	return nil
}

func (p *Parser) splitRecords(data []byte) error {
	for len(data) > 0 && (!p.lastLine || p.MidLine()) {
		if missing := packed.PrefixSize - len(p.prefix); missing > 0 {
			n := min(missing, len(data))
			p.prefix, data, p.offset = append(p.prefix, data[:n]...), data[n:], p.offset+int64(n)
			if n < missing {
				return nil
			}
			if packed.Length(p.prefix) > p.limit {
				if err := p.tooLarge(); err != nil {
					return err
				}
			}
		}
		missing := packed.PrefixSize + packed.Length(p.prefix) - int(p.offset-p.lineStart)
		if missing > len(data) {
			p.offset += int64(len(data))
			return p.piece(data)
		}
		p.prefix, p.offset = p.prefix[:0], p.offset+int64(missing)
		if err := p.lastPiece(data[:missing], false); err != nil {
			return err
		}
		data = data[missing:]
	}
	return nil
}

// piece takes a part of the current line. It refuses the line as soon as it cannot fit, without waiting for its end.
func (p *Parser) piece(data []byte) error {
	size := len(p.partial.b) + len(data)
	switch {
	case p.dropping:
		return nil
	case p.long == nil && p.job.Format == JSON && size > heapBytes:
		p.long = &longJSON{unread: p.partial.b}
		p.partial = buffer{}
		fallthrough
	case p.long != nil:
		if err := p.long.write(data, false); err != nil {
			return p.bad(err)
		}
		size = len(p.long.message.b)
	default:
		if err := p.partial.add(data); err != nil || p.job.Format == JSON {
			return err
		}
	}
	if size > p.limit+len("\r") {
		return p.tooLarge()
	}
	return nil
}

// lastPiece takes the end of the current line, without its terminator.
func (p *Parser) lastPiece(line []byte, trimCR bool) (err error) {
	inPieces := len(p.partial.b) > 0 || p.long != nil || p.dropping
	if inPieces {
		err = p.piece(line)
		line = p.partial.b
	}
	if trimCR && len(line) > 0 && line[len(line)-1] == '\r' {
		line = line[:len(line)-1]
	}
	switch {
	case err != nil || p.dropping:
	case p.job.Format == JSON:
		err = p.storeJSON(line)
	case len(line) > p.limit:
		err = p.tooLarge()
	case p.job.Multiline != nil:
		err = p.join(line)
	default:
		err = p.store(line, time.Time{}, p.offset)
	}
	if inPieces {
		p.forgetLine()
	}
	if p.dropping && err == nil {
		p.advance(p.offset)
	}
	p.lines++
	p.lineStart, p.dropping = p.offset, false
	return err
}

func (p *Parser) forgetLine() {
	if p.partial.reset(); p.long != nil {
		p.long.message.reset()
		p.long = nil
	}
}

func (p *Parser) storeJSON(line []byte) error {
	if p.long != nil {
		if err := p.long.write(nil, true); err != nil {
			return p.bad(err)
		}
		line = p.long.rest
	}
	if len(bytes.TrimSpace(line)) == 0 {
		p.advance(p.offset)
		return nil
	}
	msg, err := codec.DecodeJSON(p.scratch[:0], line)
	if p.scratch = msg; p.long != nil && len(msg) == 0 {
		msg = p.long.message.b
	}
	var at time.Time
	if err == nil && p.job.KeepTimes {
		at, err = codec.DecodeTime(line)
	}
	switch {
	case err != nil:
		return p.bad(err)
	case len(msg) > p.limit:
		return p.tooLarge()
	}
	return p.store(msg, at, p.offset)
}

// store gives the writer a message that ends at this offset of the input.
func (p *Parser) store(msg []byte, at time.Time, end int64) error {
	if p.job.WithPath {
		p.scratch = codec.AppendWithPath(p.scratch[:0], p.Name, msg)
		msg = p.scratch
	}
	w := p.job.Writer
	if !w.fits(len(msg), at) {
		p.closeBatch()
	}
	full, err := w.add(msg, at)
	if err != nil {
		return err
	}
	if p.advance(end); full {
		p.closeBatch()
	}
	if cap(p.scratch) > heapBytes {
		p.scratch = nil
	}
	return nil
}

func (p *Parser) advance(offset int64) {
	p.place.Offset, p.place.Begun, p.place.Joining = offset, true, p.joiner.joining
}

func (p *Parser) closeBatch() {
	if p.Checkpoints != nil {
		p.job.Writer.set(p.Checkpoints())
	}
	p.job.Writer.closeBatch()
}

func (p *Parser) tooLarge() error {
	what := "a message"
	if p.job.WithPath {
		what += " with its path"
	}
	return p.bad(fmt.Errorf("%w: %s holds at most %s", queue.ErrTooLarge, what, humanize.Size(int64(p.limit))))
}

// bad gives up the current line, after storing the block before it.
func (p *Parser) bad(cause error) error {
	if p.dropping {
		return nil
	}
	p.forgetLine()
	p.dropping = true
	bad := &InputError{Name: p.Name, Format: p.job.Format, Line: p.lines + 1, Offset: p.lineStart, Err: cause}
	if err := p.storeBlock(); err != nil || p.Skip == nil {
		return cmp.Or(err, error(bad))
	}
	p.Skip(bad)
	return nil
}
