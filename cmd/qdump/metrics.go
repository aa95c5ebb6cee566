package main

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
)

// reading is the state of a forwarder or a mirror at one moment.
// It has no URL and no error's text, since anyone who reaches the port can read it.
type reading struct {
	prefix  string
	samples []sample
	trouble string // empty when healthy
}

// sample is a counter if its name ends in _total, and otherwise a gauge.
type sample struct {
	name, help string
	value      float64
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func addMetricsFlag(cmd *cobra.Command, addr *string) {
	cmd.Flags().StringVar(addr, "metrics-addr", "", "serve /metrics and /healthz at this `host:port`")
}

// metricsServer serves /metrics and /healthz. A nil one does nothing.
type metricsServer struct {
	listener net.Listener
	server   http.Server
}

// listenForMetrics takes the port at once, so that a command fails before it has done anything. It returns nil if addr is empty.
func listenForMetrics(addr string) (*metricsServer, error) {
	if addr == "" {
		return nil, nil
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, usagef("--metrics-addr must be host:port or :port, as in 127.0.0.1:9464")
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	return &metricsServer{listener: listener}, nil
}

// serve serves what read returns, with the label "name".
func (m *metricsServer) serve(name string, read func() reading) {
	labels := prometheus.Labels{"name": strings.ToValidUTF8(name, "?")}
	m.serveCollectors(func() string { return read().trouble }, prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		read().collect(out, labels)
	}))
}

func (r reading) collect(out chan<- prometheus.Metric, labels prometheus.Labels) {
	for _, s := range r.samples {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(s.name, "_total") {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(r.prefix+s.name, s.help, nil, labels), kind, s.value)
	}
}

// serveCollectors starts to serve cs, with the usual metrics of a Go process.
// The health check fails with the text that trouble returns, unless that is empty.
func (m *metricsServer) serveCollectors(trouble func() string, cs ...prometheus.Collector) {
	if m == nil {
		return
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(cs...)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		text := trouble()
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if text != "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, cmp.Or(text, "ok"))
	})
	m.server = http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	notef("metrics at http://%s/metrics", m.listener.Addr())
	go func() { _ = m.server.Serve(m.listener) }()
}

func (m *metricsServer) close() {
	if m != nil {
		_, _ = m.server.Close(), m.listener.Close()
	}
}
