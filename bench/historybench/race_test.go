package historybench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// race runs ours and theirs in turn. It reports the median time of each for one of count messages, and how many times faster ours is.
func race(b *testing.B, count int, ours, theirs func() time.Duration) {
	var our, their []time.Duration
	for b.Loop() {
		our, their = append(our, ours()), append(their, theirs())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(our)/float64(count), "ns/msg")
	b.ReportMetric(median(their)/float64(count), "peer-ns/msg")
	b.ReportMetric(median(their)/median(our), "x-peer")
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

func timed(f func()) func() time.Duration {
	return func() time.Duration {
		start := time.Now()
		f()
		return time.Since(start)
	}
}

// runTo runs a command with its output in a file, since grep stops at the first match when it writes to /dev/null.
func runTo(b *testing.B, path string, cmd *exec.Cmd) {
	out, err := os.Create(path)
	require.NoError(b, err)
	defer out.Close()
	cmd.Stdout = out
	require.NoError(b, cmd.Run(), cmd.Args)
}

// buildQdump returns the path of the program: $QDUMP, or else a new build.
func buildQdump(b *testing.B) string {
	if path := os.Getenv("QDUMP"); path != "" {
		return path
	}
	path := filepath.Join(b.TempDir(), "qdump")
	build := exec.Command("go", "build", "-o", path, "./cmd/qdump")
	build.Dir = "../.."
	out, err := build.CombinedOutput()
	require.NoError(b, err, "%s", out)
	return path
}
