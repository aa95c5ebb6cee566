package sink

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/chronq/chronq/internal/groupcommit"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// output is where a Sink's batches go: a Target or a queue. Only flush is called from outside the delivery loop.
type output interface {
	// fillTime returns how long the open batch b is worth waiting for, apart from the buffering time.
	fillTime(b *pendingBatch) time.Duration
	// missingFlushers returns how many more callers of Flush are about to come, and could share a batch and a sync.
	missingFlushers() int
	// send makes one attempt on the next n messages of b.
	send(ctx context.Context, b *pendingBatch, n int) error
	// flush finishes r once all that was sent is as safe as the output can make it. It does not wait.
	flush(r *result)
	close(ctx context.Context) error
}

// identity stands in for the queue's id and the epoch, which a Sink's messages do not have.
type identity struct {
	queue queue.ID
	epoch uint64
}

func newIdentity() identity {
	id := identity{epoch: uint64(time.Now().UnixMilli())}
	rand.Read(id.queue[:])
	return id
}

// describe returns the messages of b, in buf if it has the room.
func (id identity) describe(b *pendingBatch, buf []delivery.Message) []delivery.Message {
	msgs := slices.Grow(buf[:0], b.Count)[:b.Count]
	rest, salt := b.Data, binary.LittleEndian.Uint64(id.queue[:])
	for i := range msgs {
		m := &msgs[i]
		m.Data, rest, _ = packed.Cut(rest)
		m.Position, m.Time, m.Salt = queue.Position{Epoch: id.epoch, Index: b.First + uint64(i)}, b.Oldest, salt
		if b.stamps != nil {
			m.Time = b.Oldest.Add(b.stamps[i])
		}
	}
	return msgs
}

// targetOutput sends to a Target.
type targetOutput struct {
	target   Target
	identity identity
	msgs     []delivery.Message // of the batch last sent, until it has been sent to its end
}

func (o *targetOutput) send(ctx context.Context, b *pendingBatch, n int) error {
	if len(o.msgs) == 0 || o.msgs[0].Position.Index != b.First {
		o.msgs = o.identity.describe(b, o.msgs)
	}
	end := b.Done + n
	err := o.target.Send(ctx, publicBatch(delivery.Batch{Queue: o.identity.queue, Messages: o.msgs[b.Done:end:end]}))
	if end == b.Count {
		o.msgs[0].Data = nil // a very large message is alone in its batch, and must not be kept alive
		o.msgs = o.msgs[:0]
	}
	return err
}

func (*targetOutput) fillTime(*pendingBatch) time.Duration { return 0 }
func (*targetOutput) missingFlushers() int                 { return 0 }
func (*targetOutput) flush(r *result)                      { r.finish(nil) }
func (*targetOutput) close(context.Context) error          { return nil }

// queueWriter writes to a queue, as its only appender or as one of several processes that share it.
type queueWriter interface {
	Append(ctx context.Context, p *delivery.Pending) error
	Sync(ctx context.Context) error
	InitCheckpoint(ctx context.Context, name string, value []byte) ([]byte, error)
	Close(ctx context.Context) error
}

// streamTime is the longest wait for a batch to fill when there is no buffering time.
const streamTime = 200 * time.Microsecond

// queueOutput appends to a queue. Syncs run beside the worker, which goes on appending meanwhile.
type queueOutput struct {
	writer queueWriter
	syncs  *groupcommit.Group
	calls  sync.WaitGroup  // those of the writer that run beside the worker
	ctx    context.Context // for those calls; it ends when Close runs out of time
	cancel func()

	batchBytes int
	streamed   int       // bytes appended with no pause longer than streamTime
	streamedAt time.Time // of the last append
}

func newQueueOutput(w queueWriter, batchBytes int) *queueOutput {
	ctx, cancel := context.WithCancel(context.Background())
	return &queueOutput{writer: w, batchBytes: batchBytes, ctx: ctx, cancel: cancel, syncs: groupcommit.New(func() error { return w.Sync(ctx) })}
}

// fillTime lets a fast stream of messages fill b. Taking it in small pieces would slow
// the producers, who share its cache lines and the lock with the worker.
func (o *queueOutput) fillTime(b *pendingBatch) time.Duration {
	if o.streamed < o.batchBytes || b.Oldest.Sub(o.streamedAt) > streamTime {
		return 0
	}
	age := time.Since(b.Oldest)
	if float64(len(b.Data))/float64(o.batchBytes) < float64(age)/float64(streamTime) {
		return 0 // at this pace it would not be full in time
	}
	return streamTime - age
}

func (o *queueOutput) missingFlushers() int { return o.syncs.Missing() }

// send appends all of b, since a queue neither refuses nor acknowledges a part.
func (o *queueOutput) send(ctx context.Context, b *pendingBatch, _ int) error {
	if err := o.writer.Append(ctx, &b.Pending); errors.Is(err, queue.ErrTooLarge) {
		return Hold(err) // the queue has too many checkpoints
	} else if err != nil {
		return err
	}
	now := time.Now()
	if now.Sub(o.streamedAt) > streamTime {
		o.streamed = 0
	}
	o.streamed, o.streamedAt = o.streamed+len(b.Data), now
	return nil
}

func (o *queueOutput) flush(r *result) {
	round := o.syncs.Next()
	o.calls.Go(func() { r.finish(round.WaitFor(r.callers)) })
}

func (o *queueOutput) close(ctx context.Context) error {
	defer o.cancel()
	defer context.AfterFunc(ctx, o.cancel)()
	o.calls.Wait()
	return o.writer.Close(ctx)
}
