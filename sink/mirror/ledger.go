package mirror

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/chronq/chronq/queue"
)

// LedgerName is the file in which mirrors kept their place before queues had checkpoints.
// [Open] turns it into the checkpoint [CheckpointName], and deletes it.
const LedgerName = "mirror.ledger"

// ledgerRecord is the start of one of a ledger's two 4 KiB slots. It was synced before its batch was
// appended, so the queue ends either at Before or at After of the record with the highest serial number.
type ledgerRecord struct {
	Magic         [4]byte
	Version       uint16
	_             uint16
	Serial        uint64
	Source        uint64
	Created       int64
	Before, After place
	_             [428]byte
	Checksum      uint32
}

// readLedger returns the state that dir's ledger gives a queue whose next index is next.
// It reports false if there is no ledger, or no whole record in it.
func readLedger(dir string, next uint64) (st state, found bool, err error) {
	const slotSize = 4096
	path := filepath.Join(dir, LedgerName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return st, false, nil
	} else if err != nil {
		return st, false, err
	}
	var newest ledgerRecord
	for slot := range slices.Chunk(data, slotSize) {
		var r ledgerRecord
		size, err := binary.Decode(slot, binary.LittleEndian, &r)
		switch {
		case err != nil || string(r.Magic[:]) != "CQML" || r.Checksum != crc32.Checksum(slot[:size-4], crc32.MakeTable(crc32.Castagnoli)):
			// A power cut tore this slot, or it was never written.
		case r.Version != 1:
			return st, false, fmt.Errorf("%q: %w: a ledger of version %d", path, queue.ErrUnsupported, r.Version)
		case r.Serial > newest.Serial:
			newest = r
		}
	}
	st = state{Source: newest.Source, Created: newest.Created, End: newest.After}
	if next == newest.Before.Index && next != newest.After.Index {
		st.End = newest.Before
	}
	return st, newest.Serial > 0, nil
}

func deleteLedger(dir string) error {
	if err := os.Remove(filepath.Join(dir, LedgerName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
