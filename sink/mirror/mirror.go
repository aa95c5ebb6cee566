// Package mirror fills a local queue from a NATS JetStream stream, so that
// tailers on this host read at memory speed what was appended on another.
//
// A [Mirror] reads the stream through a consumer of its own. It appends each batch together with a checkpoint
// that holds the batch's last sequence, syncs the queue, and only then acknowledges. After any failure
// it connects again, and a fresh consumer starts from that checkpoint.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/backoff"
	"github.com/chronq/chronq/sink/internal/link"
	"github.com/chronq/chronq/sink/internal/natsconn"
)

// ErrMismatch reports that the queue is not, or is no longer, a copy of the stream.
// Mirror into a new directory, or call [Detach] and say where to go on with [WithStartSequence].
var ErrMismatch = errors.New("the queue does not match the stream")

// ErrBadSource reports a URL, a subject or a connection's option that cannot work.
var ErrBadSource = errors.New("bad source")

// Mirror is the appender of one queue. It stores the data of each of a stream's messages,
// in order and once, whatever is killed or loses power. Subjects and headers are not kept,
// nor are the markers by which a stream notes that a subject's messages were deleted.
type Mirror struct {
	config
	dialer *natsconn.Dialer

	running sync.Mutex
	closing context.Context
	stop    context.CancelFunc
	replica *replica
	logged  time.Time // when a failure was last logged

	mu    sync.Mutex
	stats Stats
}

// Stats describe a mirror since it was opened.
type Stats struct {
	Mirrored uint64 // messages made durable in the queue
	Missing  uint64 // messages that the stream had deleted before they were read; not counted with WithSubject
	Sequence uint64 // the stream's sequence up to which the queue is durable
	Lag      uint64 // messages still to come, when the server last said
	Failures uint64 // times that the mirror had to start over
	Err      error  // the present outage, or nil
}

type config struct {
	nats     []nats.Option
	appender []appender.Option
	subject  string
	domain   string
	start    uint64
	timeout  time.Duration
	log      *slog.Logger
}

// Option changes a default of [Open].
type Option func(*config)

// WithNATS passes on options of nats.go, such as those for TLS and credentials.
// Those for dialing, reconnecting and error callbacks are overridden.
func WithNATS(opts ...nats.Option) Option {
	return func(c *config) { c.nats = append(c.nats, opts...) }
}

// WithAppender passes on options for the queue, such as its retention. The mirror syncs each batch in any case.
func WithAppender(opts ...appender.Option) Option {
	return func(c *config) { c.appender = append(c.appender, opts...) }
}

// WithSubject copies only the messages whose subject matches pattern, which may have wildcards.
func WithSubject(pattern string) Option { return func(c *config) { c.subject = pattern } }

// WithDomain names the JetStream domain that has the stream, for a server that is in another,
// such as a leaf node. The default is the server's own.
func WithDomain(name string) Option { return func(c *config) { c.domain = name } }

// WithStartSequence says where in the stream to begin, in a queue that has no place in it yet: a new queue, which by default
// begins at the stream's oldest message, or one that has messages already. Any other queue resumes from its checkpoint.
// A work queue's earlier messages are acknowledged, and so deleted.
func WithStartSequence(sequence uint64) Option { return func(c *config) { c.start = sequence } }

// WithTimeout sets how long the server may be silent before the mirror connects anew. The default is 10 s.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithLogger sets where outages and missing messages are reported. The default is slog.Default().
func WithLogger(l *slog.Logger) Option { return func(c *config) { c.log = l } }

// Open opens or creates the queue in dir, as a mirror of the stream at
// nats://[user:password@|token@]host[:port][,host[:port]...]/STREAM, or tls://... to insist on TLS.
// It does not connect.
func Open(dir, url string, opts ...Option) (*Mirror, error) {
	m := &Mirror{config: config{timeout: natsconn.DefaultTimeout}}
	for _, opt := range opts {
		opt(&m.config)
	}
	m.log = cmp.Or(m.log, slog.Default())
	var err error
	if m.dialer, err = natsconn.NewDialer(url, m.nats); err == nil {
		err = m.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadSource, err)
	}
	if m.replica, err = openReplica(dir, natsconn.Hash(m.dialer.Name+" "+m.subject), m.start, m.appender); err != nil {
		return nil, err
	}
	m.stats.Sequence = m.replica.End.Sequence
	m.closing, m.stop = context.WithCancel(context.Background())
	return m, nil
}

