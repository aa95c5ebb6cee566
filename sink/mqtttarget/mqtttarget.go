// Package mqtttarget publishes messages to an MQTT broker, with the Eclipse Paho clients.
//
// Many publishes are in flight at once on one clean session. After any failure the target drops the
// connection, reports how many messages were acknowledged, and connects again at the next Send.
package mqtttarget

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/endpoint"
	"github.com/chronq/chronq/sink/internal/link"
)

// Version is a version of the MQTT protocol.
type Version string

const (
	// V5 lets the broker say that it refuses a message.
	V5 Version = "5"
	// V311 does not: a broker either disconnects, or acknowledges the message and drops it.
	V311 Version = "3.1.1"
)

const (
	keepAlive = 30 * time.Second
	// throttleTime is how long the target sends one publish at a time after a broker has refused one, as for a quota.
	// Otherwise the publishes in flight behind each refused one would use up the quota, and arrive out of order.
	throttleTime = time.Minute
	// maxStringBytes is the protocol's limit on a topic, client id, user name or password.
	maxStringBytes = 1<<16 - 1
)

// Target publishes each message as it is with QoS 1, and waits for the broker's PUBACK.
// It is safe for concurrent use.
type Target struct {
	config
	broker endpoint.Broker

	mu     sync.Mutex
	link   *link.Link
	client client // nil when not connected
	closed bool
	// throttledUntil is the time until which only one publish may be in flight.
	throttledUntil time.Time
}

// client is a connection in one version of the protocol.
type client interface {
	// maxPayload is the size of the largest message that the broker says it takes.
	maxPayload() int
	// publish keeps at most window publishes in flight, and returns how many were acknowledged before the first error.
	publish(w link.Watch, msgs []sink.Message, window int) (int, error)
	disconnect()
}

type config struct {
	tls            *tls.Config
	user, password string
	clientID       string
	version        Version
	timeout        time.Duration
	inFlight       int
	maxBytes       int
}

// Option changes a default of [New].
type Option func(*config)

// WithTLS sets the authorities to trust and the client's certificate, for an mqtts:// URL.
// By default the broker's certificate is verified against the system's authorities.
func WithTLS(cfg *tls.Config) Option { return func(c *config) { c.tls = cfg } }

// WithCredentials sets the user name and password, in place of any in the URL.
func WithCredentials(user, password string) Option {
	return func(c *config) { c.user, c.password = user, password }
}

// WithClientID sets the client id. The default is random, because a broker
// drops a client when another connects with the same id.
func WithClientID(id string) Option { return func(c *config) { c.clientID = id } }

// WithVersion fixes the protocol's version. By default it is [V5], or [V311] with a broker that refuses V5.
func WithVersion(v Version) Option { return func(c *config) { c.version = v } }

// WithTimeout sets how long to wait for a connection, and for each next PUBACK. The default is 30 s.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithInFlight sets how many publishes may wait for their PUBACK.
// The default is 1000, or fewer if the broker announces a limit.
func WithInFlight(n int) Option { return func(c *config) { c.inFlight = n } }

// WithMaxMessageSize makes a larger message a permanent error. Set it to the limit of a [V311] broker, which cannot announce it.
func WithMaxMessageSize(bytes int) Option { return func(c *config) { c.maxBytes = bytes } }

