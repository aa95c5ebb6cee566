package layout

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/packed"
)

const salt = 0x1122334455667788

var header = &Header{Salt: salt}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func TestTunedCodeAgreesWithPortable(t *testing.T) {
	p := Place{Offset: 12, Index: 1<<32 + 5, Time: 177_000_005}
	for n := range 5000 {
		msg := randomBytes(n + 3)[3:]
		tuned := randomBytes(p.Offset + FrameSize(n) + 64)
		portable := bytes.Clone(tuned)
		(&FrameWriter{p, tuned, salt}).PublishMessage(msg)
		(&FrameWriter{p, portable, salt}).publishMessagePortable(msg)
		require.Equal(t, portable, tuned, n)

		words := msg[:n&^3]
		want := crc32.Update(uint32(n), castagnoli, words)
		require.Equal(t, want, sum(uint32(n), words), n)
		require.Equal(t, want, sumWords(uint32(n), words), n)
		require.Equal(t, want, sumWordsPortable(uint32(n), words), n)

		for _, take := range takes {
			r, at, got := Run{Mem: tuned, Header: header, Next: p.Index, Epoch: 3}, Place{p.Offset, p.Index, 0}, make([]Message, 2)
			r.Mem = tuned[:p.Offset+FrameSize(n)-1]
			require.Zero(t, take(&r, &at, got))
			r.Mem = tuned
			require.Equal(t, 1, take(&r, &at, got))
			require.Equal(t, Message{Index: p.Index, Data: msg, Epoch: 3, UnixMilli: 177, Nanos: 5}, got[0])
			require.Equal(t, n, cap(got[0].Data))
			require.Equal(t, Place{p.Offset + FrameSize(n), p.Index + 1, p.Time}, at)
			require.Equal(t, at.Index, r.Next)
			require.Zero(t, take(&r, &at, got))
		}
	}
}

var takes = []func(*Run, *Place, []Message) int{(*Run).Take, (*Run).takePortable}

func TestTakingManyFrames(t *testing.T) {
	mem := make([]byte, 1<<20)
	var want []Message
	var end Place
	for i := range uint64(1000) {
		msg := randomBytes(int(i / 3 * (i / 3) % 401))
		end.Time = 1_800_000_000_000_000_000 + int64(i/7)*333_333
		(&FrameWriter{end, mem, salt}).PublishMessage(msg)
		want = append(want, Message{Index: i, Data: msg, Epoch: 3, UnixMilli: end.Time / 1e6, Nanos: end.Time % 1e6})
		end.Offset, end.Index = end.Offset+FrameSize(len(msg)), i+1
	}
	for _, take := range takes {
		r, at, got := Run{Mem: mem, Header: header, Epoch: 3}, Place{}, make([]Message, 1020)
		for take(&r, &at, got[r.Next:][:1+r.Next%20]) > 0 {
			require.Equal(t, r.Next, at.Index)
		}
		assert.Equal(t, want, got[:r.Next])
		assert.Equal(t, end, at)
	}
}

func TestTakingFromABatch(t *testing.T) {
	batch := make([]byte, 20)[:16]
	packed.Put(packed.Put(packed.Put(batch, []byte("abc")), nil), []byte("d"))
	for _, take := range takes {
		for size, want := range map[int][]string{16: {"abc", "", "d"}, 15: {"abc", ""}, 11: {"abc", ""}, 10: {"abc"}, 3: nil} {
			r, at := Run{Batch: batch[:size], Next: 5, Header: header}, Place{Index: 8, Time: 107_000_000}
			var got []string
			for msgs := make([]Message, 2); ; {
				n := take(&r, &at, msgs)
				if n == 0 {
					break
				}
				for _, msg := range msgs[:n] {
					require.Equal(t, []int{5 + len(got), 107}, []int{int(msg.Index), int(msg.UnixMilli)})
					got = append(got, string(msg.Data))
				}
			}
			assert.Equal(t, want, got)
		}
	}
}

