//go:build interop

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/tailer"
)

// kcat reads a topic with another client than the one that wrote it. It returns a line for each record, laid out by format.
func kcat(t *testing.T, hosts, topic, format string) []string {
	var stderr testq.Buffer
	cmd := exec.CommandContext(t.Context(), "kcat", "-C", "-b", hosts, "-t", topic, "-o", "beginning", "-e", "-q", "-m", "60", "-X", "check.crcs=true", "-f", format+"\n")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%v", &stderr)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// The JVMs take a while to start, so one cluster serves all these tests. They have the machine to themselves.
func TestRealKafka(t *testing.T) {
	id := newIdentity(t)
	k := testserver.StartKafka(t, testserver.KafkaConfig{
		Brokers: 3, Password: password, CertFile: id.certFile,
		KeyFile: tempFile(t, string(must(os.ReadFile(id.keyFile)))+string(must(os.ReadFile(id.certFile)))),
	})
	hosts, secure := strings.Join(k.Hosts, ","), "kafkas://"+strings.Join(k.SecureHosts, ",")+"/"
	url := func(topic string) string { return "kafka://" + hosts + "/" + topic }
	k.DenyWrites(t, "denied") // the brokers learn of this before they learn of the topic
	k.CreateTopic(t, "denied", 1)

	t.Run("records", func(t *testing.T) {
		k.CreateTopic(t, "records", 3)
		src := newSource(t, 100)
		src.put(t, "")
		forward(t, src.dir, url("records"), "--once", "--batch-size", "10").exits(0)
		reader := must(tailer.Open(src.dir))
		defer reader.Close()
		var want []string
		for m, err := range reader.All() {
			require.NoError(t, err)
			want = append(want, fmt.Sprintf("%d Chronq-Queue=%v,Chronq-Position=%v %d %s", m.Time().UnixMilli(), src.ID(), m.Position(), len(m.Data), m.Data))
		}
		same(t, want, kcat(t, hosts, "records", "%T %h %S %s"))
		assert.Len(t, firstArrivals(kcat(t, hosts, "records", "%p")), 1)
	})

	t.Run("keys pick the partitions that the Java client would", func(t *testing.T) {
		k.CreateTopic(t, "keys", 3)
		forward(t, newSource(t, 30).dir, url("keys"), "--once", "--key-field", "n").exits(0)
		produce := exec.Command("kcat", "-P", "-b", hosts, "-t", "keys", "-K", ":", "-X", "partitioner=murmur2")
		var lines strings.Builder
		for n := range 30 {
			fmt.Fprintf(&lines, "%d:other\n", n)
		}
		produce.Stdin = strings.NewReader(lines.String())
		require.NoError(t, produce.Run())
		all := kcat(t, hosts, "keys", "%k %p")
		assert.Len(t, all, 60)
		assert.Len(t, firstArrivals(all), 30)
	})

	t.Run("refusals and holds", func(t *testing.T) {
		for topic, limit := range map[string]int{"small": 5000, "large": 2 << 20} {
			k.CreateTopic(t, topic, 1, fmt.Sprint("max.message.bytes=", limit))
			want := checkKafkaSizeLimit(t, url(topic), limit)
			same(t, want, kcat(t, hosts, topic, "%s"), topic)
		}
		k.CreateTopic(t, "compacted", 1, "cleanup.policy=compact")
		src := newSource(t, 2)
		src.put(t, "no key", message(3))
		assert.Contains(t, forward(t, src.dir, url("compacted"), "--once", "--key-field", "n").exits(0), "1 message refused")
		same(t, append(messages(0, 2), message(3)), kcat(t, hosts, "compacted", "%s"))

		assert.Contains(t, forward(t, newSource(t, 1).dir, url("typo"), "--once").exits(1), "topic does not exist")
	})

	t.Run("access", func(t *testing.T) {
		k.CreateTopic(t, "secure", 1)
		checkAccess(t, id, secure+"secure", forwardAnew(t))
		login := []string{"--once", "--user", "me", "--password-file", tempFile(t, password), "--tls-ca", id.certFile, "--tls-cert", id.certFile, "--tls-key", id.keyFile}
		for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
			forward(t, newSource(t, 1).dir, secure+"secure", append(login, "--sasl", mechanism)...).exits(0)
		}
		assert.Len(t, kcat(t, hosts, "secure", "%s"), 7)

		src := newSource(t, 1)
		assert.Contains(t, forward(t, src.dir, secure+"denied", login...).exits(1), "TOPIC_AUTHORIZATION_FAILED")
		assert.Zero(t, committed(src.dir))
	})

	// This one comes last and is no subtest, because a broker that it restarts must last as long as the cluster.
	killForwarderAndLeader(t, k, hosts)
}

func killForwarderAndLeader(t *testing.T, k *testserver.Kafka, hosts string) {
	k.CreateTopic(t, "kills", 1, "min.insync.replicas=2")
	src, random := newSource(t, 100), newRand()
	startForwarder := func() *process { return forward(t, src.dir, "kafka://"+hosts+"/kills") }
	p, stop := startForwarder(), src.trickle(t, 5)
	flows := func() {
		before := src.len()
		eventually(t, func() bool { return committed(src.dir) > before }, "%v", &p.stderr)
	}
	read := func() []string { return kcat(t, hosts, "kills", "%s") }

	// While the forwarder lives and no Send fails, the idempotent producer leaves no repeat.
	flows()
	leader := k.Leader(t, "kills")
	k.Kill(t, leader)
	flows()
	stop()
	eventually(t, func() bool { return committed(src.dir) == src.len() })
	if p.stderr.String() == "" {
		same(t, messages(0, src.len()), read())
	} else {
		t.Log("the election outlasted the timeout, so there may be repeats:", &p.stderr)
	}
	k.Restart(t, leader)
	leader = k.Leader(t, "kills")

	stop = src.trickle(t, 5)
	for round := range *kills {
		flows()
		if round == *kills/2 {
			k.Kill(t, leader)
		}
		pause(random, 20*time.Millisecond)
		p.kill()
		p = startForwarder()
	}
	flows()
	stop()
	eventually(t, func() bool { return committed(src.dir) == src.len() })
	got := read()
	t.Logf("%d messages, %d repeats", src.len(), len(got)-src.len())
	same(t, messages(0, src.len()), firstArrivals(got))
}
