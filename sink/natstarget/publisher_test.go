package natstarget

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

// The tests that need a server are in the module e2e.

func TestGuardForEachKindOfStream(t *testing.T) {
	republish := &jetstream.RePublish{Destination: "out.>"}
	moving := &jetstream.ClusterInfo{Replicas: []*jetstream.PeerInfo{{}}}
	for i, c := range []struct {
		info jetstream.StreamInfo
		want orderGuard
	}{
		{jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 1}}, guardPreviousID},
		{jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 1}, Cluster: moving}, guardNone},
		{jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 1, RePublish: republish}}, guardNone},
		{jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 3}}, guardNone},
		{jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 3, AllowAtomicPublish: true}}, guardAtomicBatch},
		{jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 3, AllowAtomicPublish: true, RePublish: republish}}, guardNone},
	} {
		guard, whyNone := guardFor(&c.info)
		assert.Equal(t, c.want, guard, i)
		assert.Equal(t, c.want == guardNone, whyNone != "", i)
	}
}

func TestSendAfterClose(t *testing.T) {
	target, err := New("nats://host.invalid/a")
	require.NoError(t, err)
	resend, err := target.Subject("b")
	require.NoError(t, err)
	require.NoError(t, target.Close())
	one := sink.Batch{Messages: make([]sink.Message, 1)}
	assert.ErrorIs(t, target.Send(t.Context(), one), queue.ErrClosed)
	assert.ErrorIs(t, resend.Send(t.Context(), one), queue.ErrClosed)
}

// A stream keeps the ids across an upgrade of the forwarder.
func TestMessageIDsNeverChange(t *testing.T) {
	target, err := New("nats://host/a")
	require.NoError(t, err)
	assert.Equal(t, "af63dc4c8601ec73-42", target.messageID(&sink.Message{Salt: 0xff, Position: queue.Position{Epoch: 7, Index: 42}}))
}