func TestEveryBitOfAFrameIsChecked(t *testing.T) {
	for _, n := range []int{0, 1, 13, 64, 600} {
		mem := make([]byte, 2048)
		p := Place{Offset: 8, Index: 9}
		(&FrameWriter{p, mem, salt}).PublishMessage(randomBytes(n))
		for bit := range FrameSize(n) * 8 {
			mem[p.Offset+bit/8] ^= 1 << (bit % 8)
			err := new(Frame).Read(header, mem, p)
			require.Error(t, err)
			require.Zero(t, (&Run{Mem: mem, Header: header, Next: p.Index}).Take(&p, make([]Message, 1)))
			mem[p.Offset+bit/8] ^= 1 << (bit % 8)
		}
		err := new(Frame).Read(header, mem, p)
		require.NoError(t, err)
	}
}

func TestAFrameHoldsOnlyInItsPlace(t *testing.T) {
	mem := make([]byte, 256)
	(&FrameWriter{Place{Index: 9}, mem, salt}).PublishMessage([]byte("hello"))
	copy(mem[128:], mem[:128])
	err := new(Frame).Read(header, mem, Place{Offset: 128, Index: 9})
	assert.ErrorIs(t, err, ErrChecksum)
	err = new(Frame).Read(&Header{Salt: salt + 1}, mem, Place{Index: 9})
	assert.ErrorIs(t, err, ErrChecksum)
	err = new(Frame).Read(header, mem, Place{Index: 10})
	assert.ErrorIs(t, err, ErrIndex)
}

func TestWhatIsUnknownIsRefused(t *testing.T) {
	mem := make([]byte, 64)
	(&FrameWriter{Place{}, mem, salt}).Publish(KindOrigins+1, 4)
	err := new(Frame).Read(header, mem, Place{})
	assert.ErrorIs(t, err, core.ErrUnsupported)

	for _, field := range []int{8, 12} { // version, feature flags
		head := (&Header{Capacity: MinCapacity}).Head()
		head[field] += 2
		_, err = ParseHeader(head)
		require.ErrorContains(t, err, "checksum")
		putSum(head[:HeaderSize], 0)
		_, err = ParseHeader(head)
		assert.ErrorIs(t, err, core.ErrUnsupported)
	}
}

func TestCapacityForHasRoom(t *testing.T) {
	for _, size := range []int{16, 4096, 1 << 20, FrameSize(BatchBodySize(core.MaxBatchSize)), 3 << 29} {
		capacity := CapacityFor(size)
		assert.LessOrEqual(t, FramesStart(capacity)+size, Room(capacity))
		assert.LessOrEqual(t, capacity, MaxCapacity)
	}
}

func TestSavedFallsBackToTheOtherSlot(t *testing.T) {
	older, newer := Saved{Epoch: 1, Next: 5}, Saved{Epoch: 2, Next: 1000, Refusals: [2]uint32{7, 1 << 31}}
	for i := range uint64(MaxPending) {
		newer.Pending = append(newer.Pending, Range{10 * i, 10*i + 3})
	}
	file := make([]byte, SavedFileSize)
	var slot SavedSlot
	for sequence, s := range []Saved{older, newer} {
		at := slot.Put(s, uint64(sequence))
		copy(file[at:], slot[:])
	}
	got, _, err := ParseSaved(file)
	require.NoError(t, err)
	assert.Equal(t, newer, got)
	assert.Equal(t, Saved{Epoch: 2, Next: 12, Pending: []Range{{0, 3}, {10, 12}}, Refusals: newer.Refusals}, got.Before(12))

	file[600]++
	got, _, err = ParseSaved(file)
	require.NoError(t, err)
	assert.Equal(t, older, got)
	file[20]++
	_, _, err = ParseSaved(file)
	assert.Error(t, err)
}
