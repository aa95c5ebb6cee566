package natstarget

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink/internal/natsconn"
)

// acks matches a stream's answers to numbered publishes. The futures of package
// jetstream do the same, but cost a tenth of the rate in locks, channels and JSON.
type acks struct {
	conn     *natsconn.Conn
	inbox    string // a publish's number is added to it
	incoming chan *nats.Msg
	early    map[uint64]*nats.Msg // a refusal can overtake the answers before it
	// Publishes are numbered from 0, and their answers are taken in that order.
	sent, taken uint64

	// Most answers are the one before with another sequence. This is the part before the sequence.
	usual  []byte
	stream string
}

func newAcks(conn *natsconn.Conn, inFlight int) (*acks, error) {
	// Twice the room, so that a subscriber which also answers does not overflow it.
	a := &acks{conn: conn, inbox: conn.NATS.NewInbox() + ".", incoming: make(chan *nats.Msg, 2*inFlight+16), early: map[uint64]*nats.Msg{}}
	_, err := conn.NATS.ChanSubscribe(a.inbox+"*", a.incoming)
	return a, err
}

// nextReply returns the subject for the answer to the next publish.
func (a *acks) nextReply() string {
	a.sent++
	return a.inbox + strconv.FormatUint(a.sent-1, 36)
}

// take waits for the answer to the oldest publish that has none yet.
func (a *acks) take() (jetstream.PubAck, error) {
	m := a.early[a.taken]
	delete(a.early, a.taken)
	for m == nil {
		select {
		case answer := <-a.incoming:
			switch n, err := strconv.ParseUint(strings.TrimPrefix(answer.Subject, a.inbox), 36, 64); {
			case err != nil || n < a.taken || n >= a.sent:
			case n == a.taken:
				m = answer
			default:
				a.early[n] = answer
			}
		case <-a.conn.Context().Done():
			return jetstream.PubAck{}, a.conn.Err()
		}
	}
	a.taken++
	return a.decode(m)
}

// drain waits out the publishes in flight, whatever their answers.
func (a *acks) drain() error {
	for a.taken < a.sent && a.conn.Err() == nil {
		_, _ = a.take()
	}
	return a.conn.Err()
}

var errNoAck = errors.New("the answer to a publish did not come from a stream")

func (a *acks) decode(m *nats.Msg) (jetstream.PubAck, error) {
	if rest, ok := bytes.CutPrefix(m.Data, a.usual); ok && a.usual != nil {
		if sequence, err := strconv.ParseUint(string(bytes.TrimSuffix(rest, []byte("}"))), 10, 64); err == nil {
			return jetstream.PubAck{Stream: a.stream, Sequence: sequence}, nil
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
		a.usual, a.stream = m.Data[:len(before)+len(key)], answer.Stream
	}
	return answer.PubAck, nil
}
