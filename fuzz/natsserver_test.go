//go:build faults && linux

package fuzz

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// startNATS runs nats-server on loopback until the test ends. The server is built from
// the module e2e, because the product's module must not depend on it.
func startNATS(t *testing.T) (url string, js jetstream.JetStream) {
	dir := t.TempDir()
	program := filepath.Join(dir, "nats-server")
	out, err := exec.Command("go", "build", "-C", "../e2e", "-o", program, "github.com/nats-io/nats-server/v2").CombinedOutput()
	require.NoError(t, err, "%s", out)
	server := exec.CommandContext(t.Context(), program, "--addr", "127.0.0.1", "--port", "-1", "--jetstream", "--store_dir", dir, "--ports_file_dir", dir)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	var ports struct{ Nats []string }
	require.Eventually(t, func() bool {
		data, err := os.ReadFile(fmt.Sprintf("%s_%d.ports", program, server.Process.Pid))
		return err == nil && json.Unmarshal(data, &ports) == nil
	}, time.Minute, 10*time.Millisecond)
	conn, err := nats.Connect(ports.Nats[0], nats.Timeout(time.Minute))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	require.NoError(t, err)
	return ports.Nats[0], js
}
