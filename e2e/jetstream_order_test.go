package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/natstarget"
)

// eachGuard runs test on a stream for each way in which the target keeps order.
// guardHeader is what the messages in a run must have, or "" if they must go one at a time.
func eachGuard(t *testing.T, test func(t *testing.T, h hub, guardHeader string)) {
	for name, c := range map[string]struct {
		replicas int
		atomic   bool
		header   string
	}{
		"previous id":   {1, false, jetstream.ExpectedLastMsgIDHeader},
		"atomic batch":  {3, true, "Nats-Batch-Id"},
		"one at a time": {3, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var h hub
			if c.replicas == 1 {
				h.NATS = testserver.StartNATS(t)
			} else {
				h.NATS = testserver.StartCluster(t)[0]
			}
			h.js = testserver.Connect(t, h.Host())
			h.stream = testStream(t, h.js, func(cfg *jetstream.StreamConfig) { cfg.Replicas, cfg.AllowAtomicPublish = c.replicas, c.atomic })
			test(t, h, c.header)
		})
	}
}

// update changes the settings of the hub's stream.
func (h hub) update(t *testing.T, change func(*jetstream.StreamConfig)) {
	cfg := must(h.stream.Info(t.Context())).Config
	change(&cfg)
	testserver.CreateStream(t, h.js, cfg)
}

// otherWriter publishes to "late" whenever it sees the target publish every nth message, until the test ends.
func (h hub) otherWriter(t *testing.T, n int) {
	seen, conn := 0, h.js.Conn()
	must(conn.Subscribe("live", func(*nats.Msg) {
		if seen++; seen%n == 0 {
			_ = conn.Publish("late", []byte("other"))
		}
	}))
	require.NoError(t, conn.Flush())
}

func (h hub) liveTexts(t *testing.T) []string {
	return slices.DeleteFunc(h.texts(t), func(text string) bool { return text == "other" })
}

func TestJetStreamKeepsOrderBesideAnUnannouncedWriter(t *testing.T) {
	t.Parallel()
	eachGuard(t, func(t *testing.T, h hub, guardHeader string) {
		var log testq.Buffer
		target := h.target(t, "live", natstarget.WithLogger(log.Logger()))
		require.NoError(t, target.Send(t.Context(), batch(0, messages(0, 100)...)))
		if guardHeader == "" {
			assert.Contains(t, log.String(), "does not have allow_atomic")
		} else {
			assert.NotEmpty(t, must(h.stream.GetMsg(t.Context(), 50)).Header.Get(guardHeader))
			assert.Empty(t, log.String())
		}
		h.otherWriter(t, 37)
		require.NoError(t, target.Send(t.Context(), batch(50, messages(50, 1500)...)))
		same(t, messages(0, 1500), h.liveTexts(t))
		assert.Greater(t, h.held(t), 1500)
	})
}

func TestJetStreamStoresNothingBehindALostMessage(t *testing.T) {
	t.Parallel()
	eachGuard(t, func(t *testing.T, h hub, _ string) {
		// A message that the target did not expect, such as a late one of its own, must not turn the guard off.
		target := h.target(t, "live")
		require.NoError(t, target.Send(t.Context(), batch(0, messages(0, 50)...)))
		h.publish(t, "late", "other")

		// The stream has no room for one message in the middle, but would have for those behind it.
		h.update(t, func(c *jetstream.StreamConfig) { c.MaxBytes, c.Discard = 100<<10, jetstream.DiscardNew })
		all := messages(0, 200)
		all[100] = strings.Repeat("x", 95<<10)
		err := target.Send(t.Context(), batch(50, all[50:]...))
		require.ErrorContains(t, err, "maximum bytes")
		assert.False(t, sink.IsPermanent(err) || sink.IsRejected(err))
		assert.Equal(t, 50, sink.Acknowledged(err))
		same(t, all[:100], h.liveTexts(t))

		h.update(t, func(c *jetstream.StreamConfig) { c.MaxBytes = -1 })
		require.NoError(t, target.Send(t.Context(), batch(0, all...)))
		same(t, all, h.liveTexts(t))
	})
}

