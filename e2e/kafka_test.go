package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/kafkatarget"
	"github.com/chronq/chronq/tailer"
)

// These tests use franz-go's kfake. Those with the build tag interop use real Kafka.

// fakeKafka has the topics "live" and "late", with four partitions each.
type fakeKafka struct {
	*kfake.Cluster
	hosts []string // on which the brokers really listen
}

func newFakeKafka(t *testing.T, opts ...kfake.Opt) fakeKafka {
	cluster := must(kfake.NewCluster(append([]kfake.Opt{kfake.SeedTopics(4, "live", "late")}, opts...)...))
	t.Cleanup(cluster.Close)
	return fakeKafka{cluster, cluster.ListenAddrs()}
}

func (k fakeKafka) url(topic string) string {
	return "kafka://" + strings.Join(k.hosts, ",") + "/" + topic
}

func (k fakeKafka) target(t *testing.T, topic string, opts ...kafkatarget.Option) *kafkatarget.Target {
	target := must(kafkatarget.New(k.url(topic), opts...))
	t.Cleanup(func() { assert.NoError(t, target.Close()) })
	return target
}

// records reads a topic up to its present end. They are in order within each partition.
func (k fakeKafka) records(t *testing.T, topic string) (all []*kgo.Record) {
	count := 0
	for _, partition := range k.PartitionInfos(topic) {
		count += int(partition.HighWatermark)
	}
	opts := []kgo.Opt{kgo.SeedBrokers(k.hosts...), kgo.ConsumeTopics(topic)}
	if len(k.hosts) == 1 { // it may announce a cable that is cut
		opts = append(opts, kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", k.hosts[0]) }))
	}
	client := must(kgo.NewClient(opts...))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	for len(all) < count {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}

func values(records []*kgo.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

// announcing is a listener that gives another address as its own.
type announcing struct {
	net.Listener
	addr net.Addr
}

func (a announcing) Addr() net.Addr { return a.addr }

// newCabledKafka returns one broker that tells its clients to come through a cable.
func newCabledKafka(t *testing.T) (fakeKafka, *cable) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	c := newCable(t, l.Addr().String())
	k := newFakeKafka(t, kfake.NumBrokers(1), kfake.ListenFn(func(string, string) (net.Listener, error) {
		return announcing{l, must(net.ResolveTCPAddr("tcp", c.host))}, nil
	}))
	k.hosts = []string{l.Addr().String()}
	return k, c
}

func kafkaReceiver(t *testing.T) receiver {
	k, c := newCabledKafka(t)
	return receiver{url: "kafka://" + c.host + "/live", resendTo: "late", setDown: c.setCut, unordered: true, arrivals: func() (all []arrival) {
		for _, topic := range []string{"late", "live"} {
			for _, text := range values(k.records(t, topic)) {
				all = append(all, arrival{topic, text})
			}
		}
		return all
	}}
}

func TestKafkaRecordsSayWhereTheyComeFrom(t *testing.T) {
	t.Parallel()
	k, src := newFakeKafka(t), newSource(t, 300)
	src.put(t, "", "\x00\xff\r\n")
	weakAcks := k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Count: -1, When: func(r kmsg.Request) bool { return r.(*kmsg.ProduceRequest).Acks != -1 }})
	forward(t, src.dir, k.url("live"), "--once", "--batch-size", "50").exits(0)
	assert.Zero(t, weakAcks.Hits())

	records, reader := k.records(t, "live"), must(tailer.Open(src.dir))
	defer reader.Close()
	require.Len(t, records, src.len())
	for _, r := range records {
		m := must(reader.Next(t.Context()))
		require.Equal(t, string(m.Data), string(r.Value))
		require.NotNil(t, r.Value, "a null value is a tombstone")
		require.Nil(t, r.Key)
		require.Equal(t, records[0].Partition, r.Partition)
		require.Equal(t, m.Time().UnixMilli(), r.Timestamp.UnixMilli())
		require.GreaterOrEqual(t, r.ProducerID, int64(0), "the producer is idempotent")
		require.Equal(t, []kgo.RecordHeader{
			{Key: kafkatarget.HeaderQueue, Value: []byte(src.ID().String())},
			{Key: kafkatarget.HeaderPosition, Value: []byte(m.Position().String())},
		}, r.Headers)
	}

	old := sink.Batch{Resent: true, Messages: []sink.Message{{Time: time.UnixMilli(1e12)}}}
	require.NoError(t, k.target(t, "late").Send(t.Context(), old))
	r := k.records(t, "late")[0]
	assert.Equal(t, []any{int64(1e12), kafkatarget.HeaderResent, []byte{}}, []any{r.Timestamp.UnixMilli(), r.Headers[2].Key, r.Value})
}

