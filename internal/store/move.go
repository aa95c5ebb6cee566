package store

import (
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
)

// move puts the cursor where find says: at a Reader, with the index that comes next. If find fails, the cursor stays where it was.
// The error that find stores in pending, if any, is for the next read to report.
func (c *Cursor) move(find func(near *Reader, pending *error) (Reader, uint64, error)) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.mu.Unlock()
	var pending error
	r, next, err := find(&c.reader.Reader, &pending)
	if err != nil {
		return err
	}
	r.SetDurableOnly(c.options.DurableOnly)
	c.reader.Close()
	c.reader, c.pending, c.pace = newMessageReader(r, next), pending, pace{}
	c.setGroup(0)
	return nil
}

// MoveToStart makes the oldest message come next. If older segments have no sound header, reads report that damage.
func (c *Cursor) MoveToStart() error {
	return c.move(func(_ *Reader, pending *error) (Reader, uint64, error) {
		r, damage, err := c.dir.Oldest()
		if damage != nil {
			*pending = damage
		}
		return r, r.At.Index, err
	})
}

// MoveToGoal moves to the goal, or to the end of the queue if that comes first.
func (c *Cursor) MoveToGoal(g Goal) error {
	g.DurableOnly = c.options.DurableOnly
	return c.move(func(near *Reader, _ *error) (Reader, uint64, error) {
		r, err := c.dir.Seek(g, near)
		return r, r.At.Index, err
	})
}

// MoveToIndex moves to an index that the queue has or had, or to the next one to come.
func (c *Cursor) MoveToIndex(index uint64) error {
	return c.move(func(near *Reader, _ *error) (Reader, uint64, error) {
		r, err := c.dir.SeekIndex(index, near)
		return r, index, err
	})
}

// Resume moves to the place whose next index was next in the given epoch. If the queue
// has lost that place with its end, the next read reports a *core.RewindError.
func (c *Cursor) Resume(epoch, next uint64) error {
	return c.move(func(near *Reader, pending *error) (Reader, uint64, error) {
		r, kept, err := c.dir.Resume(epoch, next, near)
		if kept != next {
			*pending = &core.RewindError{From: kept}
		}
		return r, kept, err
	})
}

// Search moves to the first message for which before is false, or to the end if there is none.
// It bisects the indexes, and holds no lock while it calls before.
func (c *Cursor) Search(before func(*Message) bool) error {
	var probe messageReader
	defer c.release(&probe)
	low, high, err := c.bounds()
	found := high
	for err == nil && low < high {
		middle := low + (high-low)/2
		var msg *Message
		switch msg, err = c.firstFrom(middle, high, &probe); {
		case msg == nil:
			high = middle
		case before(msg):
			low = msg.Index + 1
		default:
			found, high = msg.Index, middle
		}
	}
	if err != nil {
		return err
	}
	return c.MoveToIndex(found)
}

// bounds returns the index of the oldest message, and the index at which the queue ends for this cursor.
func (c *Cursor) bounds() (first, next uint64, err error) {
	if err := c.lock(); err != nil {
		return 0, 0, err
	}
	defer c.mu.Unlock()
	start, _, err := c.dir.Oldest()
	if err != nil {
		return 0, 0, err
	}
	defer start.Close()
	next, err = c.endIndex()
	return start.At.Index, next, err
}

// endIndex returns the index at which the queue ends for this cursor. The caller holds mu.
func (c *Cursor) endIndex() (uint64, error) {
	g := End
	g.DurableOnly = c.options.DurableOnly
	end, err := c.dir.Seek(g, &c.reader.Reader)
	defer end.Close()
	return end.At.Index, err
}

// firstFrom moves probe to the first message whose index is from low up to high, and returns it. It returns nil if there is none.
func (c *Cursor) firstFrom(low, high uint64, probe *messageReader) (*Message, error) {
	if err := c.lock(); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	r, err := c.dir.SeekIndex(low, c.nearest(probe))
	if err != nil {
		return nil, err
	}
	probe.Close()
	*probe = newMessageReader(r, low)
	for msgs := make([]Message, 1); probe.run.Next < high; {
		n, err := probe.takeSlowly(msgs)
		if n > 0 {
			return &msgs[0], nil
		} else if !errors.As(err, new(*core.GapError)) {
			return nil, err
		}
	}
	return nil, nil
}

// nearest returns the Reader whose segment a seek on behalf of m may share.
func (c *Cursor) nearest(m *messageReader) *Reader {
	if m.Seg == nil {
		return &c.reader.Reader
	}
	return &m.Reader
}

// release closes a reader that may share its segment with the cursor.
func (c *Cursor) release(m *messageReader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m.Close()
}

// Saved is a place in the form in which a Bookmark keeps it.
type Saved = layout.Saved

// Place returns the cursor's place, to be saved.
func (c *Cursor) Place() (Saved, error) {
	return c.place(func() (Saved, error) { return Saved{Epoch: c.reader.Seg.Epoch, Next: c.next}, nil })
}

// PlaceOfStart returns the place before the oldest message, to be saved. Any goroutine may call it.
func (c *Cursor) PlaceOfStart() (Saved, error) {
	return c.place(func() (Saved, error) {
		r, _, err := c.dir.Oldest()
		if err != nil {
			return Saved{}, err
		}
		defer r.Close()
		return Saved{Epoch: r.Seg.Epoch, Next: r.At.Index}, nil
	})
}

// PlaceAfter returns the place after a message that the cursor has passed, to be saved. Any goroutine may call it.
func (c *Cursor) PlaceAfter(epoch, index uint64) (Saved, error) {
	return c.place(func() (Saved, error) {
		if next := c.passed(); index >= next || epoch > c.reader.Seg.Epoch {
			return Saved{}, fmt.Errorf("position %d:%d is %w: the tailer is at index %d", epoch, index, core.ErrOutOfRange, next)
		}
		return Saved{Epoch: epoch, Next: index + 1}, nil
	})
}

// place calls find under the lock, unless a new place would hide a loss that no read has reported yet.
func (c *Cursor) place(find func() (Saved, error)) (Saved, error) {
	if err := c.lock(); err != nil {
		return Saved{}, err
	}
	defer c.mu.Unlock()
	if c.pending != nil {
		return Saved{}, c.pending
	}
	return find()
}

// passed reads c.next while Next may be changing it. An atomic store there would double the cost of a read.
// The Go memory model lets a racing read of one word see only values that were written, and none
// older than the write that came before the message was handed to the calling goroutine.
//
//go:norace
//go:noinline
func (c *Cursor) passed() uint64 { return c.next }
