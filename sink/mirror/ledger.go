package mirror

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
)

// LedgerName is the file, in the queue's directory, that ties the queue's end to the stream.
const LedgerName = "mirror.ledger"

// place says that a queue which ends before Index holds the stream up to Sequence.
type place struct {
	Index    uint64
	Sequence uint64
	// Time is the stream's timestamp of that message in Unix nanoseconds, or 0 if the mirror never saw it.
	Time int64
}

// entry describes one batch. A stream's sequences have holes, so they cannot be worked out
// from indexes. Instead the entry is durable before the batch is appended, the batch is
// appended whole or not at all, and it is durable before the next entry is written.
// So whenever the mirror dies, the queue ends at Before or at After of the newest entry.
type entry struct {
	Serial        uint64
	Source        uint64 // a hash of the stream's name and the subject
	Created       int64  // when the stream was, in Unix nanoseconds; 0 if not known
	Before, After place
}

// The ledger has two slots, each a record at the start of a page of its own. They
// are written in turn, so a write that a power cut tears leaves the entry before it.
const slotSize = 4096

// record is an entry as it is stored. Later versions keep the places of Magic, Version and Checksum.
type record struct {
	Magic    [4]byte
	Version  uint16
	_        uint16
	Entry    entry
	_        [428]byte
	Checksum uint32
}

const (
	recordSize    = 512
	ledgerVersion = 1
)

var ledgerMagic = [4]byte([]byte("CQML"))

func checksum(record []byte) uint32 {
	return crc32.Checksum(record[:recordSize-4], crc32.MakeTable(crc32.Castagnoli))
}

type ledger struct {
	file *sys.File
	last entry // Serial is 0 if there is none
}

func openLedger(dir string) (*ledger, error) {
	path := filepath.Join(dir, LedgerName)
	file, err := sys.OpenWritable(path)
	if errors.Is(err, fs.ErrNotExist) {
		var d *store.Dir
		if d, err = store.Open(dir); err == nil {
			file, err = sys.Create(path, d.Access.Mode)
		}
	}
	if err != nil {
		return nil, err
	}
	last, err := newestEntry(dir)
	// A killed mirror's entry may not be on disk yet, and the next write replaces the one that is.
	if err := errors.Join(err, file.Reserve(0, 2*slotSize), file.Sync(), sys.SyncDir(dir)); err != nil {
		file.Close()
		return nil, err
	}
	return &ledger{file: file, last: last}, nil
}

// newestEntry changes nothing, and returns the zero entry if there is none.
func newestEntry(dir string) (last entry, err error) {
	file, err := sys.Open(filepath.Join(dir, LedgerName))
	if errors.Is(err, fs.ErrNotExist) {
		return last, nil
	} else if err != nil {
		return last, err
	}
	defer file.Close()
	data, err := file.ReadAt(0, 2*slotSize)
	for ; len(data) > 0; data = data[min(slotSize, len(data)):] {
		var r record
		_, short := binary.Decode(data, binary.LittleEndian, &r)
		switch {
		case short != nil || r.Magic != ledgerMagic || r.Checksum != checksum(data):
		case r.Version != ledgerVersion:
			return entry{}, fmt.Errorf("%q: %w: a ledger of version %d", file.Path(), queue.ErrUnsupported, r.Version)
		case r.Entry.Serial > last.Serial:
			last = r.Entry
		}
	}
	return last, err
}

func (e entry) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, record{Magic: ledgerMagic, Version: ledgerVersion, Entry: e}) // its size is fixed
	return binary.LittleEndian.AppendUint32(b[:recordSize-4], checksum(b))
}

// write makes e the newest entry, durably.
func (l *ledger) write(e entry) error {
	e.Serial = l.last.Serial + 1
	if err := l.file.WriteAt(e.encode(), int(e.Serial%2)*slotSize); err != nil {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.last = e
	return nil
}