func TestKafkaPartitions(t *testing.T) {
	t.Parallel()
	k, src := newFakeKafka(t), newSource(t, 0)
	for n := range 200 {
		src.put(t, fmt.Sprintf(`{"user":"u%d","n":"%03d"}`, n%10, n))
	}
	forward(t, src.dir, k.url("live"), "--once", "--key-field", "user").exits(0)
	byKey, used := map[string][]string{}, map[int32]bool{}
	for _, r := range k.records(t, "live") {
		require.Contains(t, string(r.Value), `"user":"`+string(r.Key)+`"`)
		require.EqualValues(t, kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, 4), r.Partition)
		byKey[string(r.Key)], used[r.Partition] = append(byKey[string(r.Key)], string(r.Value)), true
	}
	assert.Greater(t, len(used), 1)
	for key, texts := range byKey {
		assert.True(t, len(texts) == 20 && slices.IsSorted(texts), key)
	}

	// Without keys, different queues are spread over the partitions.
	target := k.target(t, "late")
	for id := range byte(20) {
		b := batch(0, "a")
		b.Queue[0] = id
		require.NoError(t, target.Send(t.Context(), b))
	}
	for _, partition := range k.PartitionInfos("late") {
		assert.NotZero(t, partition.HighWatermark)
	}

	before := k.PartitionInfo("late", 3).HighWatermark
	forward(t, newSource(t, 5).dir, k.url("late"), "--once", "--partition", "3").exits(0)
	assert.Equal(t, before+5, k.PartitionInfo("late", 3).HighWatermark)
	assert.Contains(t, forward(t, newSource(t, 5).dir, k.url("late"), "--once", "--partition", "4").exits(1), "no partition 4")
}

func TestKafkaLeadersMoveWithoutARepeat(t *testing.T) {
	t.Parallel()
	k, src := newFakeKafka(t), newSource(t, 0)
	stop := src.trickle(t, 10)
	forward(t, src.dir, k.url("live"))
	for range 8 {
		before := src.len()
		eventually(t, func() bool { return committed(src.dir) > before })
		k.ShufflePartitionLeaders()
	}
	stop()
	eventually(t, func() bool { return committed(src.dir) == src.len() })
	same(t, messages(0, src.len()), values(k.records(t, "live")))
}

// noise returns text that does not compress.
func noise(size int) string {
	b := make([]byte, size)
	for i := range b {
		b[i] = '!' + byte(rand.N(94))
	}
	return string(b)
}

// checkKafkaSizeLimit forwards to a topic with the given max.message.bytes, and returns what the topic must have.
func checkKafkaSizeLimit(t *testing.T, url string, limit int) (stored []string) {
	src, large := newSource(t, 0), noise(limit+100)
	stored = []string{noise(limit / 3), noise(limit / 3), noise(limit / 3), "a", noise(limit * 9 / 10), "b"}
	src.put(t, slices.Insert(slices.Clone(stored), 4, large)...)
	forward(t, src.dir, url, "--once").exits(0)
	same(t, []string{large}, testq.ReadAll(t, filepath.Join(src.dir, "dead", "out")))
	return stored
}

