package store

import (
	"errors"
	"slices"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
)

// Backward yields the messages before the cursor, newest first, and does not move it. With copies, their Data stays valid for ever.
// It goes on after a *core.GapError, and stops after any other error.
//
// Frames can only be read forward. So it reads from an index entry up to the part that it has
// already yielded, notes where each group starts, and then reads those groups again in reverse order.
func (c *Cursor) Backward(copies bool, yield func(*Message, error) bool) {
	b := backward{cursor: c, end: c.next, copies: copies}
	defer c.release(&b.reader)
	err := b.keepToDurable()
	for err == nil && b.end > 0 {
		if err = b.findGroups(); err != nil || len(b.starts) == 0 {
			break
		}
		for _, start := range slices.Backward(b.starts) {
			if !b.yieldGroup(start, yield) {
				return
			}
		}
	}
	if err != nil {
		yield(&noMessage, err)
	}
}

// backward is the state of one call of Cursor.Backward.
type backward struct {
	cursor *Cursor
	copies bool
	end    uint64 // the messages from this index on have been yielded
	reader messageReader
	starts []messageReader // the reader as it was before each group or gap, all in its present segment
	group  [groupSize]Message
}

// keepToDurable starts no later than the durable mark, since a move may have taken a durable-only cursor past it.
func (b *backward) keepToDurable() error {
	c := b.cursor
	if !c.options.DurableOnly {
		return nil
	}
	if err := c.lock(); err != nil {
		return err
	}
	defer c.mu.Unlock()
	durable, err := c.endIndex()
	b.end = min(b.end, durable)
	return err
}

// findGroups fills b.starts, from a place that the index knows up to b.end. It finds none before the oldest message.
func (b *backward) findGroups() error {
	c, m := b.cursor, &b.reader
	if err := c.lock(); err != nil {
		return err
	}
	defer c.mu.Unlock()
	from, err := c.dir.seekCoarse(AtIndex(b.end-1), c.nearest(m))
	if err != nil {
		return err
	}
	m.Close()
	*m, b.starts = newMessageReader(from, from.At.Index), b.starts[:0]
	for m.run.Next < b.end {
		start := *m
		if _, err := b.take(b.group[:]); err != nil && !errors.As(err, new(*core.GapError)) {
			return err
		}
		if m.Seg != start.Seg { // the earlier segment is closed, so its groups wait for the next call
			b.starts = b.starts[:0]
			start = newMessageReader(Reader{Seg: m.Seg, At: m.Seg.Start(), dir: m.dir}, start.run.Next)
		}
		b.starts = append(b.starts, start)
	}
	return nil
}

// take reads at least one message below b.end, or fails.
func (b *backward) take(group []Message) (int, error) {
	m := &b.reader
	n, err := m.takeAny(group[:min(b.end-m.run.Next, uint64(len(group)))])
	if n == 0 && err == nil {
		err = m.Seg.Damage(m.At, layout.ErrBlank.Error())
	}
	return n, err
}

// readAgain returns the messages from start up to b.end.
func (b *backward) readAgain(start messageReader) ([]Message, error) {
	c := b.cursor
	if err := c.lock(); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	b.reader = start
	msgs := b.group[:0]
	for b.reader.run.Next < b.end { // more than once only if the file has changed
		n, err := b.take(b.group[len(msgs):])
		if err != nil {
			return nil, err
		}
		msgs = b.group[:len(msgs)+n]
	}
	if b.copies && !b.reader.copyOut(msgs, &c.chunk) {
		return nil, b.reader.cutShort(msgs[0].Index)
	}
	return msgs, nil
}

// yieldGroup yields the group or gap from start up to b.end, and reports whether to go on.
func (b *backward) yieldGroup(start messageReader, yield func(*Message, error) bool) bool {
	msgs, err := b.readAgain(start)
	gap, isGap := errors.AsType[*core.GapError](err)
	if isGap {
		gap.Next = min(gap.Next, b.end)
	}
	if b.end = start.run.Next; err != nil {
		return yield(&noMessage, err) && isGap
	}
	for i := range slices.Backward(msgs) {
		if b.cursor.closed.Load() {
			yield(&noMessage, ErrCursorClosed)
			return false
		} else if !yield(&msgs[i], nil) {
			return false
		}
	}
	return true
}
