package chronicle

import (
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
)

// A file is a run of records, each behind a 4-byte word, followed by zeros.
const (
	wordSize       = 4
	wordIncomplete = 1 << 31 // a writer is at work here, or died here
	wordMetadata   = 1 << 30 // the record is not a message
	wordEndOfFile  = wordIncomplete | wordMetadata
	lengthMask     = wordMetadata - 1
)

// errNoHeader says that a writer is still creating the file.
var errNoHeader = errors.New("the file has no header yet")

// mappedFile is a .cq4 or .cq4t file, mapped for reading.
type mappedFile struct {
	*sys.File
	size int // when it was last looked at; the mapping may be longer
}

func openMapped(path string) (mappedFile, error) {
	f, err := sys.Open(path)
	if err != nil {
		return mappedFile{}, err
	}
	m := mappedFile{File: f}
	st, err := f.Stat()
	if m.size = st.Size; err == nil {
		// Java grows a file block by block, so leave room. Only address space is taken.
		err = f.Map(2*st.Size+1<<30, false)
	}
	if err != nil {
		f.Close()
	}
	return m, err
}

// word returns the word at offset, and orders later reads behind it. Older files do not align their words.
func (m *mappedFile) word(offset int) uint32 {
	if offset%wordSize != 0 {
		return le.Uint32(m.Mem[offset:])
	}
	return atomic.LoadUint32(sys.Word(m.Mem, offset))
}

// firstRecord returns the body of the record that describes the file.
func (m *mappedFile) firstRecord() ([]byte, error) {
	if m.size < wordSize || m.word(0) == 0 || m.word(0)&wordEndOfFile == wordIncomplete {
		return nil, errNoHeader
	}
	w := m.word(0)
	if end := wordSize + int(w&lengthMask); w&wordEndOfFile == wordMetadata && end <= m.size {
		return m.Mem[wordSize:end], nil
	}
	return nil, m.damage(0, "it does not start with a whole Chronicle header")
}

func (m *mappedFile) damage(offset int, format string, args ...any) *queue.DamageError {
	return &queue.DamageError{File: m.Path(), Offset: int64(offset), Reason: fmt.Sprintf(format, args...)}
}

// guard runs f, and turns a fault in the mapping into an error.
func (m *mappedFile) guard(offset int, f func() error) (err error) {
	if fault := sys.Guard(func() { err = f() }); fault != nil {
		return m.damage(offset, "%v", fault)
	}
	return err
}

// cycleFile is the open file of one cycle.
type cycleFile struct {
	mappedFile
	cycle uint64
	first uint64 // the index of its first message
	start place  // behind the header

	padding int    // 3 if records start at multiples of four, else 0
	shift   int    // what the header suggests for RollCycle.shift
	roll    []byte // the roll cycle, which only version 4 keeps here

	// Java updates these two 64-bit values in place, so they point into the mapping.
	writePosition []byte // the offset of the last message; it may lag
	topIndex      []byte // the offset of the record that lists the index records

	indexCount, indexSpacing uint64 // an index record has so many entries, for messages so far apart
}

// A place is the offset of a record, and the number within its cycle of the first message from there on.
type place struct {
	offset   int
	sequence uint64
}

