package natstarget

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/link"
	"github.com/chronq/chronq/sink/internal/natsconn"
)

const (
	// maxHeaderBytes bounds the headers of a publish, which count towards the server's limit.
	maxHeaderBytes = 128
	// minRun is the least number of messages for which a look at the stream's settings saves round trips.
	minRun = 4
	// maxAtomicRun is the server's default limit on the messages in an atomic batch.
	maxAtomicRun = 1000
)

// publisher sends batches over one connection.
//
// It publishes one message alone, and then a run of messages that are in flight together. If the
// server refuses part of a run, the next message goes alone again. So every round makes progress
// or gets an error that belongs to one message.
type publisher struct {
	target *Target
	conn   *natsconn.Conn
	acks   *acks
	// runLength is halved when the server refuses a run and doubled when it takes one, so that
	// little is sent in vain beside a busy second writer.
	runLength int
	lastAck   jetstream.PubAck
	// streams has an acknowledgement for each subject, which names its stream and domain.
	streams map[string]jetstream.PubAck
	// nextLookup is when to ask for the stream's settings again, after the server would not give them.
	nextLookup time.Time
}

func newPublisher(t *Target, conn *natsconn.Conn) (*publisher, error) {
	acks, err := newAcks(conn, t.inFlight)
	if err != nil {
		return nil, conn.Close(err)
	}
	return &publisher{target: t, conn: conn, acks: acks, runLength: t.inFlight, streams: map[string]jetstream.PubAck{}}, nil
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
	var stored int
	var err error
	if p.target.shared {
		stored, err = p.pipeline(watch, len(msgs), func(i int) *nats.Msg { return p.message(subject, &msgs[i]) })
	} else {
		stored, err = p.sendInOrder(watch, subject, msgs)
	}
	if err != nil {
		// Publishes may still be in flight, and their answers must not mix with those of the next attempt.
		return sink.Partial(stored, p.conn.Close(p.classify(err, p.message(subject, &msgs[stored]))))
	}
	return nil
}

// sendInOrder returns how many of msgs the stream has stored.
func (p *publisher) sendInOrder(watch link.Watch, subject string, msgs []sink.Message) (stored int, err error) {
	guard := guardUnknown
	for stored < len(msgs) {
		if _, err := p.pipeline(watch, 1, func(int) *nats.Msg { return p.message(subject, &msgs[stored]) }); err != nil {
			return stored, err
		}
		stored++
		p.streams[subject] = p.lastAck
		// A repeat is likely to be followed by more, and the server refuses an atomic batch that has one.
		if p.lastAck.Duplicate || len(msgs)-stored < minRun || p.target.inFlight == 1 {
			continue
		}
		// The settings are read for every batch, because an operator can change them at any time.
		if guard == guardUnknown {
			guard = p.chooseGuard(subject)
			watch.Heard()
		}
		var n int
		switch guard {
		case guardPreviousID:
			n, err = p.sendChain(watch, subject, msgs[stored-1:min(len(msgs), stored+p.runLength)])
		case guardAtomicBatch:
			n, err = p.sendAtomic(watch, subject, msgs[stored:min(len(msgs), stored+min(p.runLength, maxAtomicRun))])
		default:
			continue
		}
		stored += n
		if err == nil {
			p.runLength = min(2*p.runLength, p.target.inFlight)
			continue
		}
		if apiError(err) == nil {
			return stored, err
		}
		p.runLength = max(p.runLength/2, 1)
		if err := p.acks.drain(); err != nil {
			return stored, err
		}
	}
	return stored, nil
}

// sendChain publishes msgs[1:], and has the server store each only right after the message before it.
// The stream has msgs[0] already. It returns how many more were stored.
func (p *publisher) sendChain(watch link.Watch, subject string, msgs []sink.Message) (int, error) {
	previous := []string{p.target.messageID(&msgs[0])}
	return p.pipeline(watch, len(msgs)-1, func(i int) *nats.Msg {
		m := p.message(subject, &msgs[i+1])
		m.Header[jetstream.ExpectedLastMsgIDHeader], previous = previous, m.Header[jetstream.MsgIDHeader]
		return m
	})
}

// sendAtomic has the server store all of msgs or none, and returns how many that was.
func (p *publisher) sendAtomic(watch link.Watch, subject string, msgs []sink.Message) (int, error) {
	id := []string{rand.Text()[:12]} // short, to stay within maxHeaderBytes
	member := func(i int) *nats.Msg {
		m := p.message(subject, &msgs[i])
		m.Header["Nats-Batch-Id"], m.Header["Nats-Batch-Sequence"] = id, []string{strconv.Itoa(i + 1)}
		return m
	}
	for i := range len(msgs) - 1 {
		if err := p.conn.NATS.PublishMsg(member(i)); err != nil {
			return 0, err
		}
		watch.Heard()
	}
	// Only the last message is answered. The server refuses it if an earlier one is missing.
	commit := member(len(msgs) - 1)
	commit.Header.Set("Nats-Batch-Commit", "1")
	if _, err := p.pipeline(watch, 1, func(int) *nats.Msg { return commit }); err != nil {
		return 0, err
	}
	return len(msgs), nil
}

func (p *publisher) message(subject string, m *sink.Message) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{jetstream.MsgIDHeader: {p.target.messageID(m)}}, Data: m.Data}
}

// pipeline publishes count messages, and returns how many were acknowledged before the first error.
func (p *publisher) pipeline(watch link.Watch, count int, message func(i int) *nats.Msg) (int, error) {
	return link.Pipeline(watch, count, p.target.inFlight,
		func(i int) (struct{}, error) { return struct{}{}, p.acks.publish(message(i)) },
		func(struct{}) (err error) {
			p.lastAck, err = p.acks.next()
			return err
		})
}
