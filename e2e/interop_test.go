//go:build interop

package e2e

import (
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
)

// With this, every test of all receivers also runs against Mosquitto.
func init() {
	receivers["mosquitto"] = func(t *testing.T) receiver {
		broker := startMosquitto(t)
		c := newCable(t, broker.Host)
		return receiver{url: "mqtt://" + c.host + "/live", resendTo: "late", setDown: c.setCut, arrivals: subscribe(t, broker)}
	}
}

// startMosquitto lifts the limit of 1000 messages, past which Mosquitto drops what a subscriber has yet to read.
func startMosquitto(t *testing.T, lines ...string) *testserver.Mosquitto {
	return testserver.StartMosquitto(t, append(lines, "allow_anonymous true", "max_queued_messages 0", "set_tcp_nodelay true")...)
}

// subscribe reads with mosquitto_sub, in a session that outlasts its connections.
func subscribe(t *testing.T, broker *testserver.Mosquitto) func() []arrival {
	host, port, _ := net.SplitHostPort(broker.Host)
	args := []string{"-h", host, "-p", port, "-t", "live", "-t", "late", "-q", "1", "-c", "-i", "reader", "-v"}
	out, err := exec.Command("mosquitto_sub", append(args, "-E")...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	var lines testq.Buffer
	sub := exec.CommandContext(t.Context(), "mosquitto_sub", args...)
	sub.Stdout = &lines
	require.NoError(t, sub.Start())
	t.Cleanup(func() { _ = sub.Wait() })
	return func() (all []arrival) {
		for line := range strings.Lines(lines.String()) {
			if line, whole := strings.CutSuffix(line, "\n"); whole {
				place, text, _ := strings.Cut(line, " ")
				all = append(all, arrival{place, text})
			}
		}
		return all
	}
}

func TestMosquittoRestarts(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"5", "3.1.1"} {
		broker := startMosquitto(t, "persistence true")
		r := receiver{arrivals: subscribe(t, broker)}
		src := newSource(t, 0)
		stop := src.trickle(t, 10)
		forward(t, src.dir, "mqtt://"+broker.Host+"/live", "--mqtt-version", version)
		for range 3 {
			before := src.len()
			eventually(t, func() bool { return committed(src.dir) > before })
			broker.Stop()
			broker.Restart(t)
		}
		stop()
		same(t, messages(0, src.len()), firstArrivals(texts(r.settled(allOf(src.len())))), version)
	}
}

func TestMosquittoDeniesATopic(t *testing.T) {
	t.Parallel()
	broker := startMosquitto(t, "acl_file "+tempFile(t, "topic readwrite live\n"))
	src := newSource(t, 3)
	assert.Contains(t, forward(t, src.dir, "mqtt://"+broker.Host+"/late", "--once").exits(1), "not authorized")
	assert.Zero(t, committed(src.dir))
}

func TestMosquittoRefusesALargeMessage(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"max_packet_size 1000", "message_size_limit 1000"} {
		broker := startMosquitto(t, limit)
		r := receiver{arrivals: subscribe(t, broker)}
		src, large := newSource(t, 5), strings.Repeat("x", 2000)
		src.put(t, large)
		src.add(t, 4)
		forward(t, src.dir, "mqtt://"+broker.Host+"/live", "--once").exits(0)
		same(t, append(messages(0, 5), messages(6, 10)...), firstArrivals(texts(r.settled(allOf(9)))), limit)
		same(t, []string{large}, testq.ReadAll(t, filepath.Join(src.dir, "dead", "out")), limit)
	}
}

func TestMosquittoAccess(t *testing.T) {
	t.Parallel()
	id, passwords := newIdentity(t), tempFile(t, "")
	out, err := exec.Command("mosquitto_passwd", "-b", passwords, "me", password).CombinedOutput()
	require.NoError(t, err, "%s", out)
	broker := testserver.StartMosquitto(t, "cafile "+id.certFile, "certfile "+id.certFile, "keyfile "+id.keyFile,
		"require_certificate true", "password_file "+passwords)
	checkAccess(t, id, "mqtts://"+broker.Host+"/live", forwardAnew(t))
}
