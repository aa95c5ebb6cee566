package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink/mirror"
)

var retentions = []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy}

func TestMirrorKeepsWithinTheServersLimits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server            server.JSLimitOpts
		accountAckPending int
	}{
		"max_request_batch":         {server: server.JSLimitOpts{MaxRequestBatch: 25}},
		"max_ack_pending":           {server: server.JSLimitOpts{MaxAckPending: 50}},
		"account's max_ack_pending": {accountAckPending: 50},
	} {
		for _, retention := range retentions {
			t.Run(name+"/"+retention.String(), func(t *testing.T) {
				h, dir := hub{NATS: testserver.StartNATS(t, func(o *server.Options) { o.JetStreamLimits = c.server })}, testq.Dir(t)
				if c.accountAckPending > 0 {
					require.NoError(t, h.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {
						MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: -1, MaxAckPending: c.accountAckPending,
					}}))
				}
				h.js = testserver.Connect(t, h.Host())
				h.stream = testStream(t, h.js, withRetention(retention))
				h.mustCatchUp(t, dir)
				want := messages(0, 300)
				for n := 100; n < 108; n++ { // more bytes than one request may ask for
					want[n] = strings.Repeat("x", 1<<19)
				}
				h.publish(t, "live", want...)
				assert.Zero(t, h.mustCatchUp(t, dir).Failures)
				same(t, want, testq.ReadAll(t, dir))
			})
		}
	}
}

func TestMirrorOfAStreamThatAllowsOneConsumer(t *testing.T) {
	t.Parallel()
	for _, retention := range retentions {
		h, dir := newHub(t, withRetention(retention), func(c *jetstream.StreamConfig) { c.MaxConsumers = 1 }), testq.Dir(t)
		args := []string{"mirror", "--from", h.url("S"), dir}
		start(t, append(args, "--once")...).exits(0)
		h.publish(t, "live", messages(0, 10)...)
		p := start(t, args...)
		eventually(t, func() bool { return queueEnd(dir) == 10 }, "%v", &p.stderr)
		p.kill()

		// The killed mirror's consumer is still there, and has delivered messages that the queue never got.
		h.publish(t, "live", messages(10, 30)...)
		left := must(h.stream.Consumer(t.Context(), <-h.stream.ConsumerNames(t.Context()).Name()))
		eventually(t, func() bool {
			_, _ = left.Next(jetstream.FetchMaxWait(time.Second)) // the killed mirror's last request may have taken them all
			return must(left.Info(t.Context())).Delivered.Stream > 10
		})
		assert.Empty(t, start(t, append(args, "--once")...).exits(0), retention)
		same(t, messages(0, 30), testq.ReadAll(t, dir), retention.String())
	}
}

func TestForwardAndMirrorThroughALeafNode(t *testing.T) {
	t.Parallel()
	port := testserver.FreePort()
	h := hub{NATS: testserver.StartNATS(t, func(o *server.Options) {
		o.JetStreamDomain, o.LeafNode.Host, o.LeafNode.Port = "hub", "127.0.0.1", port
	})}
	leaf := hub{NATS: testserver.StartNATS(t, func(o *server.Options) {
		o.ServerName, o.JetStreamDomain = "leaf", "edge"
		o.LeafNode.Remotes = []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", port)}}}}
	})}
	h.stream = testStream(t, testserver.Connect(t, h.Host()), withRetention(jetstream.WorkQueuePolicy))
	eventually(t, func() bool { return leaf.GlobalAccount().SubscriptionInterest("live") })
	assert.Empty(t, forward(t, newSource(t, 100).dir, leaf.url("live"), "--once").exits(0), "the stream's settings are read in its domain")

	dir := testq.Dir(t)
	args := []string{"mirror", "--from", leaf.url("S"), dir, "--once"}
	assert.Contains(t, start(t, args...).exits(1), "stream not found")
	start(t, append(args, "--domain", "hub")...).exits(0)
	same(t, messages(0, 100), testq.ReadAll(t, dir))
	eventually(t, func() bool { return h.held(t) == 0 }, "the acknowledgements reach the hub")
}

func TestMirrorPassesOverDeleteMarkers(t *testing.T) {
	t.Parallel()
	h := newHub(t, func(c *jetstream.StreamConfig) {
		c.AllowMsgTTL, c.SubjectDeleteMarkerTTL, c.MaxAge = true, time.Hour, time.Second
	})
	dir := testq.Dir(t)
	h.publish(t, "late", "expires")
	eventually(t, func() bool {
		m, err := h.stream.GetMsg(t.Context(), 2)
		return err == nil && m.Header.Get(jetstream.MarkerReasonHeader) != ""
	})
	h.update(t, func(c *jetstream.StreamConfig) { c.MaxAge = 0 })
	assert.Equal(t, mirror.Stats{Sequence: 2}, h.mustCatchUp(t, dir))
	h.publish(t, "live", "", "a")
	assert.Equal(t, mirror.Stats{Mirrored: 2, Sequence: 4}, h.mustCatchUp(t, dir))
	assert.Equal(t, []string{"", "a"}, testq.ReadAll(t, dir), "an empty message is no marker")
}
