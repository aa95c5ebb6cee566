package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/mirror"
)

func queueEnd(dir string) int {
	info, _ := queue.Info(dir)
	return int(info.Next)
}

func (h hub) publish(t *testing.T, subject string, texts ...string) {
	for _, text := range texts {
		_, err := h.js.PublishAsync(subject, []byte(text))
		require.NoError(t, err)
	}
	<-h.js.PublishAsyncComplete()
}

// publishWithHoles puts a message on "late" behind some of those on "live".
func (h hub) publishWithHoles(t *testing.T, first, next int) {
	for n := first; n < next; n += 7 {
		h.publish(t, "live", messages(n, min(n+7, next))...)
		h.publish(t, "late", "hole")
	}
}

func (h hub) held(t *testing.T) int {
	info, err := h.stream.Info(t.Context())
	require.NoError(t, err)
	return int(info.State.Msgs)
}

// catchUp opens a mirror of the hub, runs it to the stream's end, and closes it.
func (h hub) catchUp(t *testing.T, dir string, opts ...mirror.Option) (mirror.Stats, error) {
	m, err := mirror.Open(dir, h.url("S"), append([]mirror.Option{mirror.WithLogger(quietLog)}, opts...)...)
	if err != nil {
		return mirror.Stats{}, err
	}
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	err = m.CatchUp(ctx)
	require.NoError(t, m.Close())
	return m.Stats(), err
}

func (h hub) mustCatchUp(t *testing.T, dir string, opts ...mirror.Option) mirror.Stats {
	t.Helper()
	stats, err := h.catchUp(t, dir, opts...)
	require.NoError(t, err)
	return stats
}

func withRetention(r jetstream.RetentionPolicy) func(*jetstream.StreamConfig) {
	return func(c *jetstream.StreamConfig) { c.Retention = r }
}

func TestMirrorResumesAcrossDeletedMessages(t *testing.T) {
	t.Parallel()
	h, dir := newHub(t), testq.Dir(t)
	assert.Zero(t, h.mustCatchUp(t, dir), "an empty stream")
	h.publish(t, "live", "1", "2", "3", "4", "", "\x00\xff\n")
	for _, sequence := range []uint64{1, 3} {
		require.NoError(t, h.stream.DeleteMsg(t.Context(), sequence))
	}
	assert.Equal(t, mirror.Stats{Mirrored: 4, Missing: 1, Sequence: 6}, h.mustCatchUp(t, dir))

	h.publish(t, "live", "7", "8", "9")
	require.NoError(t, h.stream.Purge(t.Context(), jetstream.WithPurgeSequence(9)))
	var log testq.Buffer
	assert.Equal(t, mirror.Stats{Mirrored: 1, Missing: 2, Sequence: 9}, h.mustCatchUp(t, dir, mirror.WithLogger(log.Logger())))
	assert.Contains(t, log.String(), "count=2 from=7")
	assert.Equal(t, mirror.Stats{Sequence: 9}, h.mustCatchUp(t, dir))
	assert.Equal(t, []string{"2", "4", "", "\x00\xff\n", "9"}, testq.ReadAll(t, dir))

	eventually(t, func() bool { return must(h.stream.Info(t.Context())).State.Consumers == 0 }, "a mirror leaves nothing on a stream with limits")
}

func TestMirrorTakesMessagesAsLargeAsTheServerDoes(t *testing.T) {
	t.Parallel()
	h, dir := newHub(t), testq.Dir(t)
	var want []string
	for range 6 {
		want = append(want, "small", strings.Repeat("x", 1<<20))
	}
	h.publish(t, "live", want...)
	assert.Zero(t, h.mustCatchUp(t, dir).Failures)
	same(t, want, testq.ReadAll(t, dir))
}

