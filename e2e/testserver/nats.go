// Package testserver starts real brokers on loopback, for tests and benchmarks.
package testserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// Patience is how long to wait for what must happen, on a machine that may be very busy.
const Patience = 60 * time.Second

// NATS is a nats-server in this process, with JetStream.
type NATS struct {
	*server.Server
	opts *server.Options
}

// StartNATS starts a server that lasts until the end of the test.
func StartNATS(tb testing.TB, configure ...func(*server.Options)) *NATS {
	opts := &server.Options{
		ServerName: "test", Host: "127.0.0.1", Port: FreePort(),
		JetStream: true, StoreDir: tb.TempDir(), NoLog: true, NoSigs: true,
	}
	for _, c := range configure {
		c(opts)
	}
	n := &NATS{opts: opts}
	n.Restart(tb)
	tb.Cleanup(n.Stop)
	return n
}

// WithMQTT turns on the server's own MQTT 3.1.1 listener.
func WithMQTT(o *server.Options) { o.MQTT.Host, o.MQTT.Port = "127.0.0.1", FreePort() }

// Restart starts a stopped server again, with its data and on its ports.
func (n *NATS) Restart(tb testing.TB) {
	var err error
	n.Server, err = server.NewServer(n.opts)
	require.NoError(tb, err)
	n.Start()
	require.True(tb, n.ReadyForConnections(Patience))
}

// Stop shuts the server down.
func (n *NATS) Stop() {
	n.Shutdown()
	n.WaitForShutdown()
}

// Host returns the host and port for NATS clients.
func (n *NATS) Host() string { return fmt.Sprint("127.0.0.1:", n.opts.Port) }

// MQTTHost returns the host and port for MQTT clients.
func (n *NATS) MQTTHost() string { return fmt.Sprint("127.0.0.1:", n.opts.MQTT.Port) }

// Cluster is a JetStream cluster.
type Cluster []*NATS

// StartCluster starts three servers.
func StartCluster(tb testing.TB) Cluster {
	var routes []*url.URL
	ports := []int{FreePort(), FreePort(), FreePort()}
	for _, port := range ports {
		routes = append(routes, &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", port)})
	}
	var c Cluster
	for i, port := range ports {
		c = append(c, StartNATS(tb, func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("node", i), routes
			o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port}
		}))
	}
	return c
}

// Hosts lists the servers for a URL.
func (c Cluster) Hosts() string {
	var hosts []string
	for _, n := range c {
		hosts = append(hosts, n.Host())
	}
	return strings.Join(hosts, ",")
}

// Leader waits until stream has a leader, and returns it.
func (c Cluster) Leader(tb testing.TB, stream string) (leader *NATS) {
	require.Eventually(tb, func() bool {
		for _, leader = range c {
			if leader.Running() && leader.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream) {
				return true
			}
		}
		return false
	}, Patience, 5*time.Millisecond)
	return leader
}

var portsTried atomic.Int64

// FreePort returns a port on which nothing listens. It lies below those that
// the kernel hands out, so that it is still free when a stopped server returns.
func FreePort() int {
	for {
		port := 20000 + (os.Getpid()*977+int(portsTried.Add(1)))%12000
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && l.Close() == nil {
			return port
		} else if !errors.Is(err, syscall.EADDRINUSE) {
			panic(err)
		}
	}
}

// Connect returns a JetStream client that lasts until the end of the test.
func Connect(tb testing.TB, hosts string, opts ...nats.Option) jetstream.JetStream {
	opts = append(opts, nats.Timeout(Patience), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))
	nc, err := nats.Connect(hosts, opts...)
	require.NoError(tb, err)
	tb.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(Patience))
	require.NoError(tb, err)
	return js
}

// CreateStream makes a stream, as soon as the server or cluster is ready to.
func CreateStream(tb testing.TB, js jetstream.JetStream, cfg jetstream.StreamConfig) jetstream.Stream {
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(tb.Context(), time.Second)
		stream, err := js.CreateOrUpdateStream(ctx, cfg)
		cancel()
		if err == nil || time.Since(start) > Patience {
			require.NoError(tb, err)
			return stream
		}
	}
}
