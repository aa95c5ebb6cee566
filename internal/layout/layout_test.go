package layout

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/core"
)

const salt = 0x1122334455667788

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func TestTunedCodeAgreesWithPortable(t *testing.T) {
	p := Place{Offset: 12, Index: 1<<32 + 5, Millis: 77}
	for n := range 5000 {
		msg := randomBytes(n + 3)[3:]
		tuned := randomBytes(p.Offset + FrameSize(n) + 64)
		portable := bytes.Clone(tuned)
		publishMessage(tuned, salt, p, msg)
		publishMessagePortable(portable, salt, p, msg)
		require.Equal(t, portable, tuned, n)

		words := msg[:n&^3]
		want := crc32.Update(uint32(n), castagnoli, words)
		require.Equal(t, want, sum(uint32(n), words), n)
		require.Equal(t, want, sumWords(uint32(n), words), n)
		require.Equal(t, want, sumWordsPortable(uint32(n), words), n)

		for _, read := range []func([]byte, uint64, int, uint64) (int, uint32){readMessage, readMessagePortable} {
			length, millis := read(tuned, salt, p.Offset, p.Index)
			require.Equal(t, [2]int{n, 77}, [2]int{length, int(millis)})
			length, _ = read(tuned[:p.Offset+FrameSize(n)-1], salt, p.Offset, p.Index)
			require.Negative(t, length)
		}
	}
}

func TestEveryBitOfAFrameIsChecked(t *testing.T) {
	for _, n := range []int{0, 1, 13, 64, 600} {
		mem := make([]byte, 2048)
		p := Place{Offset: 8, Index: 9}
		PublishMessage(mem, salt, p, randomBytes(n))
		for bit := range FrameSize(n) * 8 {
			mem[p.Offset+bit/8] ^= 1 << (bit % 8)
			_, err := ReadFrame(mem, salt, p)
			require.Error(t, err)
			length, _ := ReadMessage(mem, salt, p.Offset, p.Index)
			require.Negative(t, length)
			mem[p.Offset+bit/8] ^= 1 << (bit % 8)
		}
		_, err := ReadFrame(mem, salt, p)
		require.NoError(t, err)
	}
}

func TestAFrameHoldsOnlyInItsPlace(t *testing.T) {
	mem := make([]byte, 256)
	PublishMessage(mem, salt, Place{Index: 9}, []byte("hello"))
	copy(mem[128:], mem[:128])
	_, err := ReadFrame(mem, salt, Place{Offset: 128, Index: 9})
	assert.ErrorIs(t, err, ErrChecksum)
	_, err = ReadFrame(mem, salt+1, Place{Index: 9})
	assert.ErrorIs(t, err, ErrChecksum)
	_, err = ReadFrame(mem, salt, Place{Index: 10})
	assert.ErrorIs(t, err, ErrIndex)
}

func TestWhatIsUnknownIsRefused(t *testing.T) {
	mem := make([]byte, 64)
	Publish(mem, salt, Place{}, KindEnd+1, 4)
	_, err := ReadFrame(mem, salt, Place{})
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
	for _, size := range []int{16, 4096, 1 << 20, FrameSize(core.MaxBatchSize + PrefixSize), 3 << 29} {
		capacity := CapacityFor(size)
		assert.LessOrEqual(t, FramesStart(capacity)+size, Room(capacity))
		assert.LessOrEqual(t, capacity, MaxCapacity)
	}
}

func TestSavedFallsBackToTheOtherSlot(t *testing.T) {
	older, newer := Saved{Epoch: 1, Next: 5}, Saved{Epoch: 2, Next: 1000}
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
	assert.Equal(t, Saved{Epoch: 2, Next: 12, Pending: []Range{{0, 3}, {10, 12}}}, got.Before(12))

	file[600]++
	got, _, err = ParseSaved(file)
	require.NoError(t, err)
	assert.Equal(t, older, got)
	file[20]++
	_, _, err = ParseSaved(file)
	assert.Error(t, err)
}
