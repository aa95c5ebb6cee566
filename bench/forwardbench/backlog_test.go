package forwardbench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
)

var gb = flag.Float64("gb", 1, "size of the backlog, in GB")

// BenchmarkBacklog drains a queue with the real command, and reports the most memory that its heap ever held from the system.
func BenchmarkBacklog(b *testing.B) {
	qdump := filepath.Join(b.TempDir(), "qdump")
	build := exec.Command("go", "build", "-o", qdump, "./cmd/qdump")
	build.Dir = "../.."
	out, err := build.CombinedOutput()
	require.NoError(b, err, "%s", out)
	const size = 16 << 10
	n := int(*gb * 1e9 / size)
	dir := fill(b, n, size)

	for name, start := range map[string]func(*testing.B) (url string){
		"file": func(b *testing.B) string { return filepath.Join(b.TempDir(), "out") },
		"http": func(b *testing.B) string {
			url, _ := discardServer(b)
			return url
		},
		"mqtt":  func(b *testing.B) string { return "mqtt://" + mosquitto(b) + "/bench" },
		"kafka": func(b *testing.B) string { return "kafka://" + kafka(b) + "/bench" },
		"jetstream": func(b *testing.B) string {
			host := testserver.StartNATS(b).Host()
			testserver.CreateStream(b, testserver.Connect(b, host),
				jetstream.StreamConfig{Name: "S", Subjects: []string{"bench"}, MaxBytes: 256 << 20, Storage: jetstream.MemoryStorage})
			return "nats://" + host + "/bench"
		},
	} {
		b.Run(name, func(b *testing.B) {
			url := start(b)
			for i := 0; b.Loop(); i++ {
				addr := fmt.Sprint("127.0.0.1:", testserver.FreePort())
				cmd := exec.CommandContext(b.Context(), qdump, "forward", dir, "--name", fmt.Sprint(name, i), "--to", url, "--metrics-addr", addr)
				require.NoError(b, cmd.Start())
				for metric(addr, "chronq_forward_sent_total") < float64(n) {
					require.Zero(b, metric(addr, "chronq_forward_failures_total"))
					time.Sleep(200 * time.Millisecond)
				}
				b.ReportMetric((metric(addr, "go_memstats_heap_sys_bytes")+metric(addr, "go_memstats_stack_sys_bytes"))/1e6, "peak-heap-MB")
				require.NoError(b, cmd.Process.Kill())
				_ = cmd.Wait()
			}
		})
	}
}

// metric returns 0 while the command is starting.
func metric(addr, name string) float64 {
	resp, err := http.Get("http://" + addr + "/metrics")
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	value, _ := strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + `\S* (.+)$`).FindSubmatch(body)[1]), 64)
	return value
}
