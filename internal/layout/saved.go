package layout

import (
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/core"
)

// A named tailer's file is two slots of one sector each, written in turn:
//
//	0       4         6       8          16      24     32            480        488 508
//	| magic | version | count | sequence | epoch | next | 28 ranges … | refusals | 0 | checksum |
const (
	SavedFileSize = 2 * sectorSize
	// MaxPending is how many ranges a slot holds.
	MaxPending = 28

	// SavedMagic starts each slot.
	SavedMagic = "CQTP"

	savedVersion = 1
)

// Range is the indexes from First up to, not including, Next.
type Range struct{ First, Next uint64 }

// Saved is a named tailer's place: every index below Next is done, but for those in Pending.
type Saved struct {
	Epoch   uint64 // the epoch in which these indexes had their meaning
	Next    uint64
	Pending []Range // sorted, disjoint, not empty and below Next

	// Refusals counts the messages that a forwarder's target, and its resend target, have refused in a row.
	Refusals [2]uint32
}

// Lowest returns the first index that is not done.
func (s Saved) Lowest() uint64 {
	if len(s.Pending) > 0 {
		return s.Pending[0].First
	}
	return s.Next
}

// Before returns s with nothing done from index on.
func (s Saved) Before(index uint64) Saved {
	cut := Saved{Epoch: s.Epoch, Next: min(s.Next, index), Refusals: s.Refusals}
	for _, r := range s.Pending {
		if r.First < index {
			cut.Pending = append(cut.Pending, Range{r.First, min(r.Next, index)})
		}
	}
	return cut
}

// Validate says why s cannot be saved, if it cannot.
func (s Saved) Validate() error {
	if len(s.Pending) > MaxPending {
		return fmt.Errorf("%d pending ranges, and a saved position holds %d", len(s.Pending), MaxPending)
	}
	floor := uint64(0)
	for _, r := range s.Pending {
		if r.First < floor || r.Next <= r.First || r.Next > s.Next {
			return fmt.Errorf("the pending range from %d to %d is empty or out of order", r.First, r.Next)
		}
		floor = r.Next
	}
	return nil
}

// SavedSlot is the bytes of one slot.
type SavedSlot [sectorSize]byte

// Put fills the slot with the valid s as save number sequence, and returns its offset in the file.
func (b *SavedSlot) Put(s Saved, sequence uint64) (offset int) {
	*b = SavedSlot{}
	copy(b[:], SavedMagic)
	le.PutUint16(b[4:], savedVersion)
	le.PutUint16(b[6:], uint16(len(s.Pending)))
	le.PutUint64(b[8:], sequence)
	le.PutUint64(b[16:], s.Epoch)
	le.PutUint64(b[24:], s.Next)
	for i, r := range s.Pending {
		le.PutUint64(b[32+16*i:], r.First)
		le.PutUint64(b[40+16*i:], r.Next)
	}
	le.PutUint32(b[480:], s.Refusals[0])
	le.PutUint32(b[484:], s.Refusals[1])
	putSum(b[:], 0)
	return int(sequence%2) * sectorSize
}

// ParseSaved returns the later of the sound slots in a named tailer's file.
func ParseSaved(file []byte) (s Saved, sequence uint64, err error) {
	err = errors.New("neither slot of the saved position is sound")
	for slot := range min(len(file)/sectorSize, 2) {
		b := file[slot*sectorSize:][:sectorSize]
		if string(b[:4]) != SavedMagic || !hasSum(b, 0) {
			continue
		}
		if version := le.Uint16(b[4:]); version != savedVersion {
			return Saved{}, 0, fmt.Errorf("%w: a saved position of version %d", core.ErrUnsupported, version)
		}
		count, number := int(le.Uint16(b[6:])), le.Uint64(b[8:])
		got := Saved{Epoch: le.Uint64(b[16:]), Next: le.Uint64(b[24:]), Refusals: [2]uint32{le.Uint32(b[480:]), le.Uint32(b[484:])}}
		for i := range min(count, MaxPending) {
			got.Pending = append(got.Pending, Range{le.Uint64(b[32+16*i:]), le.Uint64(b[40+16*i:])})
		}
		if count <= MaxPending && got.Validate() == nil && (err != nil || number > sequence) {
			s, sequence, err = got, number, nil
		}
	}
	return s, sequence, err
}
