package metrics_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/metrics"
	"github.com/chronq/chronq/queue"
)

// scrape returns each value under its metric's name, without the prefix, and its labels' values, with spaces between.
func scrape(t *testing.T, collectors ...prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	families, err := registry.Gather()
	require.NoError(t, err)
	problems, err := promlint.NewWithMetricFamilies(families).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)

	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "chronq_")
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			values[key] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return values
}

func TestEveryMetricHasItsValueAndIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../docs/metrics.md")
	require.NoError(t, err)
	t.Chdir(filepath.Dir(testq.Dir(t)))
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	clock := testq.NewClock(start)
	a := testq.Appender(t, "q", appender.WithSyncOnRequest(), appender.WithClock(clock.Now))
	testq.Fill(t, a, 30)
	require.NoError(t, a.Sync())
	require.NoError(t, queue.SetTailer("q", "billing", 10))
	clock.Add(1500 * time.Millisecond)
	testq.Fill(t, a, 4)
	require.NoError(t, os.Mkdir("q/dead", 0o750))
	testq.Write(t, "q/dead/hub", 3)

	c := metrics.NewCollector("q")
	got := scrape(t, c)
	for key, want := range map[string]float64{
		"queue_up q": 1, "queue_messages q": 34, "queue_appended_messages_total q": 34, "queue_durable_messages_total q": 30,
		"queue_unsynced_messages q": 4, "queue_appender_alive q": 1, "queue_segments q": 1, "queue_cut_bytes q": 0,
		"queue_oldest_message_timestamp_seconds q": float64(start.Unix()),
		"queue_newest_message_timestamp_seconds q": float64(start.Unix()) + 1.5,
		"tailer_up q billing":                      1, "tailer_lag_messages q billing": 24, "tailer_held_bytes q billing": 0,
		"dead_letters_up hub q": 1, "dead_letters_messages hub q": 3,
	} {
		require.Contains(t, got, key)
		assert.Equal(t, want, got[key], key)
	}
	for _, key := range []string{"queue_size_bytes q", "tailer_lag_bytes q billing", "dead_letters_size_bytes hub q"} {
		assert.Positive(t, got[key], key)
	}
	assert.GreaterOrEqual(t, got["tailer_lag_seconds q billing"], 3600.0)
	for key := range got {
		assert.Contains(t, string(page), "`chronq_"+strings.Fields(key)[0]+"`")
	}

	require.NoError(t, a.Close())
	got = scrape(t, c)
	assert.Zero(t, got["queue_appender_alive q"])
	assert.Zero(t, got["queue_unsynced_messages q"])
}

func TestAQueueThatCannotBeReadIsDownAndSpoilsNoOther(t *testing.T) {
	good, late := testq.Dir(t), testq.Dir(t)
	testq.Write(t, good, 5)
	var log testq.Buffer
	c := metrics.NewCollector(late, good, good+"/")
	c.Logger = slog.New(slog.NewTextHandler(&log, nil))
	for range 2 {
		got := scrape(t, c)
		require.Contains(t, got, "queue_up "+late)
		assert.Zero(t, got["queue_up "+late])
		assert.NotContains(t, got, "queue_messages "+late)
		assert.EqualValues(t, 5, got["queue_messages "+good])
	}
	assert.Equal(t, []string{late}, c.Unreadable())
	assert.Equal(t, 1, strings.Count(log.String(), "cannot read"))

	testq.Write(t, late, 0)
	got := scrape(t, c)
	assert.EqualValues(t, 1, got["queue_up "+late])
	assert.NotContains(t, got, "queue_newest_message_timestamp_seconds "+late)
	assert.Empty(t, c.Unreadable())
}

func TestATailerWhosePositionIsDamagedHasNoLag(t *testing.T) {
	t.Chdir(t.TempDir())
	testq.Write(t, "q", 5)
	require.NoError(t, queue.SetTailer("q", "billing", 2))
	require.NoError(t, os.WriteFile("q/tailers/billing.pos", []byte("rubbish"), 0o600))
	got := scrape(t, metrics.NewCollector("q"))
	require.Contains(t, got, "tailer_up q billing")
	assert.Zero(t, got["tailer_up q billing"])
	assert.NotContains(t, got, "tailer_lag_messages q billing")
}

func TestCollectorsForOddNamesShareARegistry(t *testing.T) {
	t.Chdir(t.TempDir())
	var collectors []prometheus.Collector
	for _, dir := range []string{"a\xff", "a\xfe", "line\nbreak\"größe"} {
		c := metrics.NewCollector(dir)
		c.Logger = slog.New(slog.DiscardHandler)
		collectors = append(collectors, c)
	}
	assert.Equal(t, map[string]float64{`queue_up "a\xff"`: 0, `queue_up "a\xfe"`: 0, "queue_up line\nbreak\"größe": 0}, scrape(t, collectors...))
}
