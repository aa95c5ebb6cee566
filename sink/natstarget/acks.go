package natstarget

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink/internal/link"
	"github.com/chronq/chronq/sink/internal/natsconn"
)

// acks matches a stream's answers to numbered publishes. The futures of PublishAsync do the same with
// locks, channels and JSON for each message. A forwarder is 23% faster with this than with them.
type acks struct {
	conn     *natsconn.Conn
	inbox    string // the prefix of each reply subject, which ends in the publish's number
	incoming chan *nats.Msg
	early    map[uint64]*nats.Msg // a refusal can overtake the answers before it
	// Publishes are numbered from 0, and their answers are taken in that order.
	sent, taken uint64

	// Most answers differ from the one before only in their sequence, and so need no JSON decoder.
	// usual is the text that comes before the sequence, and stream and domain are what it says.
	usual          []byte
	stream, domain string
}

func newAcks(conn *natsconn.Conn, inFlight int) (*acks, error) {
	// Twice the room, so that a subscriber which also answers does not overflow it.
	a := &acks{conn: conn, inbox: conn.NATS.NewInbox() + ".", incoming: make(chan *nats.Msg, 2*inFlight+16), early: map[uint64]*nats.Msg{}}
	_, err := conn.NATS.ChanSubscribe(a.inbox+"*", a.incoming)
	return a, err
}

// publish sends m, and asks for an answer.
func (a *acks) publish(m *nats.Msg) error {
	m.Reply = a.inbox + strconv.FormatUint(a.sent, 36)
	a.sent++
	return a.conn.NATS.PublishMsg(m)
}

// next waits for the answer to the oldest publish whose answer has not been taken.
func (a *acks) next() (jetstream.PubAck, error) {
	m := a.early[a.taken]
	delete(a.early, a.taken)
	for m == nil {
		answer, ok := link.Receive(a.conn.Link, a.incoming)
		if !ok {
			return jetstream.PubAck{}, a.conn.Err()
		}
		switch n, err := strconv.ParseUint(strings.TrimPrefix(answer.Subject, a.inbox), 36, 64); {
		case err != nil || n < a.taken || n >= a.sent: // nothing waits for this answer
		case n == a.taken:
			m = answer
		default:
			a.early[n] = answer
		}
	}
	a.taken++
	return a.decode(m)
}

// drain waits out the publishes in flight, whatever their answers.
func (a *acks) drain() error {
	for a.taken < a.sent && a.conn.Err() == nil {
		_, _ = a.next()
	}
	return a.conn.Err()
}

var errNoAck = errors.New("the answer to a publish did not come from a stream")

func (a *acks) decode(m *nats.Msg) (jetstream.PubAck, error) {
	if rest, ok := bytes.CutPrefix(m.Data, a.usual); ok && a.usual != nil {
		if sequence, err := strconv.ParseUint(string(bytes.TrimSuffix(rest, []byte("}"))), 10, 64); err == nil {
			return jetstream.PubAck{Stream: a.stream, Domain: a.domain, Sequence: sequence}, nil
		}
	}
	if len(m.Data) == 0 && m.Header.Get("Status") == "503" {
		return jetstream.PubAck{}, jetstream.ErrNoStreamResponse
	}
	var answer struct {
		jetstream.PubAck
		Error *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(m.Data, &answer); {
	case answer.Error != nil:
		return jetstream.PubAck{}, answer.Error
	case err != nil || answer.Stream == "":
		return jetstream.PubAck{}, errNoAck
	case answer.Sequence == 0:
		// Old servers call a message a duplicate of one that they have only seen.
		return jetstream.PubAck{}, errors.New("the stream knows the message's id, but has not stored it")
	}
	const key = `"seq":`
	if before, ok := bytes.CutSuffix(m.Data, []byte(key+strconv.FormatUint(answer.Sequence, 10)+"}")); ok && !answer.Duplicate {
		a.usual, a.stream, a.domain = m.Data[:len(before)+len(key)], answer.Stream, answer.Domain
	}
	return answer.PubAck, nil
}
