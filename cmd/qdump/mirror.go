package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/chronq/chronq/sink/mirror"
)

type mirrorCommand struct {
	accessFlags
	queue *appenderFlags

	from, subject, domain, metricsAddr string
	start                              uint64
	once, detach                       bool
}

func newMirrorCommand() *cobra.Command {
	c := &mirrorCommand{}
	cmd := &cobra.Command{
		Use:   "mirror --from URL DIR",
		Short: "Fill a queue from a JetStream stream",
		Long: `Mirror appends each message of a stream to the queue in DIR, in order and once,
and resumes after a kill or a power cut. It must be the queue's only appender.
The URL is nats://host[,host]/STREAM; tls:// insists on TLS.

Other users of this host can read a command line. Give secrets in files, or in
QDUMP_PASSWORD, QDUMP_TOKEN and QDUMP_URL (in place of --from).`,
		Example: `  qdump mirror --from nats://hub/EVENTS ./events
  qdump mirror --from tls://a,b,c/EVENTS --creds site.creds --subject 'events.eu.>' --max-age 7d ./eu`,
		Args:              wantDirAndNoURL,
		ValidArgsFunction: completeDirs,
		RunE:              func(cmd *cobra.Command, args []string) error { return adviseOnMirror(c.run(cmd, args[0]), args[0]) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&c.from, "from", "", "the stream's `URL`")
	f.StringVar(&c.subject, "subject", "", "copy only the subjects that match this `pattern`")
	f.StringVar(&c.domain, "domain", "", "the JetStream domain's `name`, if the server is in another, as a leaf node is")
	f.Var(countValue(&c.start), "start-sequence", "where a new mirror begins (default the stream's oldest message)")
	f.BoolVar(&c.once, "once", false, "stop when the queue has all that is in the stream now")
	f.BoolVar(&c.detach, "detach", false, "only make the queue forget its stream and its place there, and exit")
	addMetricsFlag(cmd, &c.metricsAddr)
	c.addAccess(cmd)
	c.queue = addAppenderFlags(cmd)
	return cmd
}

func (c *mirrorCommand) open(dir string) (*mirror.Mirror, error) {
	url, err := urlOrEnvironment("from", c.from)
	if err != nil {
		return nil, err
	}
	access, err := c.load()
	if err != nil {
		return nil, usageError{err}
	}
	queue, err := c.queue.options()
	if err != nil {
		return nil, err
	}
	opts := []mirror.Option{
		mirror.WithNATS(access.natsOptions()...), mirror.WithAppender(queue...), mirror.WithLogger(newLogger()),
		mirror.WithSubject(c.subject), mirror.WithDomain(c.domain), mirror.WithStartSequence(c.start),
	}
	if c.timeout != 0 {
		opts = append(opts, mirror.WithTimeout(c.timeout))
	}
	m, err := mirror.Open(dir, url, opts...)
	if errors.Is(err, mirror.ErrBadSource) {
		return nil, usageError{err}
	}
	return m, err
}

func (c *mirrorCommand) run(cmd *cobra.Command, dir string) error {
	if c.detach {
		if cmd.Flags().NFlag() > 1 {
			return usagef("--detach takes no other flag")
		}
		return mirror.Detach(dir)
	}
	metrics, err := listenForMetrics(c.metricsAddr)
	if err != nil {
		return err
	}
	defer metrics.close()
	m, err := c.open(dir)
	if err != nil {
		return err
	}
	metrics.serve(filepath.Base(dir), func() reading { return mirrorReading(m.Stats()) })
	ctx := catchSignals(cmd.Context(), func() string { return "a batch that the next run will fetch again" })
	if c.once {
		err = m.CatchUp(ctx)
	} else {
		err = m.Run(ctx)
	}
	if errors.Is(err, ctx.Err()) {
		err = nil
	}
	return errors.Join(err, m.Close())
}

func adviseOnMirror(err error, dir string) error {
	if !errors.Is(err, mirror.ErrMismatch) {
		return err
	}
	return advised(err, "Mirror into a new directory. To go on in this one, run qdump mirror --detach %s, and then give --start-sequence.", dir)
}

func mirrorReading(s mirror.Stats) reading {
	r := reading{prefix: "chronq_mirror_", samples: []sample{
		{"lag_messages", "Messages still to come, when the server last said.", float64(s.Lag)},
		{"sequence", "The stream's sequence up to which the queue is durable.", float64(s.Sequence)},
		{"mirrored_total", "Messages made durable in the queue.", float64(s.Mirrored)},
		{"missing_total", "Messages that the stream had deleted before they were read.", float64(s.Missing)},
		{"failures_total", "Times that the mirror had to start over.", float64(s.Failures)},
		{"failing", "1 while the mirror cannot read the stream or write the queue.", oneIf(s.Err != nil)},
	}}
	if s.Err != nil {
		r.trouble = "failing: the cause is in the log"
	}
	return r
}
