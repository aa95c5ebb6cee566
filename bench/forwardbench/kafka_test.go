package forwardbench

import (
	"context"
	"os/exec"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/kafkatarget"
)

// kafka starts one real broker with the topic "bench", and returns its host.
func kafka(b *testing.B) string {
	if _, err := exec.LookPath("mvn"); err != nil {
		b.Skip("Maven is not installed")
	}
	k := testserver.StartKafka(b, testserver.KafkaConfig{Brokers: 1, Fast: true})
	k.CreateTopic(b, "bench", 1)
	return k.Hosts[0]
}

// bareKafka produces the same records as the target, with the client's defaults: idempotent, all replicas and snappy.
// It reuses their memory, as the target does.
func bareKafka(ctx context.Context, client *kgo.Client) func(sink.Batch) error {
	records, pointers := make([]kgo.Record, batchSize), make([]*kgo.Record, batchSize)
	headers := make([][2]kgo.RecordHeader, batchSize)
	return func(b sink.Batch) error {
		id := []byte(b.Queue.String())
		epoch := strconv.FormatUint(b.Messages[0].Position.Epoch, 10) + ":"
		for i, m := range b.Messages {
			position := strconv.AppendUint(append(headers[i][1].Value[:0], epoch...), m.Position.Index, 10)
			headers[i] = [2]kgo.RecordHeader{{Key: kafkatarget.HeaderQueue, Value: id}, {Key: kafkatarget.HeaderPosition, Value: position}}
			records[i] = kgo.Record{Value: m.Data, Timestamp: m.Time, Headers: headers[i][:]}
			pointers[i] = &records[i]
		}
		return client.ProduceSync(ctx, pointers[:len(b.Messages)]...).FirstErr()
	}
}

func BenchmarkForwardKafka(b *testing.B) {
	host := kafka(b)
	target, err := kafkatarget.New("kafka://" + host + "/bench")
	closing(b, target, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(host), kgo.DefaultProduceTopic("bench"))
	require.NoError(b, err)
	defer client.Close()
	q, bare := newBacklog(b, 300_000), bareKafka(b.Context(), client)
	for range 15 { // for the broker's compiler
		q.loop(bare)()
	}
	q.race(target, func() {}, bare)
}
