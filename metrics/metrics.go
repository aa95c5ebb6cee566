// Package metrics shows queues to Prometheus.
//
// A Collector calls queue.Info for each of its queues at each scrape. So it
// needs only read permission, works in any process, and adds nothing to the
// cost of an append. docs/metrics.md lists the metrics.
package metrics

import (
	"cmp"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/chronq/chronq/queue"
)

// Collector is a prometheus.Collector for one or more queues. It is safe for concurrent use.
type Collector struct {
	// Logger is told why a queue cannot be read, once each time that begins.
	// If it is nil, slog.Default is used. Set it before the Collector is registered.
	Logger *slog.Logger

	queues []*watched
}

// watched is one queue of a Collector.
type watched struct {
	dir   string
	descs map[string]*prometheus.Desc // by metric name
	down  atomic.Bool
}

// NewCollector returns a Collector for the queues in dirs, which need not exist yet. Each metric has the
// label "queue", whose value is the directory as given. Collectors for different queues can share a registry.
func NewCollector(dirs ...string) *Collector {
	c := &Collector{}
	for _, dir := range dirs {
		dir = filepath.Clean(dir)
		if slices.ContainsFunc(c.queues, func(q *watched) bool { return q.dir == dir }) {
			continue
		}
		q := &watched{dir: dir, descs: map[string]*prometheus.Desc{}}
		describe(q, queueUp)
		describe(q, queueMetrics)
		describe(q, timeMetrics)
		describe(q, tailerMetrics, "tailer")
		describe(q, lagMetrics, "tailer")
		describe(q, deadLettersUp, "forwarder")
		describe(q, deadLetterMetrics, "forwarder")
		c.queues = append(c.queues, q)
	}
	return c
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, q := range c.queues {
		for _, desc := range q.descs {
			out <- desc
		}
	}
}

// Collect implements prometheus.Collector. It never fails a scrape: what
// cannot be read has an "up" metric of 0, and its other metrics are left out.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	for _, q := range c.queues {
		s, err := queue.Info(q.dir)
		if wasDown := q.down.Swap(err != nil); err != nil && !wasDown {
			cmp.Or(c.Logger, slog.Default()).Warn("cannot read a queue for its metrics", "dir", q.dir, "error", err)
		}
		send(out, q, queueUp, err)
		if err == nil {
			q.collect(out, s)
		}
	}
}

// Unreadable returns the directories of the queues that the last scrape could not read.
func (c *Collector) Unreadable() (dirs []string) {
	for _, q := range c.queues {
		if q.down.Load() {
			dirs = append(dirs, q.dir)
		}
	}
	return dirs
}

func (q *watched) collect(out chan<- prometheus.Metric, s queue.Summary) {
	send(out, q, queueMetrics, s)
	if s.Next > s.First {
		send(out, q, timeMetrics, s)
	}
	for _, t := range s.Tailers {
		send(out, q, tailerMetrics, t, labelValue(t.Name))
		if t.Err == nil {
			send(out, q, lagMetrics, t, labelValue(t.Name))
		}
	}
	for _, d := range s.DeadLetters {
		send(out, q, deadLettersUp, d.Err, labelValue(d.Name))
		if d.Err == nil {
			send(out, q, deadLetterMetrics, d, labelValue(d.Name))
		}
	}
}

func describe[T any](q *watched, metrics []metric[T], labels ...string) {
	for _, m := range metrics {
		q.descs[m.name] = prometheus.NewDesc("chronq_"+m.name, m.help, labels, prometheus.Labels{"queue": labelValue(q.dir)})
	}
}

func send[T any](out chan<- prometheus.Metric, q *watched, metrics []metric[T], from T, labels ...string) {
	for _, m := range metrics {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(m.name, "_total") {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(q.descs[m.name], kind, m.value(from), labels...)
	}
}

// labelValue quotes a file name that is not UTF-8, which Prometheus would refuse.
func labelValue(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}
