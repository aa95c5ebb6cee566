package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink"
)

const (
	errCodeTooManyConsumers  jetstream.ErrorCode = 10026
	errCodeAckPendingTooHigh jetstream.ErrorCode = 10121
)

func hasCode(err error, code jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.ErrorCode == code
}

// replaceConsumer returns a consumer with no delivery outstanding, in place of those that earlier sessions
// left. The names of them all start with prefix. An old consumer cannot simply be read on,
// because it would deliver new messages ahead of those that it has to repeat.
func replaceConsumer(ctx context.Context, stream jetstream.Stream, prefix string, cfg jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	cfg.Name = prefix + rand.Text()[:8]
	switch stream.CachedInfo().Config.Retention {
	case jetstream.LimitsPolicy:
		// The server deletes an old consumer after a while. The mirror does so only if it is in the way.
		if consumer, err := createConsumer(ctx, stream, cfg); !hasCode(err, errCodeTooManyConsumers) {
			return consumer, err
		}
	case jetstream.InterestPolicy:
		// Such a stream drops its messages the moment that it has no consumer, so the new one comes first.
		cfg.Durable = cfg.Name
		consumer, err := createConsumer(ctx, stream, cfg)
		if hasCode(err, errCodeTooManyConsumers) {
			consumer, err = resetConsumer(ctx, stream, prefix, err)
		}
		if err != nil {
			return nil, err
		}
		return consumer, deleteConsumers(ctx, stream, prefix, consumer.CachedInfo().Name)
	case jetstream.WorkQueuePolicy:
		// Such a stream allows one consumer at a time, and keeps its messages while it has none.
		cfg.Durable = cfg.Name
	}
	if err := deleteConsumers(ctx, stream, prefix, ""); err != nil {
		return nil, err
	}
	return createConsumer(ctx, stream, cfg)
}

func createConsumer(ctx context.Context, stream jetstream.Stream, cfg jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	consumer, err := stream.CreateConsumer(ctx, cfg)
	if hasCode(err, errCodeAckPendingTooHigh) {
		cfg.MaxAckPending = 0 // the server then picks a number that its own and the account's limits allow
		return stream.CreateConsumer(ctx, cfg)
	}
	return consumer, err
}

// resetConsumer has an old consumer start again from its first unacknowledged message.
// If there is none, it returns noRoom, which is why a new one could not be made.
func resetConsumer(ctx context.Context, stream jetstream.Stream, prefix string, noRoom error) (jetstream.Consumer, error) {
	names, err := consumerNames(ctx, stream, prefix)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, noRoom
	}
	if consumer, err := stream.Consumer(ctx, names[0]); err != nil || consumer.CachedInfo().NumAckPending == 0 {
		return consumer, err
	}
	// A server that does not know this request may not answer it at all.
	if _, err := stream.ResetConsumer(ctx, names[0]); errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
		return nil, sink.Hold(fmt.Errorf("%w, and the server did not reset the old one, as older servers cannot: allow one more consumer", noRoom))
	} else if err != nil {
		return nil, err
	}
	return stream.Consumer(ctx, names[0])
}

// deleteConsumers deletes those whose names start with prefix, except for keep.
func deleteConsumers(ctx context.Context, stream jetstream.Stream, prefix, keep string) error {
	names, err := consumerNames(ctx, stream, prefix)
	for _, name := range names {
		if name == keep {
			continue
		}
		if err := stream.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	return err
}

func consumerNames(ctx context.Context, stream jetstream.Stream, prefix string) (names []string, err error) {
	all := stream.ConsumerNames(ctx)
	for name := range all.Name() {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names, all.Err()
}
