package forwardbench

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/filetarget"
	"github.com/chronq/chronq/sink/httptarget"
	"github.com/chronq/chronq/sink/mqtttarget"
	"github.com/chronq/chronq/sink/natstarget"
)

var size = flag.Int("size", 64, "bytes in a message")

const batchSize = 1000 // the Forwarder's default

// fill returns a queue of n messages.
func fill(b *testing.B, n, size int) (dir string) {
	dir = b.TempDir()
	a, err := appender.Open(dir)
	require.NoError(b, err)
	msg := bytes.Repeat([]byte("x"), size)
	for i := range n {
		copy(msg, strconv.Itoa(i))
		if _, err := a.Append(msg); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, a.Close())
	return dir
}

// contender does one round's work, and returns how many messages that was.
type contender struct {
	name string
	run  func() int
}

// race runs the contenders in turn, with reset before each. It reports each one's median rate,
// and for each pair of names in ratios, the median over the rounds of one's rate over the other's.
func race(b *testing.B, reset func(), contenders []contender, ratios ...[2]string) {
	rates := map[string][]float64{}
	for b.Loop() {
		for _, i := range rand.Perm(len(contenders)) {
			reset()
			runtime.GC()
			c, start := contenders[i], time.Now()
			n := c.run()
			rates[c.name] = append(rates[c.name], float64(n)/time.Since(start).Seconds())
		}
	}
	median := func(xs []float64) float64 { return slices.Sorted(slices.Values(xs))[len(xs)/2] }
	b.ReportMetric(0, "ns/op")
	for name, each := range rates {
		b.ReportMetric(median(each), name+"-msgs/s")
	}
	for _, pair := range ratios {
		var each []float64
		for round, rate := range rates[pair[0]] {
			each = append(each, rate/rates[pair[1]][round])
		}
		b.ReportMetric(median(each), pair[0]+"/"+pair[1])
	}
}

// backlog is a queue, and the same messages in memory, cut into the same batches.
type backlog struct {
	b       *testing.B
	dir     string
	n       int
	batches []sink.Batch
}

// newBacklog takes the number of messages at 64 bytes, and has fewer when they are larger.
func newBacklog(b *testing.B, n int) *backlog {
	n = max(n*(64+128)/(*size+128), 2*batchSize)
	q := &backlog{b: b, dir: fill(b, n, *size), n: n}
	q.forward(sink.TargetFunc(func(_ context.Context, batch sink.Batch) error {
		batch.Messages = slices.Clone(batch.Messages)
		for i, m := range batch.Messages {
			batch.Messages[i].Data = bytes.Clone(m.Data)
		}
		q.batches = append(q.batches, batch)
		return nil
	}))
	return q
}

// forward includes opening and closing the Forwarder.
func (q *backlog) forward(t sink.Target) int {
	f, err := sink.NewForwarder(q.dir, "bench", t)
	require.NoError(q.b, err)
	require.NoError(q.b, f.CatchUp(q.b.Context()))
	require.NoError(q.b, f.Close(q.b.Context()))
	require.EqualValues(q.b, []uint64{uint64(q.n), 0}, []uint64{f.Stats().Sent, f.Stats().Failures})
	return q.n
}

// loop sends the batches that are in memory.
func (q *backlog) loop(send func(sink.Batch) error) func() int {
	return func() int {
		for _, batch := range q.batches {
			require.NoError(q.b, send(batch))
		}
		return q.n
	}
}

// single publishes a twentieth of the messages, one at a time.
func (q *backlog) single(publish func(sink.Message) error) contender {
	return contender{"single", func() (n int) {
		for _, batch := range q.batches[:max(1, len(q.batches)/20)] {
			for _, m := range batch.Messages {
				if err := publish(m); err != nil {
					q.b.Fatal(err)
				}
				n++
			}
		}
		return n
	}}
}

// race sets t against the bare loop, alone and behind a Forwarder, and the Forwarder against others.
func (q *backlog) race(t sink.Target, reset func(), bare func(sink.Batch) error, others ...contender) {
	contenders := append([]contender{
		{"forwarder", func() int { return q.forward(t) }},
		{"target", q.loop(func(batch sink.Batch) error { return t.Send(q.b.Context(), batch) })},
		{"bare", q.loop(bare)},
	}, others...)
	ratios := [][2]string{{"forwarder", "bare"}, {"target", "bare"}}
	for _, c := range others {
		ratios = append(ratios, [2]string{"forwarder", c.name})
	}
	race(q.b, func() {
		require.NoError(q.b, queue.RewindTailer(q.dir, "bench"))
		reset()
	}, contenders, ratios...)
}

func closing[T io.Closer](b *testing.B, c T, err error) T {
	require.NoError(b, err)
	b.Cleanup(func() { c.Close() })
	return c
}