func (m *Mirror) validate() error {
	stream := m.dialer.Name
	if !isName(stream) {
		return fmt.Errorf("the URL must end in the name of a stream, as in nats://host/EVENTS, and %q is not one", stream)
	}
	if m.domain != "" && !isName(m.domain) {
		return fmt.Errorf("a domain's name is one word without dots or wildcards, and %q is not", m.domain)
	}
	if m.subject != "" {
		if err := natsconn.CheckSubject(m.subject, true); err != nil {
			return err
		}
	}
	return link.CheckTimeout(m.timeout)
}

// isName reports whether s can be the name of a stream or a domain.
func isName(s string) bool {
	return !strings.ContainsAny(s, `.*>/\`) && natsconn.CheckSubject(s, false) == nil
}

// Run copies messages until Close (nil) or the end of ctx (its error). It waits out a stream that
// is down or absent, wrong credentials and a full disk. It gives up on [ErrMismatch] and on other faults of the disk.
func (m *Mirror) Run(ctx context.Context) error { return m.run(ctx, false) }

// CatchUp is like Run, but returns nil once the queue has all that was in the stream at the call.
// It gives up on what needs a person, such as wrong credentials or no such stream (see [sink.IsHold]).
func (m *Mirror) CatchUp(ctx context.Context) error { return m.run(ctx, true) }

var waits = backoff.Waits{First: 100 * time.Millisecond, Floor: 100 * time.Millisecond, Ceiling: 10 * time.Second, Jitter: true}

// fatalError ends a run, where other errors end only its connection.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func (m *Mirror) run(caller context.Context, once bool) error {
	locked := m.running.TryLock()
	if locked {
		defer m.running.Unlock()
	}
	if m.closing.Err() != nil {
		return queue.ErrClosed
	} else if !locked {
		return errors.New("the mirror is running already")
	}
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(m.closing, cancel)()

	for failures := 1; ; failures++ {
		s := session{Mirror: m, once: once}
		err := s.run(ctx)
		if fatal, ok := errors.AsType[fatalError](err); ok {
			return fatal.error
		}
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			err = fmt.Errorf("%v: %w", m.dialer, err)
			if once && sink.IsHold(err) {
				return err
			}
			m.noteFailure(err)
		}
		if s.worked {
			failures = 1
		}
		select {
		case <-time.After(waits.After(failures)):
		case <-ctx.Done():
			if once && caller.Err() == nil {
				return queue.ErrClosed
			}
			return caller.Err()
		}
	}
}

// noteFailure logs an outage when it starts, and then twice a minute.
func (m *Mirror) noteFailure(err error) {
	m.mu.Lock()
	before := m.stats.Err
	m.stats.Err = err
	m.stats.Failures++
	m.mu.Unlock()
	if before == nil || time.Since(m.logged) > 30*time.Second {
		m.logged = time.Now()
		m.log.Warn("cannot mirror, and will keep trying", "error", err)
	}
}

// noteProgress records a sign that the stream can be read.
func (m *Mirror) noteProgress(mirrored, missing, lag uint64) {
	m.mu.Lock()
	s := &m.stats
	recovered := s.Err != nil
	s.Mirrored, s.Missing = s.Mirrored+mirrored, s.Missing+missing
	s.Sequence, s.Lag, s.Err = m.replica.End.Sequence, lag, nil
	m.mu.Unlock()
	if recovered {
		m.log.Info("mirroring again", "sequence", m.replica.End.Sequence)
	}
}

// Stats may be called at any time.
func (m *Mirror) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stats
}

// Close stops a run, waits for the batch that it is storing, and closes the queue.
func (m *Mirror) Close() error {
	m.stop()
	m.running.Lock()
	defer m.running.Unlock()
	r := m.replica
	if r == nil {
		return nil
	}
	m.replica = nil
	return r.queue.Close()
}
