package sink

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// Target is a destination for batches. It neither buffers nor retries.
//
// Send returns nil only when the destination has acknowledged the whole batch,
// and should return soon after ctx ends. An error is retried unless it is marked
// [Permanent], and [Partial] tells which messages need no retry. One Sink or Forwarder never
// makes two calls at once. The batch must not be changed, and is valid only until Send returns.
type Target interface {
	Send(ctx context.Context, b Batch) error
}

var errNoTarget = errors.New("sink: the target is nil")

// TargetFunc makes a function a [Target].
type TargetFunc func(ctx context.Context, b Batch) error

// Send calls f.
func (f TargetFunc) Send(ctx context.Context, b Batch) error { return f(ctx, b) }

// Resender is a [Target] with a way of its own to send resent batches.
// A [Forwarder] calls Resend for those, under the rules of Send.
type Resender interface {
	Target
	Resend(ctx context.Context, b Batch) error
}

// Batch is one or more messages with consecutive indexes, all of one epoch.
type Batch struct {
	// Queue identifies the queue that a Forwarder reads. A Sink makes up an id of its own.
	Queue    queue.ID
	Messages []Message
	// Resent is set by a Forwarder on messages that were held up by an outage.
	Resent bool
}

// Message is one message of a [Batch]. Its position, time and salt are the same on every attempt.
type Message struct {
	Data []byte
	// Position is the message's place in its queue. A Sink numbers what it
	// accepts from 0, and its epoch is the Unix millisecond of its creation.
	Position queue.Position
	// Time is when the message was appended to its queue, or accepted by its Sink.
	Time time.Time
	// Salt is the random number of the message's segment, or of its Sink. With the index
	// it names this message and no other, even among copies of a queue that were appended to separately.
	Salt uint64
}

// publicBatch returns b in the public types, with no copy. It compiles only while the two Message types have the same fields.
func publicBatch(b delivery.Batch) Batch {
	first := (*Message)(unsafe.SliceData(b.Messages))
	return Batch{Queue: b.Queue, Messages: unsafe.Slice(first, len(b.Messages)), Resent: b.Resent}
}

func (f TargetFunc) internal() delivery.SendFunc {
	return func(ctx context.Context, b delivery.Batch) error { return f(ctx, publicBatch(b)) }
}

// Permanent marks err as a refusal of something in the batch, which no retry will change.
// The batch is halved until the refused messages stand alone, and the others are
// delivered. So a Target should refuse before it sends any part. Permanent(nil) is nil.
func Permanent(err error) error { return delivery.Permanent.On(err) }

// Hold marks err as one that needs a person, such as wrong credentials. The batch is
// kept and retried as in an outage, and the error is reported as a hold. Hold(nil) is nil.
func Hold(err error) error { return delivery.Hold.On(err) }

// RetryAfter marks err with the least time to wait before the next attempt. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error { return delivery.RetryAfter(err, d) }

// Partial marks err with the number of messages, from the start of the batch, that the destination
// has acknowledged. Those count as delivered and are not sent again, and err concerns the rest.
// It combines with the other marks in any order. Partial(n, nil) is nil.
func Partial(n int, err error) error { return delivery.Partial(n, err) }

// Rejected marks err as the destination's refusal of the first message that it did not acknowledge, for
// a reason that may or may not pass. The message is retried as in an outage, and its third
// rejection in a row is reported as a [Hold]. Rejected(nil) is nil.
func Rejected(err error) error { return delivery.Rejected.On(err) }

// Acknowledged returns the number that [Partial] put on err, or 0.
func Acknowledged(err error) int { return delivery.Acknowledged(err) }

// IsRejected reports whether err is marked by [Rejected].
func IsRejected(err error) bool { return errors.Is(err, delivery.Rejected) }

// IsPermanent reports whether err is marked by [Permanent] and not by [Hold].
func IsPermanent(err error) bool { return delivery.IsPermanent(err) }

// IsHold reports whether err is marked by [Hold].
func IsHold(err error) bool { return errors.Is(err, delivery.Hold) }

// RetryDelay returns the time that [RetryAfter] put on err, or 0.
func RetryDelay(err error) time.Duration { return delivery.RetryDelay(err) }
