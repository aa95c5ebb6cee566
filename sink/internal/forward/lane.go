package forward

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
	"github.com/chronq/chronq/tailer"
)

// batch holds the messages that a lane has read and not yet delivered, with a description of each.
type batch struct {
	delivery.Pending
	queue queue.ID
	msgs  []delivery.Message // their Data points into the batch's own buffer
}

func (b *batch) clear(batching *delivery.Batching) {
	batching.Clear(&b.Pending)
	if b.Data == nil {
		b.msgs = nil // they would keep the dropped buffer alive
	}
	b.msgs = b.msgs[:0]
}

// positionAfter returns the position after message i.
func (b *batch) positionAfter(i int) queue.Position {
	return queue.Position{Epoch: b.msgs[i].Position.Epoch, Index: b.msgs[i].Position.Index + 1}
}

// lane reads a part of the queue into batches. It holds at most two, so memory does not grow with the backlog.
type lane struct {
	tailer  *tailer.Tailer
	reading batch
	sending batch // empty once it is finished
	paced   bool  // reading counts against the catch-up rate
	full    bool  // reading takes no more messages

	// The tailer's last result, if the batch could not take it. The message is valid until the tailer's next call.
	unread    tailer.Message
	unreadErr error
	hasUnread bool
}

// fill adds messages to the batch until it is full, has maxCount, or the queue ends. An empty batch starts at index from.
// An error from the tailer, such as a gap, ends the batch before it, and is returned by the call that finds the batch empty.
func (l *lane) fill(batching *delivery.Batching, from uint64, maxCount int) error {
	if l.reading.Count == 0 {
		if err := l.moveTo(from); err != nil {
			return err
		}
		l.reading.First = from
	}
	l.read(batching, maxCount)
	if l.reading.Count > 0 || !l.hasUnread {
		return nil
	}
	l.hasUnread, l.full = false, false
	return l.unreadErr
}

// read is fill from where the last batch ended. It leaves an error for fill to return.
func (l *lane) read(batching *delivery.Batching, maxCount int) {
	// The file may be cut between the tailer's check of a message and the copy.
	if fault := tailer.Guard(func() { l.copyMessages(batching, maxCount) }); fault != nil {
		l.unreadErr, l.hasUnread, l.full = fault, true, true
	}
}

func (l *lane) copyMessages(batching *delivery.Batching, maxCount int) {
	for b := &l.reading; !l.full; l.full = b.Count >= maxCount || batching.Full(&b.Pending) {
		m, err := l.unread, l.unreadErr
		if !l.hasUnread {
			var ok bool
			m, ok, err = l.tailer.TryNext()
			if !ok && err == nil {
				return
			}
		}
		l.hasUnread = err != nil || !batching.Fits(&b.Pending, len(m.Data)) || b.Count > 0 && m.Epoch != b.msgs[0].Position.Epoch
		if l.hasUnread {
			l.unread, l.unreadErr, l.full = m, err, true
			return
		}
		b.add(&m, l.tailer.Source())
	}
}

// add copies m out of the queue's file.
func (b *batch) add(m *tailer.Message, source tailer.Source) {
	start := len(b.Data) + packed.PrefixSize
	b.Add(m.Data)
	if b.Count == 1 {
		// The message has waited since it was appended, unless the appender's clock is ahead.
		now := time.Now()
		b.queue, b.Oldest = source.Queue, now.Add(min(m.Time().Sub(now), 0))
	}
	b.msgs = slices.Grow(b.msgs, 1)[:b.Count]
	to := &b.msgs[b.Count-1] // filling it in place saves a copy
	to.Data, to.Position, to.Time, to.Salt = slices.Clip(b.Data[start:]), m.Position(), m.Time(), source.Salt
}

// startSending makes the batch that was read the one to send, and starts an empty one after it.
func (l *lane) startSending(batching *delivery.Batching) {
	l.reading, l.sending = l.sending, l.reading
	l.reading.clear(batching)
	l.reading.First, l.full = l.sending.End(), false
}

// discard forgets what was read and not yet sent.
func (l *lane) discard(batching *delivery.Batching) {
	l.reading.clear(batching)
	l.full, l.hasUnread = false, false
}

// moveTo makes the message with that index come next. It leaves the tailer alone if that is so already.
func (l *lane) moveTo(index uint64) error {
	if l.hasUnread && l.reading.First == index || !l.hasUnread && l.tailer.NextIndex() == index {
		return nil
	}
	l.hasUnread = false
	return l.tailer.MoveTo(index)
}

// wait waits up to d for the next message, and reports whether the time ran out.
func (l *lane) wait(ctx context.Context, d time.Duration) (timedOut bool) {
	waitCtx := ctx
	if d != delivery.Forever {
		var cancel func()
		waitCtx, cancel = context.WithTimeout(ctx, d)
		defer cancel()
	}
	l.unread, l.unreadErr = l.tailer.Next(waitCtx)
	l.hasUnread = waitCtx.Err() == nil || !errors.Is(l.unreadErr, waitCtx.Err())
	return !l.hasUnread && ctx.Err() == nil
}

// skipToEnd returns the position after the queue's newest message, in that message's epoch.
// It reports false if that position is not past the index next, or cannot be read.
func (l *lane) skipToEnd(next uint64) (queue.Position, bool) {
	l.hasUnread = false
	if l.tailer.MoveToEnd() != nil || l.tailer.NextIndex() <= next {
		return queue.Position{}, false
	}
	for m, err := range l.tailer.Backward() {
		if err == nil {
			return queue.Position{Epoch: m.Epoch, Index: m.Index + 1}, m.Index >= next
		}
	}
	return queue.Position{}, false
}
