//go:build interop

package e2e

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
)

// nodeVariable makes the test binary a nats-server with that configuration file, until its input ends.
const nodeVariable = "CHRONQ_TEST_NATS_CONFIG"

func init() {
	if config := os.Getenv(nodeVariable); config != "" {
		must(server.NewServer(must(server.ProcessConfigFile(config)))).Start()
		_, _ = io.Copy(io.Discard, os.Stdin)
		log.Fatal("the test has gone")
	}
}

// A server that is shut down hands over its leadership. One that is killed
// does not, and the election takes too many seconds for the everyday tests.
func TestClusterWhoseLeaderIsKilled(t *testing.T) {
	t.Parallel()
	var hosts, routes []string
	for range 3 {
		hosts = append(hosts, fmt.Sprint("127.0.0.1:", testserver.FreePort()))
		routes = append(routes, fmt.Sprint("127.0.0.1:", testserver.FreePort()))
	}
	nodes, configs := make([]*exec.Cmd, 3), make([]string, 3)
	startNode := func(i int) {
		node := exec.CommandContext(t.Context(), os.Args[0])
		node.Env = []string{nodeVariable + "=" + configs[i]}
		must(node.StdinPipe())
		require.NoError(t, node.Start())
		t.Cleanup(func() { _ = node.Wait() })
		nodes[i] = node
	}
	for i := range nodes {
		configs[i] = tempFile(t, fmt.Sprintf("server_name: '%d'\nlisten: %s\njetstream {store_dir: %q}\ncluster {name: test, listen: %s, routes: ['nats://%s']}\n",
			i, hosts[i], t.TempDir(), routes[i], strings.Join(routes, "', 'nats://")))
		startNode(i)
	}
	stream := testStream(t, testserver.Connect(t, strings.Join(hosts, ",")), threeReplicas)
	replicate(t, strings.Join(hosts, ","), func(round int) (restart func()) {
		if round%4 != 1 {
			return nil
		}
		var leader int
		eventually(t, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			info, err := stream.Info(ctx)
			if err == nil {
				leader, err = strconv.Atoi(info.Cluster.Leader)
			}
			return err == nil
		})
		require.NoError(t, nodes[leader].Process.Kill())
		return func() { startNode(leader) }
	})
}
