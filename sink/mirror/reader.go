package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/sink"
)

// reader is the stream and the consumer that one session reads.
type reader struct {
	stream       jetstream.Stream
	consumer     jetstream.Consumer
	policy       jetstream.AckPolicy
	lastSequence uint64 // the stream's, when the session began
	replicated   bool
}

func (s *session) openReader(ctx context.Context) (*reader, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	js, err := s.conn.JetStream(s.domain)
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, s.dialer.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, sink.Hold(err)
	} else if errors.Is(err, nats.ErrNoResponders) {
		// A leaf node that has lost its hub answers alike, so this cannot be a hold.
		return nil, fmt.Errorf("JetStream is not available, or is in another domain: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("looking up the stream: %w", err)
	}
	info := stream.CachedInfo()
	if err := s.checkStream(info); err != nil {
		return nil, err
	}

	cfg := s.consumerConfig(info.Config)
	r := &reader{stream: stream, policy: cfg.AckPolicy, lastSequence: info.State.LastSeq, replicated: info.Config.Replicas > 1}
	if r.consumer, err = replaceConsumer(ctx, stream, "chronq-"+s.replica.queue.ID().String()+"-", cfg); err != nil {
		err = fmt.Errorf("creating a consumer: %w", err)
		if api, ok := errors.AsType[*jetstream.APIError](err); ok && api.Code == 400 {
			err = sink.Hold(err)
		}
		return nil, err
	}
	return r, nil
}

// checkStream refuses a stream that is not the one which the queue was filled from.
func (s *session) checkStream(info *jetstream.StreamInfo) error {
	if info.Cluster != nil && info.Cluster.Leader == "" && len(info.Cluster.Replicas) > 0 {
		return errors.New("the stream has no leader") // and the answer may be out of date
	}
	end, created := s.replica.End, info.Created.UnixNano()
	// The servers of a cluster need not agree on the time of creation, but it is never after a message's.
	if end.Time != 0 && created != s.replica.Created && created > end.Time {
		return fatalError{mismatch("the stream was deleted, and made again at %s", info.Created.Format(time.RFC3339))}
	}
	s.replica.Created = created
	if info.State.LastSeq < end.Sequence {
		return sink.Hold(mismatch("the stream ends at sequence %d, and the queue at %d", info.State.LastSeq, end.Sequence))
	}
	if first := info.State.FirstSeq; s.subject != "" && end.Sequence > 0 && first > end.Sequence+1 {
		s.log.Warn("the stream has deleted messages that may have matched", "from", end.Sequence+1, "to", first-1)
	}
	return nil
}

func (s *session) consumerConfig(stream jetstream.StreamConfig) jetstream.ConsumerConfig {
	end := s.replica.End
	cfg := jetstream.ConsumerConfig{
		Description:   "chronq mirror",
		FilterSubject: s.subject,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   end.Sequence + 1,
	}
	if end.Time != 0 {
		// The last message comes again, as proof that the stream still has the same one there.
		cfg.OptStartSeq = end.Sequence
	}
	switch stream.Retention {
	case jetstream.LimitsPolicy:
		// Such a stream keeps messages whoever has read them, so there is nothing to acknowledge.
		cfg.AckPolicy, cfg.MemoryStorage, cfg.Replicas = jetstream.AckNonePolicy, true, 1
		if stream.ConsumerLimits.InactiveThreshold == 0 {
			cfg.InactiveThreshold = max(time.Minute, 2*s.timeout)
		}
		return cfg
	case jetstream.InterestPolicy:
		cfg.AckPolicy = jetstream.AckAllPolicy
	case jetstream.WorkQueuePolicy:
		// The server allows nothing else. What the queue already has is acknowledged and passed over.
		cfg.AckPolicy, cfg.DeliverPolicy, cfg.OptStartSeq = jetstream.AckExplicitPolicy, jetstream.DeliverAllPolicy, 0
	}
	if stream.ConsumerLimits.MaxAckPending == 0 {
		cfg.MaxAckPending = 2 * bufferMessages
	}
	return cfg
}

// acknowledge lets the stream delete batch, which must be durable in the queue.
func (r *reader) acknowledge(batch []jetstream.Msg) error {
	switch r.policy {
	case jetstream.AckNonePolicy:
		return nil
	case jetstream.AckAllPolicy:
		batch = batch[len(batch)-1:]
	}
	for _, m := range batch {
		if err := m.Ack(); err != nil {
			return err
		}
	}
	return nil
}

// closeReader flushes the last acknowledgements, or deletes a consumer that the stream keeps no messages for.
// If that fails, the next session or the server's own timer does it.
func (s *session) closeReader() {
	ctx, cancel := context.WithTimeout(s.conn.Context(), time.Second)
	defer cancel()
	if s.policy == jetstream.AckNonePolicy {
		_ = s.stream.DeleteConsumer(ctx, s.consumer.CachedInfo().Name)
	} else {
		_ = s.conn.NATS.FlushWithContext(ctx)
	}
}