func TestStreamsDownstreamGetEveryMessage(t *testing.T) {
	t.Parallel()
	eachGuard(t, func(t *testing.T, h hub, _ string) {
		behind := testserver.CreateStream(t, h.js, jetstream.StreamConfig{Name: "BEHIND", Subjects: []string{"copy", "own"}})
		sourcing := testserver.CreateStream(t, h.js, jetstream.StreamConfig{Name: "ALL", Sources: []*jetstream.StreamSource{{Name: "S"}}})
		var log testq.Buffer
		target := h.target(t, "live", natstarget.WithLogger(log.Logger()))
		require.NoError(t, target.Send(t.Context(), batch(0, messages(0, 100)...)))

		// The stream starts to republish while the target is connected, and the one behind it has a writer of its own.
		h.update(t, func(c *jetstream.StreamConfig) {
			c.RePublish = &jetstream.RePublish{Source: "live", Destination: "copy"}
		})
		var wg sync.WaitGroup
		wg.Go(func() { assert.NoError(t, target.Send(t.Context(), batch(100, messages(100, 600)...))) })
		for range 20 {
			must(h.js.Publish(t.Context(), "own", []byte("other")))
		}
		wg.Wait()
		assert.Contains(t, log.String(), "republishes")
		for stream, want := range map[jetstream.Stream]int{behind: 520, sourcing: 600} {
			eventually(t, func() bool { return hub{stream: stream}.held(t) == want }, stream.CachedInfo().Config.Name)
		}
		same(t, messages(100, 600), hub{stream: behind}.liveTexts(t))
		same(t, messages(0, 600), hub{stream: sourcing}.liveTexts(t))
	})
}

func TestAUserWhoMayOnlyPublishStillForwards(t *testing.T) {
	t.Parallel()
	s := testserver.StartNATS(t, func(o *server.Options) {
		o.AuthTimeout, o.Users = 30, []*server.User{
			{Username: "admin", Password: "a"},
			{Username: "me", Password: "b", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Allow: []string{"live"}}}},
		}
	})
	h := hub{stream: testStream(t, testserver.Connect(t, s.Host(), nats.UserInfo("admin", "a")))}
	stderr := forward(t, newSource(t, 200).dir, "nats://me:b@"+s.Host()+"/live", "--once", "--batch-size", "50").exits(0)
	assert.Equal(t, 1, strings.Count(stderr, "one message at a time"), stderr)
	assert.Contains(t, stderr, "STREAM.INFO.S")
	assert.NotContains(t, stderr, "failures=")
	same(t, messages(0, 200), h.texts(t))
}

func TestAMessageThatCanNeverFitTheStreamIsDeadLettered(t *testing.T) {
	t.Parallel()
	const limit = 64 << 10
	for _, storage := range []jetstream.StorageType{jetstream.FileStorage, jetstream.MemoryStorage} {
		h := newHub(t, func(c *jetstream.StreamConfig) {
			c.MaxBytes, c.Discard, c.Storage = limit, jetstream.DiscardNew, storage
		})
		// On the empty stream, every size near the limit is either stored or refused for good.
		outcomes := map[bool]int{}
		for size := limit - 120; size <= limit-40; size++ {
			err := h.target(t, "live").Send(t.Context(), batch(size, strings.Repeat("x", size)))
			require.True(t, err == nil || sink.IsPermanent(err), "%d: %v", size, err)
			outcomes[err == nil]++
			require.NoError(t, h.stream.Purge(t.Context()))
		}
		assert.Len(t, outcomes, 2)

		src, large := newSource(t, 20), strings.Repeat("x", limit)
		src.put(t, large)
		src.add(t, 19)
		forward(t, src.dir, h.url("live"), "--once").exits(0)
		same(t, append(messages(0, 20), messages(21, 40)...), h.texts(t), fmt.Sprint(storage))
		same(t, []string{large}, testq.ReadAll(t, filepath.Join(src.dir, "dead", "out")))
	}
}

func TestASealedStreamIsAHold(t *testing.T) {
	t.Parallel()
	h, src := newHub(t), newSource(t, 3)
	h.update(t, func(c *jetstream.StreamConfig) { c.Sealed = true })
	assert.Contains(t, forward(t, src.dir, h.url("live"), "--once").exits(1), "sealed")
	assert.Zero(t, committed(src.dir))
}

func TestAMessageTooLargeForTheFileStoreIsRefused(t *testing.T) {
	t.Parallel()
	h := hub{NATS: testserver.StartNATS(t, func(o *server.Options) { o.MaxPayload = 40 << 20 })}
	testStream(t, testserver.Connect(t, h.Host()))
	err := h.target(t, "live").Send(t.Context(), batch(0, "a", strings.Repeat("x", 33<<20)))
	assert.ErrorContains(t, err, "10077")
	assert.True(t, sink.IsPermanent(err))
	assert.Equal(t, 1, sink.Acknowledged(err))
}