func TestKafkaRefusesOnlyWhatIsTooLargeForTheTopic(t *testing.T) {
	t.Parallel()
	k := newFakeKafka(t)
	for topic, limit := range map[string]int{"small": 5000, "large": 2 << 20} {
		require.NoError(t, k.CreateTopic(topic, 1, map[string]string{"max.message.bytes": fmt.Sprint(limit)}))
		want := checkKafkaSizeLimit(t, k.url(topic), limit)
		same(t, want, values(k.records(t, topic)), topic)
	}
}

func TestKafkaErrorsAndTheAcknowledgedPrefix(t *testing.T) {
	t.Parallel()
	for code, want := range map[*kerr.Error]func(error) bool{
		kerr.TopicAuthorizationFailed: sink.IsHold,
		kerr.InvalidTimestamp:         sink.IsHold,
		kerr.InvalidRecord:            sink.IsPermanent,
		kerr.UnknownServerError:       sink.IsRejected,
	} {
		k, requests := newFakeKafka(t), map[kmsg.Request]bool{}
		k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: code, When: func(r kmsg.Request) bool { requests[r] = true; return len(requests) == 2 }})
		all, target := messages(0, 6), k.target(t, "live")
		for i := range all {
			all[i] += strings.Repeat(" ", 400_000) // two to a request
		}
		err := target.Send(t.Context(), batch(0, all...))
		require.ErrorIs(t, err, code)
		assert.True(t, want(err), code)
		require.Equal(t, 2, sink.Acknowledged(err))
		require.NoError(t, target.Send(t.Context(), batch(2, all[2:]...)))
		same(t, all, values(k.records(t, "live")))
	}
}

func TestKafkaUnknownTopicIsAHold(t *testing.T) {
	t.Parallel()
	k, src := newFakeKafka(t, kfake.AllowAutoTopicCreation()), newSource(t, 3)
	assert.Contains(t, forward(t, src.dir, k.url("typo"), "--once").exits(1), "topic does not exist")
	assert.Zero(t, committed(src.dir))

	target := k.target(t, "live")
	require.NoError(t, target.Send(t.Context(), batch(0, "a")))
	require.NoError(t, k.DeleteTopic("live"))
	assert.True(t, sink.IsHold(target.Send(t.Context(), batch(1, "b"))))
	require.NoError(t, k.CreateTopic("live", 1, nil))
	require.NoError(t, target.Send(t.Context(), batch(1, "b")))
}

func TestKafkaSendEndsWhenTheBrokerIsGone(t *testing.T) {
	t.Parallel()
	k, c := newCabledKafka(t)
	target := k.target(t, "live", kafkatarget.WithTimeout(2*time.Second))
	delivers := func(b sink.Batch) { eventually(t, func() bool { return target.Send(t.Context(), b) == nil }) }
	delivers(batch(0, "a"))
	c.setCut(true)
	err := target.Send(t.Context(), batch(1, "b"))
	assert.ErrorContains(t, err, "no answer in 2s")
	assert.False(t, sink.IsHold(err) || sink.IsPermanent(err) || sink.IsRejected(err))
	c.setCut(false)
	delivers(batch(1, "b"))

	c.setCut(true)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, target.Send(ctx, batch(2, "c")), context.DeadlineExceeded)
	assert.Equal(t, []string{"a", "b"}, firstArrivals(values(k.records(t, "live"))))
}

// kfake answers a wrong password by hanging up, so the test of real Kafka covers that.
func TestKafkaLogins(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		k := newFakeKafka(t, kfake.TLS(id.config), kfake.EnableSASL(), kfake.Superuser(mechanism, "me", password))
		url := strings.Replace(k.url("live"), "kafka:", "kafkas:", 1)
		flags := []string{"--once", "--sasl", mechanism, "--user", "me", "--password-file", tempFile(t, password), "--tls-cert", id.certFile, "--tls-key", id.keyFile}
		src := newSource(t, 3)
		assert.Contains(t, forward(t, src.dir, url, flags...).exits(1), "unknown authority")
		forward(t, src.dir, url, append(flags, "--tls-ca", id.certFile)...).exits(0)
		assert.Equal(t, 3, committed(src.dir))
	}
}
