package natstarget

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink"
)

const (
	errCodeAccountFull jetstream.ErrorCode = 10002
	errCodeTooLarge    jetstream.ErrorCode = 10054
	errCodeStoreFailed jetstream.ErrorCode = 10077 // only its description tells the causes apart
)

// apiError returns the stream's own answer if err is one, and otherwise nil.
func apiError(err error) *jetstream.APIError {
	api, _ := errors.AsType[*jetstream.APIError](err)
	return api
}

// classify marks the error that the publish of m got, so that the sender knows whether to retry.
func (p *publisher) classify(err error, m *nats.Msg) error {
	api := apiError(err)
	switch {
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		// The server answers alike in both cases, so this cannot be a hold.
		return fmt.Errorf("no stream takes subject %q, or its stream has no leader: %w", m.Subject, err)
	case api == nil:
		return err
	case api.ErrorCode == errCodeTooLarge, api.ErrorCode == errCodeStoreFailed && api.Description == "message too large":
		return sink.Permanent(err)
	case api.ErrorCode == errCodeStoreFailed && api.Description == "maximum bytes exceeded":
		return p.classifyFull(err, m)
	case api.Code == http.StatusBadRequest && api.ErrorCode != errCodeAccountFull:
		return sink.Rejected(err)
	}
	return err
}

// classifyFull tells a stream that is full for now from a message that would not fit if the stream were empty.
func (p *publisher) classifyFull(err error, m *nats.Msg) error {
	info, lookupErr := p.streamInfo(m.Subject)
	if lookupErr != nil {
		return sink.Rejected(err)
	}
	overhead := 34 // what the server counts for each message, besides its subject, headers and data
	if info.Config.Storage == jetstream.MemoryStorage {
		overhead = 16
	}
	if limit := info.Config.MaxBytes; limit > 0 && int64(m.Size()+overhead) > limit {
		return sink.Permanent(fmt.Errorf("a message of %d bytes can never fit in a stream of %d: %w", len(m.Data), limit, err))
	}
	return err
}