func TestMirrorSurvivesKillsAndOutages(t *testing.T) {
	t.Parallel()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			t.Parallel()
			h, dir, random := newHub(t, withRetention(retention)), testq.Dir(t), newRand()
			c := newCable(t, h.Host())
			args := []string{"mirror", "--from", "nats://" + c.host + "/S", "--subject", "live", dir}
			start(t, append(args, "--once")...).exits(0) // an interest stream keeps nothing before it has a consumer
			n := 0
			more := func() {
				h.publishWithHoles(t, n, n+20)
				n += 20
			}
			for round := range *kills {
				more()
				p := start(t, args...)
				eventually(t, func() bool { return queueEnd(dir) == n }, "%v", &p.stderr)
				if more(); round%4 == 0 {
					c.setCut(true)
					c.setCut(false)
					p.says("mirroring again")
				}
				for range random.IntN(5) {
					more()
				}
				p.kill()
			}
			start(t, append(args, "--once")...).exits(0)
			same(t, messages(0, n), testq.ReadAll(t, dir))
			if retention != jetstream.LimitsPolicy {
				eventually(t, func() bool {
					info, err := h.stream.Info(t.Context(), jetstream.WithSubjectFilter("live"))
					return err == nil && info.State.Subjects["live"] == 0 && info.State.Consumers == 1
				}, "all is acknowledged, and old consumers are gone")
			}
		})
	}
}

func TestMirrorRefusesWhatDoesNotMatch(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(t *testing.T, h hub, dir string){
		"now it ends at index 4": func(t *testing.T, _ hub, dir string) { testq.Write(t, dir, 1) },
		"no record of which":     func(t *testing.T, _ hub, dir string) { require.NoError(t, mirror.Detach(dir)) },
		"made again": func(t *testing.T, h hub, _ string) {
			require.NoError(t, h.js.DeleteStream(t.Context(), "S"))
			testStream(t, h.js)
			h.publish(t, "live", messages(100, 110)...)
		},
	} {
		h, dir := newHub(t), testq.Dir(t)
		h.publish(t, "live", messages(0, 3)...)
		h.mustCatchUp(t, dir)
		_, err := h.catchUp(t, dir, mirror.WithSubject("late"))
		assert.ErrorContains(t, err, "another stream or subject")

		spoil(t, h, dir)
		h.publish(t, "live", "new")
		before := queueEnd(dir)
		stderr := start(t, "mirror", "--from", h.url("S"), dir).exits(1)
		assert.Contains(t, stderr, want)
		assert.Contains(t, stderr, "--start-sequence")
		assert.Equal(t, before, queueEnd(dir))

		// The advice works.
		start(t, "mirror", "--detach", dir).exits(0)
		h.mustCatchUp(t, dir, mirror.WithStartSequence(uint64(h.held(t))))
		assert.Equal(t, []string{"new"}, testq.ReadAll(t, dir)[before:])
	}
}

func TestMirrorLeavesSomebodyElsesQueueUntouched(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	testq.Write(t, dir, 1000, appender.WithSegmentSize(4096))
	before := readFiles(dir)
	assert.Contains(t, start(t, "mirror", "--from", newHub(t).url("S"), "--max-size", "8K", dir).exits(1), "does not match")
	assert.True(t, maps.EqualFunc(before, readFiles(dir), bytes.Equal))
}

func TestMirrorNoticesAStreamThatLostItsEnd(t *testing.T) {
	t.Parallel()
	h, dir, backup := newHub(t), testq.Dir(t), filepath.Join(t.TempDir(), "backup")
	store := h.StoreDir()
	restart := func(between func()) {
		h.Stop()
		between()
		h.Restart(t)
		h.js = testserver.Connect(t, h.Host())
	}
	h.publish(t, "live", "1", "2")
	restart(func() { require.NoError(t, os.CopyFS(backup, os.DirFS(store))) })
	h.publish(t, "live", "3", "4")
	h.mustCatchUp(t, dir)
	restart(func() {
		require.NoError(t, os.RemoveAll(store))
		require.NoError(t, os.Rename(backup, store))
	})
	_, err := h.catchUp(t, dir)
	assert.ErrorContains(t, err, "the stream ends at sequence 2")

	h.publish(t, "live", "other 3", "other 4", "5")
	_, err = h.catchUp(t, dir)
	assert.ErrorIs(t, err, mirror.ErrMismatch)
	assert.Equal(t, []string{"1", "2", "3", "4"}, testq.ReadAll(t, dir))
}

func TestMirrorWaitsForItsStreamAndReportsHealth(t *testing.T) {
	t.Parallel()
	h, dir := newHub(t), testq.Dir(t)
	require.NoError(t, h.js.DeleteStream(t.Context(), "S"))
	_, err := h.catchUp(t, dir)
	assert.ErrorContains(t, err, "stream not found")
	assert.True(t, sink.IsHold(err))

	p := start(t, "QDUMP_URL="+h.url("S"), "mirror", dir, "--metrics-addr", "127.0.0.1:0")
	p.says("stream not found")
	assert.False(t, p.healthy())
	assert.Contains(t, start(t, "mirror", "--from", h.url("S"), dir).exits(1), "locked")

	testStream(t, h.js)
	h.publish(t, "live", "a", "b")
	eventually(t, func() bool { return p.metric("chronq_mirror_mirrored_total") == 2 && p.healthy() })
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGINT))
	p.exits(130)
}

