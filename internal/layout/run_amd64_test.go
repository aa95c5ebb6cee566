//go:build !portable

package layout

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"
)

// Take falls back on its portable twin without a sign, so every other test passes with the assembly off.
// They differ in one way: the twin stops after takeBytes, and the assembly does not.
func TestTakeUsesTheAssembly(t *testing.T) {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasSSE42 {
		t.Skip("this processor lacks the instructions")
	}
	const count = 100
	h := Header{Salt: 7, Capacity: 1 << 20}
	w := FrameWriter{At: h.Start(), Mem: make([]byte, h.Capacity), Salt: h.Salt}
	for i := range count {
		msg := make([]byte, 290+i/10)
		w.PublishMessage(msg)
		w.At.Offset, w.At.Index = w.At.Offset+FrameSize(len(msg)), w.At.Index+1
	}
	require.Greater(t, w.At.Offset-h.Start().Offset, takeBytes)
	run, at := Run{Mem: w.Mem, Header: &h}, h.Start()
	require.Equal(t, count, run.Take(&at, make([]Message, count)))

	run, at = Run{Header: &h, Batch: []byte("\x01\x00\x00\x00a\x00\x00\x00\x00")}, Place{Index: 2}
	require.Equal(t, 2, takeTuned(&run, &at, make([]Message, count)))
}

func TestFoldMatchesTheLibraryAtBothWidths(t *testing.T) {
	if !canFold {
		t.Skip("this processor lacks the instructions")
	}
	defer func(old bool) { canFold64 = old }(canFold64)
	for _, canFold64 = range []bool{canFold64, false} {
		for n := foldUnit; n <= 20*foldUnit; n += foldUnit {
			b, copied := randomBytes(n), make([]byte, n+1)
			want := crc32.Update(uint32(n), castagnoli, b)
			require.Equal(t, want, fold(uint32(n), b, nil), n)
			require.Equal(t, want, fold(uint32(n), b, &copied[0]), n)
			require.Equal(t, append(b, 0), copied, n)
		}
	}
}

func BenchmarkFold(b *testing.B) {
	defer func(old bool) { canFold64 = old }(canFold64)
	data := randomBytes(64<<10 + 4)[4:]
	for _, canFold64 = range []bool{canFold64, false} {
		b.Run(fmt.Sprintf("avx512=%v", canFold64), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				sum(0, data)
			}
		})
	}
}
