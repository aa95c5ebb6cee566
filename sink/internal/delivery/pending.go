package delivery

import (
	"context"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// Message has the fields of sink.Message.
type Message struct {
	Data     []byte
	Position queue.Position
	Time     time.Time
	Salt     uint64
}

// Batch is a sink.Batch.
type Batch struct {
	Queue    queue.ID
	Messages []Message
	Resent   bool
}

// SendFunc is the Send method of a target.
type SendFunc func(ctx context.Context, b Batch) error

// Pending holds the messages of a batch until they are delivered. It is first filled and then sent, in parts after a refusal.
type Pending struct {
	Number  uint64                // a Sink counts its batches from 1
	Changes []appender.Checkpoint // to be appended with the messages
	Data    []byte                // the messages, each behind its length
	First   uint64                // the index of the first message
	Count   int                   // the number of messages
	Oldest  time.Time             // when the first message began to wait
	Done    int                   // how many messages, from the front, are delivered or given up

	splits []int // the values of Done at which parts end, with the nearest last
}

// Add appends a copy of msg.
func (p *Pending) Add(msg []byte) {
	p.Data = packed.Append(p.Data, msg)
	p.Count++
}

// NextIndex returns the index of the first message that is not done.
func (p *Pending) NextIndex() uint64 { return p.First + uint64(p.Done) }

// End returns the index after the last message.
func (p *Pending) End() uint64 { return p.First + uint64(p.Count) }

// Advance marks n more messages as done, and reports whether that finishes the batch.
func (p *Pending) Advance(n int) (finished bool) {
	p.Done += n
	for len(p.splits) > 0 && p.splits[len(p.splits)-1] <= p.Done {
		p.splits = p.splits[:len(p.splits)-1]
	}
	return p.Done == p.Count
}

// nextPart returns how many messages the next attempt carries.
func (p *Pending) nextPart() int {
	if len(p.splits) == 0 {
		return p.Count - p.Done
	}
	return p.splits[len(p.splits)-1] - p.Done
}

// split makes the next n messages a part of their own.
func (p *Pending) split(n int) { p.splits = append(p.splits, p.Done+n) }

// Batching decides when a batch is sent.
type Batching struct {
	MaxCount  int
	MaxBytes  int // counting the length before each message
	Buffering time.Duration
	Eager     bool // the very first message has yet to be sent, and is sent at once
	OnEmpty   func()
}

// Fits reports whether a message of that size may join p. The first message always fits, whatever its size.
func (b *Batching) Fits(p *Pending, size int) bool {
	return len(p.Data)+packed.PrefixSize+size <= b.MaxBytes || p.Count == 0
}

// Full reports whether p takes no more messages.
func (b *Batching) Full(p *Pending) bool {
	return p.Count >= b.MaxCount || len(p.Data) >= b.MaxBytes || b.Eager
}

// DueIn returns how much longer p, which is not full, may wait for more messages.
func (b *Batching) DueIn(p *Pending) time.Duration {
	if b.Buffering == 0 {
		return 0
	}
	return b.Buffering - time.Since(p.Oldest)
}

// EmptyIn returns how long to wait for a first message before OnEmpty is called.
func (b *Batching) EmptyIn() time.Duration {
	if b.OnEmpty == nil {
		return Forever
	}
	return b.Buffering
}

// Clear empties p for reuse. It drops a buffer that a very large message made grow.
func (b *Batching) Clear(p *Pending) {
	if cap(p.Data)/2 > b.MaxBytes {
		p.Data = nil
	}
	*p = Pending{Data: p.Data[:0], splits: p.splits[:0]}
}
