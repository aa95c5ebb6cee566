// Package kafkatarget produces messages to a Kafka topic, with the franz-go client.
//
// The producer is idempotent and waits for all in-sync replicas. Within one Send the client retries by
// itself, so a change of leader causes neither a repeat nor a change of order. After a failure the target
// drops the client, reports how many messages were acknowledged, and connects again at the next Send.
//
// All messages of one queue go to one partition and so stay in order, unless [WithKey] spreads them.
package kafkatarget

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/endpoint"
	"github.com/chronq/chronq/sink/internal/link"
)

// The headers of each record. A consumer can drop repeats by the first two.
const (
	HeaderQueue    = "Chronq-Queue"    // the queue's id
	HeaderPosition = "Chronq-Position" // the message's "epoch:index"
	HeaderResent   = "Chronq-Resent"   // "true"; only on a message that an outage held up
)

// Mechanism is a SASL mechanism, which is a way to log in.
type Mechanism string

// The mechanisms for [WithSASL]. Plain sends the password itself, so use it with TLS.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
)

// Target makes a record of each message, with the message as its value and the message's time as its timestamp.
// It is safe for concurrent use.
type Target struct {
	config
	broker endpoint.Broker

	mu       sync.Mutex
	producer *producer // nil when not connected
	closed   bool
	// runBytes bounds the records that are produced together. It shrinks if the topic's limit turns out to be lower.
	runBytes int
}

type config struct {
	tls            *tls.Config
	user, password string
	mechanism      Mechanism
	timeout        time.Duration
	key            func(sink.Message) []byte
	partition      *int32
}

// Option changes a default of [New].
type Option func(*config)

// WithTLS sets the authorities to trust and the client's certificate, for a kafkas:// URL.
// By default a broker's certificate is verified against the system's authorities.
func WithTLS(cfg *tls.Config) Option { return func(c *config) { c.tls = cfg } }

// WithCredentials sets the user name and password for SASL, in place of any in the URL.
func WithCredentials(user, password string) Option {
	return func(c *config) { c.user, c.password = user, password }
}

// WithSASL fixes the mechanism. The default is the first of [ScramSHA512], [ScramSHA256] and [Plain] that the broker offers.
func WithSASL(m Mechanism) Option { return func(c *config) { c.mechanism = m } }

// WithTimeout sets how long to wait for a connection, and for the acknowledgement of
// each megabyte of messages. The default is 30 s, which is longer than Kafka takes to replace a dead leader.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithKey gives each record the key that the function returns. The key picks the partition in the same way as in
// Kafka's Java client, so order holds among the messages with one key. Messages whose key is nil go to the queue's partition.
// The key may be part of the message's data, and must not change until Send returns.
func WithKey(key func(sink.Message) []byte) Option { return func(c *config) { c.key = key } }

// WithPartition sends all records to one partition. By default the queue's id picks it,
// and the choice can change when partitions are added to the topic.
func WithPartition(partition int32) Option { return func(c *config) { c.partition = &partition } }

// New returns a target for kafka://[user:password@]host[:port][,host[:port]...]/topic, or kafkas://... for TLS.
// The topic must exist. The first Send connects.
func New(url string, opts ...Option) (*Target, error) {
	broker, err := endpoint.Parse(url, map[string]int{"kafka": 9092, "kafkas": 9093})
	if err != nil {
		return nil, err
	}
	t := &Target{broker: broker, runBytes: defaultRunBytes, config: config{user: broker.User.Username(), timeout: 30 * time.Second}}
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
	topic := t.broker.Name
	wellFormed, _ := regexp.MatchString(`^[a-zA-Z0-9._-]+$`, topic)
	switch {
	case topic == "":
		return errors.New("the URL names no topic: use kafka://host/topic")
	case !wellFormed || len(topic) > 249 || topic == "." || topic == "..":
		return fmt.Errorf("topic %q must be at most 249 letters, digits, dots, dashes and underscores", topic)
	case t.mechanism != "" && t.mechanism != Plain && t.mechanism != ScramSHA256 && t.mechanism != ScramSHA512:
		return fmt.Errorf("unknown SASL mechanism %q: use %s, %s or %s", string(t.mechanism), Plain, ScramSHA256, ScramSHA512)
	case (t.user != "" || t.password != "" || t.mechanism != "") && (t.user == "" || t.password == ""):
		return errors.New("SASL needs both a user name and a password")
	case t.tls != nil && t.broker.Scheme != "kafkas":
		return errors.New("TLS settings need a kafkas:// URL")
	case t.partition != nil && *t.partition < 0:
		return fmt.Errorf("partitions are numbered from 0, so there is no partition %d", *t.partition)
	}
	return link.CheckTimeout(t.timeout)
}

// Send produces b. A record that is too large or not valid for the topic is a permanent error, and an unknown topic
// or a denied permission is a hold. An error says how many messages were acknowledged before it; see [sink.Partial].
func (t *Target) Send(ctx context.Context, b sink.Batch) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if acked, err := t.send(ctx, b); err != nil {
		return sink.Partial(acked, fmt.Errorf("%v: %w", t, classify(err)))
	}
	return nil
}

func (t *Target) send(ctx context.Context, b sink.Batch) (acked int, err error) {
	if t.closed {
		return 0, queue.ErrClosed
	}
	for len(b.Messages) > 0 {
		if t.producer == nil {
			if t.producer, err = connect(ctx, t); err != nil {
				return acked, err
			}
		}
		records, size := t.producer.buffer.fill(b, t.key, t.runBytes)
		n, err := t.producer.produce(ctx, records)
		acked, b.Messages = acked+n, b.Messages[n:]
		switch {
		case err == nil:
		case tooLarge(err) && len(records) > 1:
			// The topic's limit applies to the records that travel together, so each of them may fit alone.
			t.runBytes = size / 2
		case tooLarge(err):
			return acked, err
		default:
			t.disconnect()
			// The last acknowledgement can come in the same moment as the timeout, and then nothing has failed.
			if n < len(records) {
				return acked, err
			}
		}
	}
	return acked, nil
}

func (t *Target) disconnect() {
	if t.producer != nil {
		t.producer.close()
		t.producer = nil
	}
}

// String returns the URL without its credentials.
func (t *Target) String() string { return t.broker.String() }

// Close waits for a Send in progress, and disconnects.
func (t *Target) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.disconnect()
	return nil
}