func openCycleFile(path string) (*cycleFile, error) {
	m, err := openMapped(path)
	if err != nil {
		return nil, err
	}
	f := &cycleFile{mappedFile: m}
	if err := f.guard(0, f.readHeader); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *cycleFile) readHeader() error {
	record, err := f.firstRecord()
	if errors.Is(err, errNoHeader) && f.hasRecordsWithoutHeader() {
		return f.damage(0, "its header is missing")
	} else if err != nil {
		return err
	}
	header := field(record, "header").body
	indexing := field(header, "indexing").body
	f.roll = field(header, "roll").body
	f.writePosition, f.topIndex = field(header, "writePosition").body, field(indexing, "index2Index").body
	f.indexCount, f.indexSpacing = uint64(field(indexing, "indexCount").asInteger()), uint64(field(indexing, "indexSpacing").asInteger())
	usable := func(n uint64) bool { return bits.OnesCount64(n) == 1 && n <= 1<<30 }
	if len(f.writePosition) < 8 || len(f.topIndex) < 8 || !usable(f.indexCount) || !usable(f.indexSpacing) {
		return f.damage(0, "its header is not that of a Chronicle queue")
	}
	if wireType := field(header, "wireType").body; wireType != nil && string(wireType) != "BINARY" && string(wireType) != "BINARY_LIGHT" {
		return fmt.Errorf("%q: %w: the wire type %q", f.Path(), queue.ErrUnsupported, wireType)
	}
	switch format := field(header, "dataFormat").asInteger(); format {
	case 0:
	case 1:
		f.padding = wordSize - 1
	default:
		return fmt.Errorf("%q: %w: Chronicle's data format %d", f.Path(), queue.ErrUnsupported, format)
	}
	f.start.offset = (wordSize + len(record) + f.padding) &^ f.padding
	f.shift = f.findShift()
	return nil
}

// findShift works out how many bits of an index number the messages. Java keeps the write position a second time,
// shifted by just that many. Failing that, the size of the index tells, unless the writer chose a size of its own.
func (f *cycleFile) findShift() int {
	if len(f.writePosition) == 16 {
		plain, shifted := le.Uint64(f.writePosition), le.Uint64(f.writePosition[8:])
		for shift := 32; shift <= 48 && plain != 0; shift++ {
			if plain<<shift>>shift == shifted>>shift {
				return shift
			}
		}
	}
	return min(max(32, 2*bits.TrailingZeros64(f.indexCount)+bits.TrailingZeros64(f.indexSpacing)), 63)
}

// hasRecordsWithoutHeader tells a lost header from one that is being written. Java publishes the header before it
// writes anything behind it, and the header is far smaller than the index that follows it.
func (f *cycleFile) hasRecordsWithoutHeader() bool {
	const pastHeader, searched = 1 << 10, 1 << 20
	for _, b := range f.Mem[min(pastHeader, f.size):min(searched, f.size)] {
		if b != 0 {
			_, err := f.firstRecord()
			return err != nil
		}
	}
	return false
}

// indexed returns the offset at which Chronicle's index has the message with that number, which is a multiple
// of indexSpacing. It returns 0 if the index has no such entry.
func (f *cycleFile) indexed(sequence uint64) int {
	n := sequence / f.indexSpacing
	page := f.indexEntry(int(le.Uint64(f.topIndex)), n/f.indexCount)
	return f.indexEntry(page, n%f.indexCount)
}

// indexEntry returns entry i of the index record at offset, or 0.
func (f *cycleFile) indexEntry(offset int, i uint64) int {
	if offset <= 0 || offset > f.size-wordSize {
		return 0
	}
	w := f.word(offset)
	end := offset + wordSize + int(w&lengthMask)
	if w&wordEndOfFile != wordMetadata || end > f.size {
		return 0
	}
	s := scanner{rest: f.Mem[offset+wordSize : end]}
	s.next() // the record's name
	entries := s.next()
	if entries.kind != tokenLongs || i >= uint64(len(entries.body)/8) {
		return 0
	}
	return max(int(le.Uint64(entries.body[8*i:])), 0)
}

// nearest returns the last place at or before the message with that number that the index knows, or else the start.
func (f *cycleFile) nearest(sequence uint64) place {
	at := f.start
	// Java fills the entries in order, so a binary search finds the last. A hole only makes the walk longer.
	low, high := uint64(1), min(sequence, uint64(f.size))/f.indexSpacing+1
	for n := high - 1; low < high; n = (low + high) / 2 {
		if offset := f.indexed(n * f.indexSpacing); offset > f.start.offset && offset <= f.size-wordSize {
			at, low = place{offset, n * f.indexSpacing}, n+1
		} else {
			high = n
		}
	}
	return at
}
