package main

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/metrics"
	"github.com/chronq/chronq/queue"
)

func newMetricsCommand() *cobra.Command {
	var addr string
	cmd := &cobra.Command{
		Use:   "metrics DIR...",
		Short: "Show queues to Prometheus",
		Long: "Print each queue's size, counts, dead letters and tailers' lags in Prometheus's text\n" +
			"format, or with --metrics-addr serve them. It needs only read permission.",
		Example:           "  qdump metrics orders\n  qdump metrics /var/lib/queues/* --metrics-addr 127.0.0.1:9464",
		Args:              wantWholeQueue("DIR", "[DIR...]"),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if addr == "" {
				return printMetrics(dirs)
			}
			return serveMetrics(cmd.Context(), addr, dirs)
		},
	}
	addMetricsFlag(cmd, &addr)
	return cmd
}

func newQueueCollector(dirs ...string) *metrics.Collector {
	c := metrics.NewCollector(dirs...)
	c.Logger = newLogger()
	return c
}

// printMetrics prints what it can read before it fails for the rest.
func printMetrics(dirs []string) error {
	c, registry := newQueueCollector(dirs...), prometheus.NewRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(stdout, family); err != nil {
			return err
		}
	}
	if n := len(c.Unreadable()); n > 0 {
		return fmt.Errorf("could not read %s", humanize.Plural(uint64(n), "queue"))
	}
	return nil
}

func serveMetrics(ctx context.Context, addr string, dirs []string) error {
	ctx = catchSignals(ctx, func() string { return "nothing" })
	server, err := listenForMetrics(addr)
	if err != nil {
		return err
	}
	defer server.close()
	server.serveCollectors(func() string {
		for _, dir := range dirs {
			if _, err := queue.Info(dir); err != nil {
				return "a queue cannot be read"
			}
		}
		return ""
	}, newQueueCollector(dirs...))
	<-ctx.Done()
	return nil
}
