package main

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/tailer"
)

// forwardGrace is how long the first signal waits for a silent target. What is not acknowledged stays in the queue.
const forwardGrace = 5 * time.Second

type forwardCommand struct {
	target        targetFlags
	deadRetention roll.Retention

	name, metricsAddr                     string
	once, wait, durableOnly, resendQueue  bool
	resendPriority, resendField, dead     string
	batchSize, rate, maxPending, refusals uint64
	batchBytes                            int64
	batchTimeout, retryMax, stall         time.Duration
}

func newForwardCommand() *cobra.Command {
	c := &forwardCommand{
		batchSize: 1000, batchBytes: 1 << 20, batchTimeout: 200 * time.Millisecond,
		retryMax: 30 * time.Second, stall: 10 * time.Second, refusals: 10,
	}
	cmd := &cobra.Command{
		Use:   "forward DIR --name NAME --to URL",
		Short: "Send a queue's messages to a file, HTTP, MQTT, JetStream or Kafka",
		Long: `Forward sends each message at least once, waits out outages, and resumes where
NAME left off. The scheme of the URL picks the target:

  file:///path, or a path       append and sync
  http[s]://host/path           POST each batch
  mqtt[s]://host/topic          publish with QoS 1
  nats://host[,host]/subject    publish to JetStream; tls:// insists on TLS
  kafka[s]://host[,host]/topic  produce, and wait for all in-sync replicas

Other users of this host can read a command line. Give secrets in files, or in
QDUMP_PASSWORD, QDUMP_TOKEN and QDUMP_URL (in place of --to).`,
		Example: `  qdump forward ./events --name archive --to /backup/events.jsonl --once
  qdump forward ./events --name api --to https://example.com/ingest --token-file token
  qdump forward ./events --name hub --to nats://hub/events.web1 --metrics-addr :9464
  qdump forward ./events --name iot --to mqtt://broker/live --resend-queue --resend-to late`,
		Args:              wantDirAndNoURL,
		ValidArgsFunction: completeDirs,
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0]) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&c.name, "name", "", "the tailer's `name`, under which the position is saved")
	f.StringVar(&c.target.url, "to", "", "the target's `URL`")
	f.BoolVar(&c.once, "once", false, "stop when all that is in the queue now is sent")
	f.BoolVar(&c.wait, "wait", false, "wait for a queue that does not exist yet")
	f.BoolVar(&c.durableOnly, "durable", false, "send only what a power cut cannot take back")
	f.Var(countValue(&c.batchSize), "batch-size", "most messages in a batch")
	f.Var(sizeValue(&c.batchBytes), "batch-bytes", "most bytes in a batch")
	f.Var(ageValue(&c.batchTimeout), "batch-timeout", "longest that a message waits for its batch to fill")
	f.Var(ageValue(&c.retryMax), "retry-max", "longest wait between attempts")
	f.Var(countValue(&c.rate), "catch-up-rate", "most messages a second while draining a backlog")
	f.BoolVar(&c.resendQueue, "resend-queue", false, "after an outage, send live messages at once and the backlog beside them")
	f.StringVar(&c.resendPriority, "resend-priority", "in-turn", "which `lane` goes first: live (-1), in-turn (0) or resent (1)")
	f.StringVar(&c.resendField, "resend-field", "", "set this `field` to true in resent JSON objects")
	f.StringVar(&c.target.resendTo, "resend-to", "", "another `URL`, path, topic or subject for resent messages")
	f.StringVar(&c.dead, "dead-letters", "", "the `queue` for refused messages (default DIR/dead/NAME)")
	f.Var(sizeValue(&c.deadRetention.MaxBytes), "dead-max-size", "delete the oldest dead letters while they take more than this")
	f.Var(ageValue(&c.deadRetention.MaxAge), "dead-max-age", "delete dead letters older than this")
	f.Var(countValue(&c.refusals), "refusal-limit", "hold after this many dead letters in a row")
	f.Var(ageValue(&c.stall), "stall-after", "report a stall when a batch is due and nothing is acknowledged for this long")
	f.Var(countValue(&c.maxPending), "stall-backlog", "report a stall when this many messages wait")
	addMetricsFlag(cmd, &c.metricsAddr)
	c.target.add(cmd)
	completeFlag(cmd, "resend-priority", "live", "in-turn", "resent")
	cobra.CheckErr(cmd.MarkFlagRequired("name"))
	return cmd
}