func BenchmarkForwardFile(b *testing.B) {
	ours, theirs := filepath.Join(b.TempDir(), "ours"), filepath.Join(b.TempDir(), "theirs")
	target, err := filetarget.New(ours)
	closing(b, target, err)
	file, err := os.OpenFile(theirs, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	closing(b, file, err)
	newBacklog(b, 500_000).race(target, func() {
		_ = os.Truncate(ours, 0)
		require.NoError(b, file.Truncate(0))
		require.NoError(b, file.Sync())
	}, bareFile(file))
}

// discardServer counts the bytes that it is sent.
func discardServer(b *testing.B) (url string, received *atomic.Int64) {
	received = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
	}))
	b.Cleanup(server.Close)
	return server.URL, received
}

func BenchmarkForwardHTTP(b *testing.B) {
	url, received := discardServer(b)
	target, err := httptarget.New(url)
	closing(b, target, err)
	var each int64
	q := newBacklog(b, 2_000_000)
	q.race(target, func() {
		if got := received.Swap(0); each == 0 {
			each = got
		} else {
			require.Equal(b, each, got, "every contender sends the same bytes")
		}
	}, bareHTTP(url, 256<<10), contender{"untuned", q.loop(bareHTTP(url, 0))})
}

func BenchmarkForwardJetStream(b *testing.B) {
	for _, c := range []struct {
		replicas, messages int
		atomic             bool
	}{{1, 40_000, false}, {3, 40_000, true}, {3, 5000, false}} {
		replicas := c.replicas
		b.Run(fmt.Sprint("replicas=", replicas, "/atomic=", c.atomic), func(b *testing.B) {
			cluster := testserver.Cluster{testserver.StartNATS(b)}
			if replicas > 1 {
				cluster = testserver.StartCluster(b)
			}
			js := testserver.Connect(b, cluster[0].Host())
			config := jetstream.StreamConfig{Name: "S", Subjects: []string{"bench"}, Replicas: replicas, AllowAtomicPublish: c.atomic}
			testserver.CreateStream(b, js, config)
			var target *natstarget.Target
			var publisher jetstream.JetStream
			q := newBacklog(b, c.messages)
			q.race(sink.TargetFunc(func(ctx context.Context, batch sink.Batch) error { return target.Send(ctx, batch) }),
				func() {
					// A new stream has forgotten the ids. Everybody talks to its leader.
					require.NoError(b, js.DeleteStream(b.Context(), "S"))
					testserver.CreateStream(b, js, config)
					host := cluster[0].Host()
					if replicas > 1 {
						host = cluster.Leader(b, "S").Host()
					}
					t, err := natstarget.New("nats://"+host+"/bench", natstarget.WithLogger(slog.New(slog.DiscardHandler)))
					target, publisher = closing(b, t, err), testserver.Connect(b, host)
				},
				func(batch sink.Batch) error { return bareJetStream(publisher, batch) },
				q.single(func(m sink.Message) error {
					_, err := publisher.Publish(b.Context(), "bench", m.Data, jetstream.WithMsgID(messageID(m)))
					return err
				}))
		})
	}
}

func mosquitto(b *testing.B, lines ...string) string {
	if _, err := exec.LookPath("mosquitto_sub"); err != nil {
		b.Skip("Mosquitto is not installed")
	}
	return testserver.StartMosquitto(b, append(lines, "allow_anonymous true")...).Host
}

func BenchmarkForwardMQTT(b *testing.B) {
	for _, c := range []struct {
		name    string
		version mqtttarget.Version
		start   func(*testing.B) string
	}{
		{"nats-server/3.1.1", mqtttarget.V311, func(b *testing.B) string { return testserver.StartNATS(b, testserver.WithMQTT).MQTTHost() }},
		{"mosquitto/3.1.1", mqtttarget.V311, func(b *testing.B) string { return mosquitto(b, "set_tcp_nodelay true") }},
		{"mosquitto/5", mqtttarget.V5, func(b *testing.B) string { return mosquitto(b, "set_tcp_nodelay true") }},
		{"mosquitto-defaults/5", mqtttarget.V5, func(b *testing.B) string { return mosquitto(b) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			host := c.start(b)
			target, err := mqtttarget.New("mqtt://"+host+"/bench", mqtttarget.WithVersion(c.version))
			closing(b, target, err)
			connect := bareMQTT311
			if c.version == mqtttarget.V5 {
				connect = bareMQTT5
			}
			publish := connect(b, host)
			q := newBacklog(b, 20_000)
			q.race(target, func() {},
				func(batch sink.Batch) error { return publish(batch.Messages) },
				q.single(func(m sink.Message) error { return publish([]sink.Message{m}) }))
		})
	}
}
