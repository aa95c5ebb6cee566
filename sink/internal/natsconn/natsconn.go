// Package natsconn connects the JetStream target and the mirror to NATS.
package natsconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/endpoint"
	"github.com/chronq/chronq/sink/internal/link"
)

// DefaultTimeout is longer than a cluster takes to elect a leader.
const DefaultTimeout = 10 * time.Second

// Dialer makes connections to one cluster.
type Dialer struct {
	endpoint.Broker
	options nats.Options
	// discovered are the servers that the cluster last announced.
	discovered []string
}

// NewDialer reads a nats:// or tls:// URL and applies opts. It does not connect.
func NewDialer(url string, opts []nats.Option) (*Dialer, error) {
	broker, err := endpoint.Parse(url, map[string]int{"nats": nats.DefaultPort, "tls": nats.DefaultPort})
	if err != nil {
		return nil, err
	}
	o := nats.GetDefaultOptions()
	o.Name = "chronq"
	o.Secure = broker.Scheme == "tls"
	// Credentials go into the options, so that no URL that nats.go may quote has them.
	if password, ok := broker.User.Password(); ok {
		o.User, o.Password = broker.User.Username(), password
	} else {
		o.Token = broker.User.Username()
	}
	for _, opt := range opts {
		if err := opt(&o); err != nil {
			return nil, err
		}
	}
	// A client that reconnects by itself would send its buffered publishes after some that were lost.
	o.AllowReconnect, o.RetryOnFailedConnect = false, false
	o.SkipHostLookup = true // the link's dialer does it, and can be interrupted
	return &Dialer{Broker: broker, options: o}, nil
}

// Conn is a connection and its link, which fails when the connection does.
type Conn struct {
	*link.Link
	NATS *nats.Conn
	// cancelOptional ends the optional request that is in progress, if there is one.
	cancelOptional atomic.Pointer[context.CancelCauseFunc]
}

// Dial connects to one of the servers.
func (d *Dialer) Dial(ctx context.Context, timeout time.Duration) (*Conn, error) {
	l := link.New(timeout)
	defer l.Watch(ctx).Stop()
	c := &Conn{Link: l}
	dialer := &recordingDialer{link: l}
	o := d.options
	o.CustomDialer, o.Timeout = dialer, timeout/2
	o.Servers = slices.Concat(d.Hosts, d.discovered)
	// A refused publish or subscription is reported this way only.
	o.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if cancel := c.cancelOptional.Load(); cancel != nil && errors.Is(err, nats.ErrPermissionViolation) {
			(*cancel)(err)
		} else {
			_ = l.Fail(holdIfDenied(err))
		}
	}
	o.ClosedCB = func(nc *nats.Conn) {
		_ = l.Fail(holdIfDenied(fmt.Errorf("connection lost: %w", cmp.Or(nc.LastError(), nats.ErrConnectionClosed))))
	}
	nc, err := o.Connect()
	if errors.Is(err, nats.ErrNoServers) {
		err = cmp.Or(dialer.err, err)
	}
	if err != nil {
		return nil, l.Fail(holdIfDenied(err))
	}
	// Servers are announced by address, which their certificates need not name.
	if !nc.TLSRequired() && !o.Secure {
		d.discovered = nc.DiscoveredServers()
	}
	c.NATS = nc
	return c, nil
}

// JetStream returns the API of the JetStream in domain, or of the server's own if domain is empty.
func (c *Conn) JetStream(domain string) (jetstream.JetStream, error) {
	if domain == "" {
		return jetstream.New(c.NATS)
	}
	return jetstream.NewWithDomain(c.NATS, domain)
}

// OptionalRequest returns the context for a request that the caller can do without. Until done is called,
// a denied permission or half the timeout ends that context, and leaves the connection as it is.
func (c *Conn) OptionalRequest() (ctx context.Context, done func()) {
	ctx, deny := context.WithCancelCause(c.Context())
	ctx, cancel := context.WithTimeout(ctx, c.Timeout/2)
	c.cancelOptional.Store(&deny)
	return ctx, func() {
		c.cancelOptional.Store(nil)
		cancel()
		deny(nil)
	}
}

// Close ends the connection, and returns the first cause of that.
func (c *Conn) Close(cause error) error {
	cause = c.Fail(cause)
	c.NATS.Close()
	return cause
}

// recordingDialer keeps the reason that nats.go replaces with "no servers available".
type recordingDialer struct {
	link *link.Link
	err  error
}

func (d *recordingDialer) Dial(network, address string) (conn net.Conn, err error) {
	conn, d.err = d.link.Dial(network, address)
	return conn, d.err
}

// holdIfDenied marks an error about credentials, permissions or certificates as a hold.
func holdIfDenied(err error) error {
	for _, refusal := range []error{
		nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired,
		nats.ErrPermissionViolation, nats.ErrSecureConnWanted,
	} {
		if errors.Is(err, refusal) {
			return sink.Hold(err)
		}
	}
	return link.HoldTLS(err)
}

// CheckSubject refuses what is not a subject, or with wildcards set, not a pattern of subjects.
func CheckSubject(subject string, wildcards bool) error {
	// The server drops a connection whose control line is longer than 4 KiB.
	const maxBytes = 2048
	if len(subject) > maxBytes {
		return fmt.Errorf("the subject is longer than %d bytes", maxBytes)
	}
	tokens := strings.Split(subject, ".")
	for i, token := range tokens {
		switch {
		case token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r == 0x7f }):
			return fmt.Errorf("subject %q must be words with dots between them, and no spaces", subject)
		case !wildcards && (token == "*" || token == ">"):
			return fmt.Errorf("cannot publish to subject %q, which has a wildcard", subject)
		case token == ">" && i < len(tokens)-1:
			return fmt.Errorf("subject %q has more after its >", subject)
		}
	}
	return nil
}

// Hash stands for a name in checkpoints and message ids, and so must never change.
func Hash(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64()
}