func TestMirrorReplacesAConsumerThatFailsIt(t *testing.T) {
	t.Parallel()
	h, dir := newHub(t), testq.Dir(t)
	m, err := mirror.Open(dir, h.url("S"), mirror.WithLogger(quietLog), mirror.WithTimeout(time.Second))
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- m.Run(t.Context()) }()
	n := 0
	sendOne := func() {
		h.publish(t, "live", message(n))
		n++
	}
	caughtUp := func() bool { return m.Stats().Mirrored >= uint64(n) }
	// With so short a timeout a busy machine can make the mirror change its consumer at any moment.
	onItsConsumer := func(do func(name string) bool) {
		eventually(t, func() bool {
			for info := range h.stream.ListConsumers(t.Context()).Info() {
				if info.NumWaiting > 0 && do(info.Name) {
					return true
				}
			}
			return false
		})
	}
	sendOne()
	eventually(t, caughtUp)

	// What another reader takes from the consumer is, to the mirror, lost on the way.
	// The two get messages in turn, so it is the second: in the middle of three, and then the last of two.
	for _, count := range []int{3, 2} {
		onItsConsumer(func(name string) bool {
			consumer, err := h.stream.Consumer(t.Context(), name)
			if err != nil {
				return false
			}
			must(consumer.Fetch(1))
			info, err := consumer.Info(t.Context())
			return err == nil && info.NumWaiting >= 2
		})
		for range count {
			sendOne()
		}
		eventually(t, caughtUp)
	}

	onItsConsumer(func(name string) bool { return h.stream.DeleteConsumer(t.Context(), name) == nil })
	sendOne()
	eventually(t, caughtUp)
	require.NoError(t, m.Close())
	require.NoError(t, <-ended)
	same(t, messages(0, n), testq.ReadAll(t, dir))
}

func TestMirrorCatchesUpWithAWorkQueueWhoseMessagesItHas(t *testing.T) {
	t.Parallel()
	const count = 12 // more than one batch holds
	h := newHub(t, withRetention(jetstream.WorkQueuePolicy))
	for range count {
		h.publish(t, "live", strings.Repeat("x", 1<<20))
	}
	assert.Zero(t, h.mustCatchUp(t, testq.Dir(t), mirror.WithStartSequence(count+1)).Lag)
	eventually(t, func() bool { return h.held(t) == 0 })
}

func TestMirrorOfVersion1GoesOn(t *testing.T) {
	t.Parallel()
	h, dir := newHub(t), testq.Dir(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("../sink/mirror/testdata/v1")))
	// The fixture's stream was created in 1970, so the mirror must not take a new one of that name for it.
	testserver.CreateStream(t, h.js, jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"events.*"}, FirstSeq: 16})
	args := []string{"mirror", "--from", h.url("EVENTS"), "--subject", "events.*", dir, "--once"}
	assert.Contains(t, start(t, args...).exits(1), "made again")
	assert.NoFileExists(t, filepath.Join(dir, mirror.LedgerName))

	// The server reads a stream's time of creation from a file, which makes this stream the fixture's.
	stream := filepath.Join(h.StoreDir(), server.DEFAULT_GLOBAL_ACCOUNT, "streams", "EVENTS")
	h.Stop()
	meta := regexp.MustCompile(`"Created":"[^"]*"`).ReplaceAll(must(os.ReadFile(filepath.Join(stream, "meta.inf"))), []byte(`"Created":"1970-01-01T00:00:00.000001Z"`))
	key := sha256.Sum256([]byte("EVENTS"))
	sum := highwayhash.Sum64(meta, key[:])
	require.NoError(t, os.WriteFile(filepath.Join(stream, "meta.inf"), meta, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(stream, "meta.sum"), hex.AppendEncode(nil, binary.LittleEndian.AppendUint64(nil, sum)), 0o600))
	h.Restart(t)
	h.js = testserver.Connect(t, h.Host())
	h.publish(t, "events.x", "d", "e")
	start(t, args...).exits(0)
	assert.Equal(t, []string{"a", "b", "c", "d", "e"}, testq.ReadAll(t, dir))
}
