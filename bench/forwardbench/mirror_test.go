package forwardbench

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/sink/mirror"
)

// BenchmarkMirror sets the mirror against an ordered consumer that stores nothing.
func BenchmarkMirror(b *testing.B) {
	host := testserver.StartNATS(b).Host()
	js := testserver.Connect(b, host)
	stream := testserver.CreateStream(b, js, jetstream.StreamConfig{Name: "S", Subjects: []string{"bench"}})
	q := newBacklog(b, 300_000)
	for _, batch := range q.batches {
		require.NoError(b, bareJetStream(js, batch))
	}
	race(b, func() {}, []contender{
		{"mirror", func() int {
			m, err := mirror.Open(b.TempDir(), "nats://"+host+"/S")
			require.NoError(b, err)
			require.NoError(b, m.CatchUp(b.Context()))
			require.NoError(b, m.Close())
			require.EqualValues(b, q.n, m.Stats().Mirrored)
			return q.n
		}},
		{"bare", func() int {
			consumer, err := stream.OrderedConsumer(b.Context(), jetstream.OrderedConsumerConfig{})
			require.NoError(b, err)
			n, done := 0, make(chan struct{})
			consuming, err := consumer.Consume(func(jetstream.Msg) {
				if n++; n == q.n {
					close(done)
				}
			}, jetstream.PullMaxBytes(3<<20))
			require.NoError(b, err)
			defer consuming.Stop()
			<-done
			return q.n
		}},
	}, [2]string{"mirror", "bare"})
}
