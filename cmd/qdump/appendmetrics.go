package main

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/chronq/chronq/cmd/qdump/internal/follow"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

// stalledAfter is how long messages may wait without progress before append counts as stalled. It is a sink's default.
const stalledAfter = 10 * time.Second

// appendMetrics shows a running qdump append to Prometheus.
type appendMetrics struct {
	dir      string
	job      *ingest.Job
	output   output
	follower *follow.Follower // nil unless files are followed
}

func (m appendMetrics) serve(server *metricsServer) {
	server.serveCollectors(func() string { return m.read().trouble }, newQueueCollector(m.dir), prometheus.CollectorFunc(m.collect))
}

func (m appendMetrics) read() reading {
	s := m.job.Writer.Status()
	pending, waited := m.output.pending()
	waited = max(waited, s.Waited)
	r := reading{prefix: "chronq_append_", samples: []sample{
		{"messages_total", "Messages that this run has appended.", float64(s.Stored)},
		{"pending_messages", "Messages that are read and not yet in the queue.", float64(s.Waiting + pending)},
		{"disk_full", "1 while appends fail for lack of space.", oneIf(ingest.IsDiskFull(s.Cause))},
		{"stalled", "1 while messages have waited for 10 seconds and none was appended.", oneIf(waited >= stalledAfter)},
		{"cut_blocks_total", "Multiline blocks that were ended by their limit.", float64(m.job.CutBlocks())},
	}}
	if ingest.IsDiskFull(s.Cause) {
		r.trouble = "the disk is full"
	} else if waited >= stalledAfter {
		r.trouble = "stalled: nothing was appended for " + humanize.Age(waited)
	}
	return r
}

func (m appendMetrics) collect(out chan<- prometheus.Metric) {
	dir := strings.ToValidUTF8(m.dir, "?")
	r := m.read()
	defer func() { r.collect(out, prometheus.Labels{"queue": dir}) }()
	if m.follower == nil {
		return
	}
	s := m.follower.Status()
	r.samples = append(r.samples,
		sample{"lost_files_total", "Followed files that went away before they were known to be read to their end.", float64(s.LostFiles)},
		sample{"lost_bytes_total", "Bytes that those files are known to have held unread.", float64(s.LostBytes)},
		sample{"skipped_lines_total", "Lines of followed files that could not become messages.", float64(s.BadLines)},
	)
	for _, p := range s.Paths {
		path := p.Path
		if !utf8.ValidString(path) {
			path = strconv.Quote(path) // a label must be UTF-8, and differ from all others
		}
		reading{prefix: r.prefix, samples: []sample{
			{"file_lag_bytes", "Bytes of a followed path and its rotated files that are yet to be read.", float64(p.Lag)},
			{"file_readable", "1 if a file is at the followed path and can be read.", oneIf(p.Readable)},
		}}.collect(out, prometheus.Labels{"queue": dir, "path": path})
	}
}