func (c *forwardCommand) options(cmd *cobra.Command) ([]sink.Option, error) {
	opts := []sink.Option{
		sink.WithLogger(newLogger()),
		sink.WithBatchSize(int(c.batchSize)), sink.WithBatchBytes(int(c.batchBytes)), sink.WithBufferingTime(c.batchTimeout),
		sink.WithRetry(min(200*time.Millisecond, c.retryMax), min(500*time.Millisecond, c.retryMax), c.retryMax),
		sink.WithStallBounds(c.stall+c.batchTimeout, c.maxPending), sink.WithRefusalLimit(int(min(c.refusals, math.MaxInt))),
	}
	add := func(flag string, opt sink.Option) {
		if cmd.Flags().Changed(flag) {
			opts = append(opts, opt)
		}
	}
	priority, ok := map[string]sink.Priority{
		"live": sink.LiveFirst, "-1": sink.LiveFirst,
		"in-turn": sink.InTurn, "0": sink.InTurn,
		"resent": sink.ResentFirst, "1": sink.ResentFirst,
	}[c.resendPriority]
	switch {
	case !ok:
		return nil, usagef("unknown --resend-priority %q: use live (-1), in-turn (0) or resent (1)", c.resendPriority)
	case cmd.Flags().Changed("resend-priority") && !c.resendQueue:
		return nil, usagef("--resend-priority has no effect without --resend-queue")
	case c.batchSize == 0 || c.batchBytes == 0 || c.retryMax == 0 || c.stall == 0:
		return nil, usagef("--batch-size, --batch-bytes, --retry-max and --stall-after must be more than 0")
	case cmd.Flags().Changed("dead-max-size") && c.deadRetention.MaxBytes == 0, cmd.Flags().Changed("dead-max-age") && c.deadRetention.MaxAge == 0:
		return nil, usagef("--dead-max-size and --dead-max-age must be more than 0: leave them out for no limit")
	case max(c.batchSize, uint64(c.batchBytes), c.rate) > 1<<30:
		return nil, usagef("--batch-size, --batch-bytes and --catch-up-rate are limited to 2^30")
	}
	add("resend-priority", sink.WithResendPriority(priority))
	add("resend-field", sink.WithResendField(c.resendField))
	add("dead-letters", sink.WithDeadLetters(c.dead))
	if c.deadRetention.MaxBytes > 0 || c.deadRetention.MaxAge > 0 {
		opts = append(opts, sink.WithDeadLetterRetention(c.deadRetention))
	}
	if c.rate > 0 {
		opts = append(opts, sink.WithCatchUpRate(int(c.rate)))
	}
	if c.resendQueue {
		opts = append(opts, sink.WithResendQueue())
	}
	if c.durableOnly {
		opts = append(opts, sink.WithDurableOnly())
	}
	return opts, nil
}

func (c *forwardCommand) run(cmd *cobra.Command, dir string) (err error) {
	opts, err := c.options(cmd)
	if err != nil {
		return err
	}
	targets, err := c.target.open(cmd.Flags())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, targets.close()) }()
	if targets.resend != nil {
		opts = append(opts, sink.WithResendTarget(targets.resend))
	}
	// The port comes first: a name that was registered in vain would hold back retention.
	metrics, err := listenForMetrics(c.metricsAddr)
	if err != nil {
		return err
	}
	defer metrics.close()
	var started atomic.Pointer[sink.Forwarder]
	signalled := catchSignals(cmd.Context(), func() string {
		if fw := started.Load(); fw != nil {
			return humanize.Plural(fw.Stats().Lag, "message") + " for the next run to send"
		}
		return "nothing"
	})
	fw, err := sink.NewForwarder(dir, c.name, targets.live, opts...)
	if c.wait && errors.Is(err, queue.ErrNoQueue) {
		notef("waiting for a queue in %s", dir)
		if err = waitForQueue(signalled, dir); signalled.Err() != nil {
			return nil
		} else if err == nil {
			fw, err = sink.NewForwarder(dir, c.name, targets.live, opts...)
		}
	}
	if err != nil {
		return err
	}
	started.Store(fw)
	metrics.serve(c.name, func() reading { return forwardReading(fw.Stats()) })

	ended := make(chan error, 1)
	go func() {
		if c.once {
			ended <- fw.CatchUp(context.Background())
		} else {
			ended <- fw.Run(context.Background())
		}
	}()
	select {
	case err = <-ended:
	case <-signalled.Done():
	}
	return errors.Join(err, finishForwarding(fw))
}

// waitForQueue returns when an appender has created the queue in dir, or ctx ends.
func waitForQueue(ctx context.Context, dir string) error {
	t, err := tailer.Open(dir, tailer.WaitForQueue(ctx))
	if err != nil {
		return err
	}
	return t.Close()
}

// finishForwarding saves the position, and says what is left for a person to do.
func finishForwarding(fw *sink.Forwarder) error {
	ctx, cancel := context.WithTimeout(context.Background(), forwardGrace)
	defer cancel()
	err := fw.Close(ctx)
	stats := fw.Stats()
	if stats.Err != nil && stats.Lag > 0 {
		notef("%s not sent, and kept for the next run", humanize.Plural(stats.Lag, "message"))
	}
	if stats.DeadLettered > 0 {
		notef("%s refused by the target, and kept in the queue %s", humanize.Plural(stats.DeadLettered, "message"), fw.DeadLetterDir())
		if sink.IsHold(stats.Err) {
			notef("if it is the messages that are at fault, a higher --refusal-limit gets past them")
		}
	}
	return err
}

func forwardReading(s sink.ForwarderStats) reading {
	r := reading{prefix: "chronq_forward_", samples: []sample{
		{"lag_messages", "Messages in the queue that are not yet acknowledged.", float64(s.Lag)},
		{"oldest_unsent_age_seconds", "Age of the oldest message that is not yet acknowledged.", s.OldestAge.Seconds()},
		{"sent_total", "Messages that the target has acknowledged.", float64(s.Sent)},
		{"resent_total", "Acknowledged messages that an outage had held up.", float64(s.Resent)},
		{"retried_total", "Messages in repeated attempts.", float64(s.Retried)},
		{"dead_lettered_total", "Messages that the target refused for good.", float64(s.DeadLettered)},
		{"skipped_total", "Messages deleted from the queue before they were sent.", float64(s.Skipped)},
		{"failures_total", "Attempts that failed.", float64(s.Failures)},
		{"stalled", "1 while the forwarder is stalled.", oneIf(s.Stall.Stalled())},
		{"held", "1 while the target's error needs a person.", oneIf(sink.IsHold(s.Err))},
	}}
	switch {
	case sink.IsHold(s.Err):
		r.trouble = "held: the target's error needs a person, and is in the log"
	case s.Stall.Stalled():
		r.trouble = s.Stall.String()
	}
	return r
}
