package store

import (
	"errors"
	"fmt"
	"time"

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
	c.pager.Jumped()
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

// MoveToEnd skips every message that the cursor could read now.
func (c *Cursor) MoveToEnd() error {
	return c.move(func(near *Reader, _ *error) (Reader, uint64, error) {
		r, err := c.dir.Seek(c.end(), near)
		return r, r.At.Index, err
	})
}

func (c *Cursor) end() Goal {
	if c.options.DurableOnly {
		return DurableEnd
	}
	return End
}

// MoveToTime moves to where Dir.SeekTime says.
func (c *Cursor) MoveToTime(t time.Time) error {
	return c.move(func(near *Reader, _ *error) (Reader, uint64, error) {
		r, err := c.dir.SeekTime(t, c.options.DurableOnly, near)
		return r, r.At.Index, err
	})
}

// TimesInOrder reports whether the times of the queue's messages never go back.
func (c *Cursor) TimesInOrder() (inOrder bool, err error) {
	if err := c.lock(); err != nil {
		return false, err
	}
	defer c.mu.Unlock()
	err = c.dir.retryIfTrimmed(func() error {
		stretches, err := c.dir.stretches()
		inOrder = len(stretches) == 1
		return err
	})
	return inOrder, err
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

// MoveAfter is Resume behind the message with that epoch and index. It refuses a position that is not one of this queue.
func (c *Cursor) MoveAfter(epoch, index uint64) error {
	if err := c.lock(); err != nil {
		return err
	}
	// A later epoch may have written that index again, after a power cut. An earlier one cannot have.
	actual, known := c.epochOf(index)
	c.mu.Unlock()
	if known && actual < epoch {
		return otherQueueError(epoch, index, c.dir)
	}
	return c.Resume(epoch, index+1)
}

// epochOf returns the epoch of the message with that index, if the queue has it. The caller holds mu.
func (c *Cursor) epochOf(index uint64) (epoch uint64, known bool) {
	if s := c.reader.Seg; index >= min(s.First, s.EpochFirst) && index < c.passed() {
		return s.OriginOf(index).Epoch, true
	}
	// The probe shares no segment, because the fast path may be reading the cursor's own. After an error the epoch is just not known.
	var probe messageReader
	defer probe.Close()
	msg, _ := probe.seekMessage(c.dir, index, index+1, &Reader{})
	if msg == nil {
		return 0, false
	}
	return msg.Epoch, true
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
	end, err := c.dir.Seek(c.end(), &c.reader.Reader)
	end.Close()
	return end.At.Index, err
}

// firstFrom is probe.seekMessage under the lock.
func (c *Cursor) firstFrom(low, high uint64, probe *messageReader) (*Message, error) {
	if err := c.lock(); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	return probe.seekMessage(c.dir, low, high, c.nearest(probe))
}

// seekMessage moves m past the first message whose index is from low up to high, and returns it. It returns nil if there is none.
func (m *messageReader) seekMessage(d *Dir, low, high uint64, near *Reader) (*Message, error) {
	r, err := d.SeekIndex(low, near)
	if err != nil {
		return nil, err
	}
	m.Close()
	*m = newMessageReader(r, low)
	for msgs := make([]Message, 1); m.run.Next < high; {
		n, err := m.takeSlowly(msgs)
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
		if next := c.passed(); index >= next {
			return Saved{}, fmt.Errorf("position %d:%d is %w: the tailer is at index %d", epoch, index, core.ErrOutOfRange, next)
		}
		actual, known := c.epochOf(index)
		if s := c.reader.Seg; known && actual != epoch || epoch > s.Epoch || !layout.EpochBelongs(epoch, s.Queue) {
			return Saved{}, otherQueueError(epoch, index, c.dir)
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
