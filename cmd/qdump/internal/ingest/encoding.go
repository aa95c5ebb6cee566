package ingest

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Encoding is how an input writes text. Checkpoints hold these numbers, so they must not change.
type Encoding byte

const (
	Bytes Encoding = iota // UTF-8, or anything else that is stored as it is
	UTF16LE
	UTF16BE
)

var (
	byteOrderMarks = [...]string{Bytes: "\xef\xbb\xbf", UTF16LE: "\xff\xfe", UTF16BE: "\xfe\xff"}
	newlines       = [...]string{Bytes: "\n", UTF16LE: "\n\x00", UTF16BE: "\x00\n"}
)

// decoder is the part of a Parser that turns text into UTF-8. It decodes line by
// line, because a Place needs the offset in the input at which each line ends.
type decoder struct {
	encoding Encoding
	begun    bool
	waiting  []byte // may be the start of a byte-order mark, or half a character
	text     []byte
}

func (p *Parser) decode(data []byte) error {
	d := &p.decoder
	if len(d.waiting) > 0 {
		data, d.waiting = append(d.waiting, data...), nil
	}
	if !d.begun {
		if data = p.begin(data); !d.begun {
			return nil
		}
	}
	if d.encoding == Bytes {
		return p.split(data)
	}
	for len(data) > 0 && (!p.lastLine || p.MidLine()) {
		end := 0
		for end+2 <= len(data) && string(data[end:end+2]) != newlines[d.encoding] {
			end += 2
		}
		if end+2 > len(data) {
			used := d.fromUTF16(data, false)
			d.waiting, p.offset = slices.Clone(data[used:]), p.offset+int64(used)
			return p.piece(d.text)
		}
		d.fromUTF16(data[:end], true)
		data, p.offset = data[end+2:], p.offset+int64(end+2)
		if err := p.lastPiece(d.text, true); err != nil {
			return err
		}
	}
	return nil
}

// begin passes over leading zeros and a byte-order mark, and returns the rest of data.
func (p *Parser) begin(data []byte) []byte {
	d := &p.decoder
	skip := func(n int) {
		data, p.offset = data[n:], p.offset+int64(n)
		p.lineStart = p.offset
	}
	if p.SkipZeros {
		zeros := len(data) - len(bytes.TrimLeft(data, "\x00"))
		if d.encoding != Bytes {
			zeros &^= 1 // the other may be half of the first character
		}
		if skip(zeros); len(data) == 1 && data[0] == 0 {
			d.waiting = []byte{0}
			return nil
		}
	}
	for encoding, mark := range byteOrderMarks {
		if len(data) < len(mark) && strings.HasPrefix(mark, string(data)) {
			d.waiting = slices.Clone(data)
			return nil
		}
		if bytes.HasPrefix(data, []byte(mark)) {
			d.encoding = Encoding(encoding)
			skip(len(mark))
			break
		}
	}
	d.begun = true
	return data
}

// decodeRest gives up waiting for the rest of a mark or a character.
func (p *Parser) decodeRest() error {
	d := &p.decoder
	rest := d.waiting
	if len(rest) == 0 {
		return nil
	}
	d.waiting, d.begun, p.offset = nil, true, p.offset+int64(len(rest))
	if d.encoding != Bytes {
		d.fromUTF16(rest, true)
		rest = d.text
	}
	return p.piece(rest)
}

// fromUTF16 decodes data into d.text, and returns how much of it was whole characters.
func (d *decoder) fromUTF16(data []byte, atEnd bool) (used int) {
	var t transform.Transformer = unicode.UTF16(d.encoding == UTF16LE, unicode.IgnoreBOM).NewDecoder()
	d.text = slices.Grow(d.text[:0], 2*len(data)+4)
	n, used, _ := t.Transform(d.text[:cap(d.text)], data, atEnd) // it can only ask for more input
	d.text = d.text[:n]
	return used
}

// PlaceAtEnd returns the place after the last whole line of a file of this size.
func (j *Job) PlaceAtEnd(file io.ReaderAt, size int64) (Place, error) {
	place := Place{Offset: size, Begun: size > 0}
	if j.Format == Len32 {
		return place, nil
	}
	buf := make([]byte, 4096)
	n, err := file.ReadAt(buf, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return place, err
	}
	newline := string(j.Format.terminator())
	for encoding, mark := range byteOrderMarks {
		if j.Format.IsText() && bytes.HasPrefix(buf[:n], []byte(mark)) {
			place.Encoding, newline = Encoding(encoding), newlines[encoding]
		}
	}
	for end := size - size%int64(len(newline)); end > 0; end -= int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), end)]
		if _, err := file.ReadAt(buf, end-int64(len(buf))); err != nil {
			return place, err
		}
		for i := len(buf); i > 0; i -= len(newline) {
			if string(buf[i-len(newline):i]) == newline {
				place.Offset = end - int64(len(buf)-i)
				return place, nil
			}
		}
	}
	return Place{}, nil
}
