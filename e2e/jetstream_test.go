package e2e

import (
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/mqtttarget"
	"github.com/chronq/chronq/sink/natstarget"
)

var quietLog = slog.New(slog.DiscardHandler)

// hub is a server with one stream.
type hub struct {
	*testserver.NATS
	js     jetstream.JetStream
	stream jetstream.Stream
}

func newHub(t *testing.T, configure ...func(*jetstream.StreamConfig)) hub {
	h := hub{NATS: testserver.StartNATS(t)}
	h.js = testserver.Connect(t, h.Host())
	h.stream = testStream(t, h.js, configure...)
	return h
}

func (h hub) url(name string) string { return "nats://" + h.Host() + "/" + name }

func (h hub) target(t *testing.T, subject string, opts ...natstarget.Option) *natstarget.Target {
	target, err := natstarget.New(h.url(subject), append([]natstarget.Option{natstarget.WithTimeout(testserver.Patience), natstarget.WithLogger(quietLog)}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, target.Close()) })
	return target
}

func (h hub) texts(t *testing.T) []string { return texts(streamArrivals(t, h.stream)()) }

func TestJetStreamDropsRepeatsAndNothingElse(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	target := h.target(t, "live")
	resend, err := target.Subject("late")
	require.NoError(t, err)
	require.NoError(t, target.Send(t.Context(), batch(0, messages(0, 100)...)))
	require.NoError(t, h.target(t, "live").Send(t.Context(), batch(50, messages(50, 200)...)))
	require.NoError(t, resend.Send(t.Context(), batch(0, messages(0, 300)...)))
	same(t, messages(0, 300), h.texts(t))

	otherSegment := batch(0, message(0))
	otherSegment.Messages[0].Salt++
	require.NoError(t, target.Send(t.Context(), otherSegment))
	require.NoError(t, h.target(t, "late").Send(t.Context(), batch(0, message(0))), "a second forwarder of the same queue")
	require.NoError(t, target.Send(t.Context(), batch(1000, "", "\x00\xff\r\n")))
	same(t, append(messages(0, 300), message(0), message(0), "", "\x00\xff\r\n"), h.texts(t))
}

func TestJetStreamWithSeveralWriters(t *testing.T) {
	t.Parallel()
	const n = 2000
	for name, opts := range map[string][]natstarget.Option{"declared": {natstarget.WithSharedStream()}, "default": nil} {
		h := newHub(t)
		writers := []*natstarget.Target{h.target(t, "live", opts...), h.target(t, "late", opts...)}
		for n := range 2 {
			for _, target := range writers {
				require.NoError(t, target.Send(t.Context(), batch(n, message(n))))
			}
		}
		var wg sync.WaitGroup
		for _, target := range writers {
			wg.Go(func() {
				for first := 0; first < n; first += 100 {
					assert.NoError(t, target.Send(t.Context(), batch(first, messages(first, first+100)...)))
				}
			})
		}
		wg.Wait()
		got := map[string][]string{}
		for _, a := range streamArrivals(t, h.stream)() {
			got[a.place] = append(got[a.place], a.text)
		}
		same(t, messages(0, n), got["live"], name)
		same(t, messages(0, n), got["late"], name)
	}
}

func TestOversizePublishIsDeadLettered(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scheme, flags          string
		serverLimit, streamMax int32
	}{
		"server's limit": {scheme: "nats", serverLimit: 2048},
		"stream's limit": {scheme: "nats", streamMax: 2048},
		"broker's limit": {scheme: "mqtt", serverLimit: 2048, flags: "--max-message-size 1K"},
	} {
		s := testserver.StartNATS(t, testserver.WithMQTT, func(o *server.Options) { o.MaxPayload = c.serverLimit })
		stream := testStream(t, testserver.Connect(t, s.Host()), func(cfg *jetstream.StreamConfig) { cfg.MaxMsgSize = c.streamMax })
		src, large := newSource(t, 50), strings.Repeat("x", 3000)
		src.put(t, large)
		src.add(t, 49)
		host := map[string]string{"nats": s.Host(), "mqtt": s.MQTTHost()}[c.scheme]
		forward(t, src.dir, c.scheme+"://"+host+"/live", append(strings.Fields(c.flags), "--once")...).exits(0)
		r := receiver{arrivals: streamArrivals(t, stream)}
		same(t, append(messages(0, 50), messages(51, 100)...), texts(r.settled(allOf(99))), name)
		same(t, []string{large}, testq.ReadAll(t, filepath.Join(src.dir, "dead", "out")), name)
	}
}

func TestSubjectWithoutAStreamIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	err := newHub(t).target(t, "nowhere").Send(t.Context(), batch(0, "a"))
	assert.ErrorContains(t, err, `no stream takes subject "nowhere"`)
	assert.False(t, sink.IsPermanent(err))
}

func TestOnlyAStoredMessageCountsAsAcknowledged(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	for subject, answer := range map[string]string{"old": `{"stream":"S","seq":0,"duplicate":true}`, "service": "ok"} {
		_, err := h.js.Conn().Subscribe(subject, func(m *nats.Msg) { _ = m.Respond([]byte(answer)) })
		require.NoError(t, err)
		require.NoError(t, h.js.Conn().Flush())
		assert.Regexp(t, "has not stored it|not come from a stream", h.target(t, subject).Send(t.Context(), batch(0, "a")))
	}
}

func TestSinksRideOutAServerRestart(t *testing.T) {
	t.Parallel()
	s := testserver.StartNATS(t, testserver.WithMQTT)
	js := testserver.Connect(t, s.Host())
	stream := testStream(t, js)
	toStream, err := natstarget.New("nats://" + s.Host() + "/live")
	require.NoError(t, err)
	defer toStream.Close()
	toBroker, err := mqtttarget.New("mqtt://" + s.MQTTHost() + "/late")
	require.NoError(t, err)
	defer toBroker.Close()

	s.Stop()
	var sinks []*sink.Sink
	for _, target := range []sink.Target{toStream, toBroker} {
		snk, err := sink.New(target, sink.WithLogger(quietLog), sink.WithRetry(time.Millisecond, time.Millisecond, 20*time.Millisecond))
		require.NoError(t, err)
		for _, text := range messages(0, 100) {
			require.NoError(t, snk.Emit(t.Context(), []byte(text)))
		}
		assert.ErrorContains(t, snk.Flush(t.Context()), "connection refused")
		sinks = append(sinks, snk)
	}
	s.Restart(t)
	for _, snk := range sinks {
		require.NoError(t, snk.Close(t.Context()))
	}
	eventually(t, js.Conn().IsConnected)
	r := receiver{arrivals: streamArrivals(t, stream)}
	assert.ElementsMatch(t, append(messages(0, 100), messages(0, 100)...), texts(r.settled(func(all []arrival) bool { return len(all) >= 200 })))
}

func TestMQTT5IsNotDowngradedWhenInsistedOn(t *testing.T) {
	t.Parallel()
	p := forward(t, newSource(t, 1).dir, mqttReceiver(t).url, "--once", "--mqtt-version", "5")
	assert.Contains(t, p.exits(1), "does not speak MQTT 5")
}
