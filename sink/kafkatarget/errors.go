package kafkatarget

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/link"
)

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// classify marks err, so that the sender knows whether to retry.
func classify(err error) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return link.HoldTLS(err)
	}
	switch code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord:
		return sink.Permanent(err)
	case kerr.UnknownTopicOrPartition, kerr.UnknownTopicID:
		return sink.Hold(fmt.Errorf("the topic does not exist: %w", err))
	case kerr.SaslAuthenticationFailed:
		// The broker's own text is left out, since it may quote the credentials.
		return sink.Hold(fmt.Errorf("not authorized, so check the user, the password and the SASL mechanism: %w", code))
	case kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.InvalidTopicException, kerr.InvalidTimestamp:
		return sink.Hold(err)
	}
	if !code.Retriable || code == kerr.CorruptMessage { // the client does not retry the latter either
		return sink.Rejected(err)
	}
	return err
}
