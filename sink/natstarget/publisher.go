package natstarget

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/link"
	"github.com/chronq/chronq/sink/internal/natsconn"
)

const (
	// trialMessages go one at a time on a new connection, so that a busy second writer shows before it can do harm.
	trialMessages = 32
	// maxHeaderBytes bounds the headers of a publish, which count towards the server's limit.
	maxHeaderBytes = 128

	errCodeTooLarge jetstream.ErrorCode = 10054
)

// publisher keeps a stream in order with many publishes in flight on one connection.
//
// If a leader dies, or a stream is full for a moment, the middle of a run can be lost and
// its end stored. So one message goes alone, and each of those behind it names the
// sequence that it must follow. Naming the previous id instead would also work in a
// shared stream, but a replicated stream checks that only after it has committed the
// message to its log, and then treats a mismatch as a fault of its own.
type publisher struct {
	target *Target
	conn   *natsconn.Conn
	acks   *acks
	trial  int
	// last is the stream and sequence of the newest message stored; the zero value if that is not known.
	last jetstream.PubAck
}

func newPublisher(t *Target, conn *natsconn.Conn) (*publisher, error) {
	acks, err := newAcks(conn, t.inFlight)
	if err != nil {
		return nil, conn.Close(err)
	}
	if !checksBeforeLogging(conn.NATS.ConnectedServerVersion()) {
		t.shared = true
	}
	return &publisher{target: t, conn: conn, acks: acks, trial: trialMessages}, nil
}

// checksBeforeLogging reports whether a server turns down a wrong sequence before it notes the message's
// id. One before 2.12 does not, and then refuses the retry for the whole duplicate window.
func checksBeforeLogging(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
	return major > 2 || major == 2 && minor >= 12
}

func (p *publisher) send(ctx context.Context, subject string, msgs []sink.Message) error {
	limit := int(p.conn.NATS.MaxPayload()) - maxHeaderBytes
	for i := range msgs {
		if n := len(msgs[i].Data); n > limit {
			return sink.Permanent(fmt.Errorf("a message of %d bytes is over the server's limit of %d", n, limit))
		}
	}
	watch := p.conn.Watch(ctx)
	defer watch.Stop()
	for next := 0; next < len(msgs); {
		var err error
		if next, err = p.sendRun(watch, subject, msgs, next); err != nil {
			// Publishes may still be in flight, and must not mingle with the next attempt's.
			return p.conn.Close(explain(err, subject))
		}
	}
	return nil
}

// sendRun publishes from msgs[first] on, as far as is safe, and returns where to go on.
func (p *publisher) sendRun(watch link.Watch, subject string, msgs []sink.Message, first int) (int, error) {
	t := p.target
	if !t.shared {
		known, err := p.findEnd(subject, &msgs[first])
		if err != nil {
			return first, err
		}
		watch.Heard()
		first++
		if p.trial > 0 {
			p.trial--
			return first, nil
		}
		if !known {
			return first, nil
		}
	}
	base := p.last.Sequence
	next, err := link.Pipeline(watch, first, len(msgs), t.inFlight,
		func(i int) (none struct{}, err error) {
			if t.shared {
				return none, p.publish(subject, &msgs[i], 0)
			}
			return none, p.publish(subject, &msgs[i], base+uint64(i-first))
		},
		func(struct{}) error { return p.wait() })
	if errorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence && !t.shared {
		// All before next is stored, so next is a repeat or another writer came between. findEnd tells which.
		return next, p.acks.drain()
	}
	return next, err
}

// findEnd publishes m alone, and reports whether that showed where the stream ends. A repeat does not.
func (p *publisher) findEnd(subject string, m *sink.Message) (known bool, err error) {
	before := p.last
	if err := p.publish(subject, m, 0); err != nil {
		return false, err
	}
	if err := p.wait(); err != nil || p.last.Stream == "" {
		return false, err
	}
	if p.last.Stream == before.Stream && p.last.Sequence > before.Sequence+1 {
		p.target.shared = true
	}
	return true, nil
}

// publish sends m, to be stored only right behind the sequence after, unless that is 0.
func (p *publisher) publish(subject string, m *sink.Message, after uint64) error {
	header := nats.Header{jetstream.MsgIDHeader: {p.target.messageID(m)}}
	if after != 0 {
		header[jetstream.ExpectedLastSeqHeader] = []string{strconv.FormatUint(after, 10)}
	}
	return p.conn.NATS.PublishMsg(&nats.Msg{Subject: subject, Reply: p.acks.nextReply(), Header: header, Data: m.Data})
}

// wait takes the next acknowledgement.
func (p *publisher) wait() error {
	ack, err := p.acks.take()
	if ack.Duplicate {
		p.last = jetstream.PubAck{}
	} else if err == nil {
		p.last = ack
	}
	return err
}

func errorCode(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

func explain(err error, subject string) error {
	switch {
	case errorCode(err) == errCodeTooLarge:
		return sink.Permanent(err)
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		// The server answers alike in both cases, so this cannot be a hold.
		return fmt.Errorf("no stream takes subject %q, or its stream has no leader: %w", subject, err)
	}
	return err
}
