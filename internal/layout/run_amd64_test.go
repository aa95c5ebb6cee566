//go:build !portable

package layout

import (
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
