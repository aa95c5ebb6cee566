package historybench

import (
	"bufio"
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/bench/internal/java"
	"github.com/chronq/chronq/chronicle"
)

//go:embed java
var javaSources embed.FS

// writeOrders has Chronicle Queue write a queue, and returns its directory and the program that wrote it.
func writeOrders(b *testing.B, count int) (string, java.Program) {
	sources, err := fs.Sub(javaSources, "java")
	require.NoError(b, err)
	program, err := java.Compile(b.Context(), java.ChronicleQueue, sources, "History")
	require.NoError(b, err)
	dir := filepath.Join(b.TempDir(), "orders")
	out, err := program.Command(b.Context(), "write", dir, strconv.Itoa(count)).CombinedOutput()
	require.NoError(b, err, "%s", out)
	return dir, program
}

// BenchmarkChronicleRead compares with a Java tailer in a warm JVM. Both map the file anew for each run, and neither is timed while it unmaps.
func BenchmarkChronicleRead(b *testing.B) {
	const count = 5_000_000
	dir, program := writeOrders(b, count)
	tailer := program.Command(b.Context(), "read", dir)
	ask, err := tailer.StdinPipe()
	require.NoError(b, err)
	pipe, err := tailer.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, tailer.Start())
	answers, want := bufio.NewReader(pipe), 0
	theirs := func() (took time.Duration) {
		_, err := fmt.Fprintln(ask)
		require.NoError(b, err)
		_, err = fmt.Fscanln(answers, &took, &want)
		require.NoError(b, err)
		return took
	}
	for range 3 {
		theirs()
	}
	race(b, count, func() time.Duration {
		start := time.Now()
		r, err := chronicle.Open(dir)
		require.NoError(b, err)
		defer r.Close()
		sum := 0
		for msg, ok, _ := r.TryNext(); ok; msg, ok, _ = r.TryNext() {
			sum += len(msg.Data) + int(msg.Data[0]) + int(msg.Data[len(msg.Data)-1])
		}
		require.Equal(b, want, sum)
		return time.Since(start)
	}, theirs)
	require.NoError(b, ask.Close())
	require.NoError(b, tailer.Wait())
}

// BenchmarkChroniclePrint compares whole commands that decode each message and write it to a file.
func BenchmarkChroniclePrint(b *testing.B) {
	const count = 1_000_000
	dir, program := writeOrders(b, count)
	qdump, ours, theirs := buildQdump(b), filepath.Join(b.TempDir(), "ours"), filepath.Join(b.TempDir(), "theirs")
	race(b, count,
		timed(func() { runTo(b, ours, exec.Command(qdump, dir, "--wire", "-o", "jsonl")) }),
		timed(func() { runTo(b, theirs, program.Command(b.Context(), "print", "-d", dir)) }))
	for _, path := range []string{ours, theirs} {
		text, err := os.ReadFile(path)
		require.NoError(b, err)
		require.Equal(b, count, bytes.Count(text, []byte("quantity")))
	}
}
