package follow

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

const headBytes, tailBytes = 4096, 1024

// headLengths let a copy that is shorter than the fingerprint be compared too, as far as it goes.
var headLengths = [...]int64{8, 64, 512, headBytes}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fingerprint describes the content of a file from start to end, by checksums.
// It starts after any leading zeros, or near the point where reading began.
type fingerprint struct {
	start, end int64
	sum        uint32
	heads      [len(headLengths)]uint32 // of at most so many bytes from start
	tailSum    uint32
	tail       []byte // the last tailBytes; after a restart, a successful comparison brings them back
}

func (p *fingerprint) length() int64 { return p.end - p.start }

// extend adds the bytes that follow end.
func (p *fingerprint) extend(data []byte) {
	for i, length := range headLengths {
		if missing := length - p.length(); missing > 0 {
			p.heads[i] = crc32.Update(p.heads[i], castagnoli, data[:min(missing, int64(len(data)))])
		}
	}
	p.sum, p.end = crc32.Update(p.sum, castagnoli, data), p.end+int64(len(data))
	data = data[max(0, len(data)-tailBytes):]
	p.tail = append(append(p.tail[:0], p.tail[max(0, len(p.tail)+len(data)-tailBytes):]...), data...)
	p.tailSum = crc32.Checksum(p.tail, castagnoli)
}

// Write is extend for io.Copy.
func (p *fingerprint) Write(data []byte) (int, error) {
	p.extend(data)
	return len(data), nil
}

// endsMatch is the quick check that a file still has the content: it compares the first and the last bytes.
// The size alone would not show a truncation once the file has grown again.
func (p *fingerprint) endsMatch(file *os.File) (bool, error) {
	var buf [headBytes]byte
	head := buf[:min(p.length(), headBytes)]
	if n, err := file.ReadAt(head, p.start); n < len(head) || crc32.Checksum(head, castagnoli) != p.heads[len(p.heads)-1] {
		return false, unlessEOF(err)
	}
	return p.tailMatches(file)
}

func (p *fingerprint) tailMatches(file *os.File) (bool, error) {
	var buf [tailBytes]byte
	tail := buf[:min(p.length(), tailBytes)]
	if n, err := file.ReadAt(tail, p.end-int64(len(tail))); n < len(tail) || crc32.Checksum(tail, castagnoli) != p.tailSum {
		return false, unlessEOF(err)
	}
	p.tail = append(p.tail[:0], tail...)
	return true, nil
}

// likeness is how some content relates to a fingerprint.
type likeness int

const (
	different likeness = iota
	shorter            // it ends early, and begins alike as far as the heads and the tail can tell
	continues          // it has all that the fingerprint describes, and perhaps more
)

// compare reads content, which begins at p.start, up to p.end. It also returns the fingerprint of what it has read.
func (p *fingerprint) compare(content io.Reader) (fingerprint, likeness, error) {
	got := fingerprint{start: p.start, end: p.start}
	if _, err := io.CopyN(&got, content, min(p.length(), headBytes)); unlessEOF(err) != nil {
		return got, different, err
	}
	for i, length := range headLengths {
		if got.length() >= min(length, p.length()) && got.heads[i] != p.heads[i] {
			return got, different, nil
		}
	}
	switch _, err := io.CopyN(&got, content, p.end-got.end); {
	case errors.Is(err, io.EOF):
		// The heads say little about a small file, but its end may lie within the tail.
		if shared := int64(len(p.tail)) - (p.end - got.end); shared > 0 && !bytes.HasSuffix(got.tail, p.tail[:shared]) {
			return got, different, nil
		}
		return got, shorter, nil
	case err != nil || got.sum != p.sum || got.tailSum != p.tailSum:
		return got, different, err
	}
	return got, continues, nil
}

// firstFingerprint describes the first bytes of content, which begins at offset. It is empty if there are none, or only skipped zeros.
func firstFingerprint(content io.Reader, offset int64, skipZeros bool) (fingerprint, error) {
	for buf := make([]byte, headBytes); ; offset += int64(len(buf)) {
		n, err := fill(content, buf)
		zeros := 0
		if skipZeros {
			zeros = n - len(bytes.TrimLeft(buf[:n], "\x00"))
		}
		if zeros < n {
			zeros &^= 1 // in UTF-16, the last zero may belong to the first character
			p := fingerprint{start: offset + int64(zeros), end: offset + int64(zeros)}
			p.extend(buf[zeros:n])
			return p, unlessEOF(err)
		}
		if err != nil {
			return fingerprint{}, unlessEOF(err)
		}
	}
}

// isPrefix reports whether file begins with all of content.
func isPrefix(content io.Reader, file io.ReaderAt) (bool, error) {
	ours, theirs := make([]byte, ingest.ChunkBytes), make([]byte, ingest.ChunkBytes)
	for offset := int64(0); ; {
		n, err := fill(content, ours)
		if got, err := file.ReadAt(theirs[:n], offset); !bytes.Equal(ours[:n], theirs[:got]) {
			return false, unlessEOF(err)
		}
		if offset += int64(n); err != nil {
			return errors.Is(err, io.EOF), unlessEOF(err)
		}
	}
}

// fill is io.ReadFull, except that io.ErrUnexpectedEOF always means a compressed file that is cut short.
func fill(r io.Reader, buf []byte) (n int, err error) {
	for got := 0; n < len(buf) && err == nil; n += got {
		got, err = r.Read(buf[n:])
	}
	return n, err
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
