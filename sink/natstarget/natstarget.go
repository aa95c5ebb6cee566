// Package natstarget publishes messages to a NATS JetStream stream.
//
// Each message has an id, by which the stream drops repeats. The messages are stored in order, through
// failures and beside other writers. To do that quickly, the target reads the stream's settings and has the
// server check the order of the publishes in flight: by the previous message's id on a stream with one replica,
// and by atomic batches on a replicated stream that allows them. On any other stream, and on one that
// republishes, it waits for each acknowledgement before the next publish, and logs why.
package natstarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/link"
	"github.com/chronq/chronq/sink/internal/natsconn"
)

// Target publishes each message as it is, and waits for the stream's acknowledgement.
// Each has an id by which the server drops a repeat within the stream's duplicate window.
// It is safe for concurrent use.
type Target struct {
	config
	dialer *natsconn.Dialer
	// idMask keeps apart the ids of one queue forwarded twice into one stream.
	idMask uint64

	mu     sync.Mutex
	pub    *publisher // nil when not connected
	closed bool
	// whySlow has, for each subject, the logged reason for publishing one message at a time.
	whySlow map[string]string
}

type config struct {
	nats     []nats.Option
	timeout  time.Duration
	inFlight int
	shared   bool
	log      *slog.Logger
}

// Option changes a default of [New].
type Option func(*config)

// WithNATS passes on options of nats.go, such as nats.Secure, nats.UserInfo, nats.Token and
// nats.UserCredentials. Those for dialing, reconnecting and error callbacks are overridden.
func WithNATS(opts ...nats.Option) Option {
	return func(c *config) { c.nats = append(c.nats, opts...) }
}

// WithTimeout sets how long to wait for a connection, and for each next acknowledgement. The default is 10 s.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithInFlight sets how many publishes may wait for their acknowledgement. The default is 1000.
func WithInFlight(n int) Option { return func(c *config) { c.inFlight = n } }

// WithSharedStream keeps many publishes in flight on any stream, with no check of their order. It is for
// streams on which the default is slow, such as one with other busy writers. It gives up order across
// a failure in the middle of a batch: later messages may be stored before the one that failed.
func WithSharedStream() Option { return func(c *config) { c.shared = true } }

// WithLogger sets where the target says that it has to publish one message at a time. The default is slog.Default().
func WithLogger(l *slog.Logger) Option { return func(c *config) { c.log = l } }

// New returns a target for nats://[user:password@|token@]host[:port][,host[:port]...]/subject,
// or tls://... to insist on TLS. A stream must take that subject. The first Send connects.
func New(url string, opts ...Option) (*Target, error) {
	t := &Target{config: config{timeout: natsconn.DefaultTimeout, inFlight: 1000}, whySlow: map[string]string{}}
	for _, opt := range opts {
		opt(&t.config)
	}
	t.log = cmp.Or(t.log, slog.Default())
	var err error
	if t.dialer, err = natsconn.NewDialer(url, t.nats); err != nil {
		return nil, err
	}
	if t.dialer.Name == "" {
		return nil, errors.New("the URL names no subject: use nats://host/subject")
	}
	if err := errors.Join(natsconn.CheckSubject(t.dialer.Name, false), link.CheckLimits(t.timeout, t.inFlight)); err != nil {
		return nil, err
	}
	t.idMask = natsconn.Hash(t.dialer.Name)
	return t, nil
}

// Send publishes b. A message that the server or the stream can never take for its size is a permanent error.
// An error says how many messages were stored before it; see [sink.Partial].
func (t *Target) Send(ctx context.Context, b sink.Batch) error {
	return t.sendTo(ctx, t.dialer.Name, b)
}

// Subject returns a target for another subject, for [sink.WithResendTarget]. It shares t's connection
// and message ids, so a stream that takes both subjects stores a resent message once.
func (t *Target) Subject(subject string) (sink.Target, error) {
	if err := natsconn.CheckSubject(subject, false); err != nil {
		return nil, err
	}
	return sink.TargetFunc(func(ctx context.Context, b sink.Batch) error { return t.sendTo(ctx, subject, b) }), nil
}

func (t *Target) sendTo(ctx context.Context, subject string, b sink.Batch) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.connect(ctx)
	if err == nil {
		err = t.pub.send(ctx, subject, b.Messages)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", t, err)
	}
	return nil
}

func (t *Target) connect(ctx context.Context) error {
	if t.closed {
		return queue.ErrClosed
	}
	if t.pub != nil && t.pub.conn.Err() == nil {
		return nil
	}
	t.disconnect()
	conn, err := t.dialer.Dial(ctx, t.timeout)
	if err != nil {
		return err
	}
	t.pub, err = newPublisher(t, conn)
	return err
}

func (t *Target) disconnect() {
	if t.pub != nil {
		_ = t.pub.conn.Close(queue.ErrClosed)
		t.pub = nil
	}
}

// messageID is the same for every attempt on m, and differs for every other message.
func (t *Target) messageID(m *sink.Message) string {
	id := strconv.AppendUint(make([]byte, 0, 40), m.Salt^t.idMask, 16)
	return string(strconv.AppendUint(append(id, '-'), m.Position.Index, 10))
}

// String returns the URL without its credentials.
func (t *Target) String() string { return t.dialer.String() }

// Close waits for a Send in progress, and disconnects.
func (t *Target) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.disconnect()
	return nil
}
