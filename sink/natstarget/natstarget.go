// Package natstarget publishes messages to a NATS JetStream stream.
package natstarget

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chronq/chronq/internal/core"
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
}

type config struct {
	nats     []nats.Option
	timeout  time.Duration
	inFlight int
	shared   bool // publish without the guard on order; also set on meeting another writer, or an old server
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

// WithSharedStream says that others publish to the stream too.
//
// By default each publish names the sequence that it must follow, so that the server
// refuses whatever comes behind a lost message. That cannot work between other writers'
// messages. A Target stops doing it once it notices one, but the first may swap
// some of its own. In a shared stream, order holds except across a failure in the middle
// of a batch; with WithInFlight(1) it always holds. With a server before 2.12, every stream counts as shared.
func WithSharedStream() Option { return func(c *config) { c.shared = true } }

// New returns a target for nats://[user:password@|token@]host[:port][,host[:port]...]/subject,
// or tls://... to insist on TLS. A stream must take that subject. The first Send connects.
func New(url string, opts ...Option) (*Target, error) {
	t := &Target{config: config{timeout: natsconn.DefaultTimeout, inFlight: 1000}}
	for _, opt := range opts {
		opt(&t.config)
	}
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

// Send publishes b. A message over the server's or the stream's size limit is a permanent error.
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
		return core.ErrClosed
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
		_ = t.pub.conn.Close(core.ErrClosed)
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