// New returns a target for mqtt://[user:password@]host[:port]/topic, or mqtts://... for TLS. The first Send connects.
func New(url string, opts ...Option) (*Target, error) {
	broker, err := endpoint.Parse(url, map[string]int{"mqtt": 1883, "mqtts": 8883})
	if err != nil {
		return nil, err
	}
	t := &Target{broker: broker, config: config{
		user:     broker.User.Username(),
		clientID: "chronq" + rand.Text()[:16], // every broker must take 23 letters and digits
		timeout:  30 * time.Second,
		inFlight: 1000,
		maxBytes: queue.MaxMessageSize,
	}}
	t.password, _ = broker.User.Password()
	for _, opt := range opts {
		opt(&t.config)
	}
	if err := t.validate(); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Target) validate() error {
	switch topic := t.broker.Name; {
	case len(t.broker.Hosts) > 1:
		return errors.New("an MQTT URL names one host")
	case topic == "":
		return errors.New("the URL names no topic: use mqtt://host/topic")
	case max(len(topic), len(t.clientID), len(t.user), len(t.password)) > maxStringBytes:
		return fmt.Errorf("a topic, client id, user name or password is limited to %d bytes", maxStringBytes)
	case strings.ContainsAny(topic, "+#"):
		return fmt.Errorf("cannot publish to topic %q, which has a wildcard", topic)
	case !utf8.ValidString(topic) || strings.ContainsFunc(topic, unicode.IsControl):
		return fmt.Errorf("topic %q must be UTF-8 without control characters", topic)
	case t.password != "" && t.user == "":
		return errors.New("an MQTT password needs a user name")
	case t.tls != nil && t.broker.Scheme != "mqtts":
		return errors.New("TLS settings need an mqtts:// URL")
	case t.version != "" && t.version != V5 && t.version != V311:
		return fmt.Errorf("unknown MQTT version %q: use %s or %s", string(t.version), V5, V311)
	case t.maxBytes < 1:
		return fmt.Errorf("the largest message size must be positive, not %d", t.maxBytes)
	}
	return link.CheckLimits(t.timeout, t.inFlight)
}

// Send publishes b. A message that is too large is a permanent error.
// An error says how many messages were acknowledged before it; see [sink.Partial].
func (t *Target) Send(ctx context.Context, b sink.Batch) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.send(ctx, b.Messages); err != nil {
		return fmt.Errorf("%v: %w", t, link.HoldTLS(err))
	}
	return nil
}

func (t *Target) send(ctx context.Context, msgs []sink.Message) error {
	if t.closed {
		return queue.ErrClosed
	}
	if t.client == nil || t.link.Err() != nil {
		if err := t.connect(ctx); err != nil {
			return err
		}
	}
	limit := min(t.maxBytes, t.client.maxPayload())
	for i := range msgs {
		if n := len(msgs[i].Data); n > limit {
			return sink.Permanent(fmt.Errorf("a message of %d bytes is over the limit of %d", n, limit))
		}
	}
	watch := t.link.Watch(ctx)
	defer watch.Stop()
	window := t.inFlight
	if time.Now().Before(t.throttledUntil) {
		window = 1
	}
	acked, err := t.client.publish(watch, msgs, window)
	if err == nil {
		return nil
	}
	// Ending the connection ends the session, so the client library cannot repeat a publish by itself.
	cause := t.link.Fail(err)
	if _, refused := errors.AsType[reasonError](err); !refused {
		err = cause // the connection's failure says more than the call that it broke
	}
	if reason, ok := errors.AsType[reasonError](err); ok && reason.limitsPublishes() {
		t.throttledUntil = time.Now().Add(throttleTime)
	}
	return sink.Partial(acked, err)
}

func (t *Target) connect(ctx context.Context) error {
	if t.version != V311 {
		err := t.connectWith(ctx, connect5)
		if t.version == V5 || !errors.Is(err, errOnly311) {
			return err
		}
	}
	return t.connectWith(ctx, connect311)
}

func (t *Target) connectWith(ctx context.Context, handshake func(*Target, *bufferedConn) (client, error)) error {
	t.client, t.link = nil, link.New(t.timeout)
	defer t.link.Watch(ctx).Stop()
	w, err := dial(t.link, t.broker, t.tls)
	if err == nil {
		t.client, err = handshake(t, w)
	}
	if err != nil {
		return t.link.Fail(err)
	}
	return nil
}

// String returns the URL without its credentials.
func (t *Target) String() string { return t.broker.String() }

// Close waits for a Send in progress, and disconnects.
func (t *Target) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	if t.client != nil && t.link.Err() == nil {
		t.client.disconnect()
		_ = t.link.Fail(queue.ErrClosed)
	}
	return nil
}
