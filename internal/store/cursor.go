package store

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// ErrCursorClosed is what a Cursor returns after Close.
var ErrCursorClosed = fmt.Errorf("the tailer is %w", core.ErrClosed)

// CursorOptions say what a Cursor shows, and how it waits.
type CursorOptions struct {
	DurableOnly bool // the queue ends at the durable mark
	Wait        WaitMode
	MaxPause    time.Duration // the longest pause while it polls
	// PublicError converts the errors of Next and NextKept. A caller that did so itself would be too large to inline.
	PublicError func(error) error
}

// A Cursor is a place among the messages of a queue. It reads forward and backward, moves, and waits.
//
// It verifies a group of messages in one step, and Next then hands them out one by one. Neither takes a lock.
// All else is a slow path under mu. A Cursor is for one goroutine at a time, except for Close and PlaceAfter.
type Cursor struct {
	next   uint64 // the index of the message that Next returns next
	first  uint64 // the index of group[0]
	count  uint64 // how many messages the group holds
	closed atomic.Bool
	copied bool // the rest of the group points at copies, not into the file
	group  [groupSize]Message
	reader messageReader // stands behind the group
	pace   pace
	chunk  chunk

	mu      sync.Mutex // keeps the slow paths apart from Close and PlaceAfter
	dir     *Dir
	pager   segment.Pager
	options CursorOptions
	pending error // what the next read must report before any message

	checkDue   atomic.Bool // the next read that finds no message checks that the queue is still there
	checkTimer *time.Timer
	quiet      bool // the last wait ended without a message
	sleeper    sleeper
	awakeSince time.Time // when it last woke
	awakeAt    uint64    // and the index that came next then
}

// checkInterval is how often a cursor at the end of its queue checks that the queue is still there.
const checkInterval = time.Second

// NewCursor returns a cursor that takes over d. It must be moved somewhere before it can read.
func (d *Dir) NewCursor(options CursorOptions) *Cursor {
	c := &Cursor{dir: d, options: options}
	c.checkDue.Store(true)
	c.checkTimer = time.AfterFunc(checkInterval, func() { c.checkDue.Store(true) })
	c.checkTimer.Stop()
	c.sleeper.init(d, options)
	return c
}

// Close unmaps the queue, and ends a wait. It reports false if the cursor was closed already.
func (c *Cursor) Close() bool {
	if c.closed.Swap(true) {
		return false
	}
	c.sleeper.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checkTimer.Stop()
	c.reader.Close()
	return true
}

// lock takes mu, unless the cursor is closed.
func (c *Cursor) lock() error {
	c.mu.Lock()
	if c.closed.Load() {
		c.mu.Unlock()
		return ErrCursorClosed
	}
	return nil
}

// NextIndex returns the index of the message that comes next.
func (c *Cursor) NextIndex() uint64 { return c.next }

// Source returns the queue's id and the segment's salt for the message that Next returned last.
func (c *Cursor) Source() (core.ID, uint64) {
	return c.reader.Seg.Queue, c.reader.Seg.OriginOf(c.next - 1).Salt
}

var noMessage Message

// Next returns the next message, whose Data points into the file. At the end of the queue it
// returns false if ctx is nil, and otherwise waits until *ctx ends. The message is never nil.
func (c *Cursor) Next(ctx *context.Context) (*Message, bool, error) {
	if i := c.next - c.first; i < c.count && !c.closed.Load() {
		c.next++
		return &c.group[i%groupSize], true, nil
	}
	return c.nextGroup(ctx)
}

func (c *Cursor) nextGroup(ctx *context.Context) (_ *Message, ok bool, err error) {
	inBurst := c.count > 1
	switch {
	case c.closed.Load():
		err = ErrCursorClosed
	case ctx == nil && c.count == 0 && c.atEnd(): // the last call found nothing either
	case c.fill():
		ok = true
	case ctx != nil:
		ok, err = c.wait(*ctx, inBurst)
		c.quiet = !ok
	default:
		ok, err = c.fillSlowly()
	}
	if !ok {
		return &noMessage, false, c.options.PublicError(err)
	}
	c.next++
	return &c.group[0], true, nil
}

// NextKept is Next. If keep is set, Data is a copy, which stays valid for ever.
func (c *Cursor) NextKept(ctx *context.Context, keep bool) (*Message, bool, error) {
	if i := c.next - c.first; i < c.count && (c.copied || !keep) && !c.closed.Load() {
		c.next++
		return &c.group[i%groupSize], true, nil
	}
	msg, ok, err := c.Next(ctx)
	if !ok || !keep {
		return msg, ok, err
	}
	msg, err = c.KeepLast()
	return msg, err == nil, err
}

// KeepLast returns the message that Next has just returned once more, with a copy of its Data. It copies the rest of the group too.
func (c *Cursor) KeepLast() (*Message, error) {
	rest := c.group[c.next-1-c.first : c.count]
	msg := &rest[0]
	if c.copied = c.copied || c.reader.copyOut(rest, &c.chunk); c.copied {
		return msg, nil
	}
	if err := c.lock(); err != nil {
		return &noMessage, err
	}
	defer c.mu.Unlock()
	c.pending = c.reader.cutShort(msg.Index)
	c.reader.run = layout.Run{Next: msg.Index}
	c.setGroup(0)
	return &noMessage, c.options.PublicError(c.pending)
}

// setGroup notes that the reader has just put n messages in the group.
func (c *Cursor) setGroup(n int) {
	c.first, c.count, c.copied = c.reader.run.Next-uint64(n), uint64(n), false
	c.next = c.first
	c.pace.add(n)
}

// fill refills the group by the fast path, and reports whether it could.
func (c *Cursor) fill() bool {
	n := c.reader.take(c.group[:c.pace.groupSize()])
	c.setGroup(n)
	return n > 0
}

// atEnd reports, cheaply, that fillSlowly would have nothing to say.
func (c *Cursor) atEnd() bool { return !c.checkDue.Load() && !c.closed.Load() && c.reader.atEnd() }

// fillSlowly refills the group with whatever comes next, or says why it cannot.
func (c *Cursor) fillSlowly() (bool, error) {
	if err := c.lock(); err != nil {
		return false, err
	}
	defer c.mu.Unlock()
	if err := c.pending; err != nil {
		if !IsDamage(err) { // damage stays until the cursor is moved
			c.pending = nil
		}
		return false, err
	}
	c.pager.Reached(c.reader.Seg, c.reader.At.Offset)
	n, err := c.reader.takeSlowly(c.group[:c.pace.groupSize()])
	c.setGroup(n)
	if n == 0 && err == nil && c.checkDue.Load() {
		if err = c.reader.checkStillThere(); err == nil {
			c.checkDue.Store(false)
			c.checkTimer.Reset(checkInterval)
		}
	}
	return n > 0, c.reader.explain(err)
}

// RestOfBatch moves past the messages that follow the last one returned in its batch, and returns them
// with their length prefixes. They are a copy if that message was.
func (c *Cursor) RestOfBatch() (packed []byte, count int) {
	r := &c.reader
	if c.count == 0 || len(r.groupBatch) == 0 || c.closed.Load() {
		return nil, 0
	}
	_ = sys.Guard(func() { // the next read reports a fault
		rest := r.run.Skip(r.groupBatch, c.next-c.first)
		if c.copied {
			rest = bytes.Clone(rest)
		}
		if r.run.Witness.Intact() {
			packed = rest
		}
	})
	if len(packed) == 0 {
		return nil, 0
	}
	count = int(r.At.Index - c.next)
	r.run.Batch, r.run.Next = nil, r.At.Index
	c.setGroup(0)
	return packed, count
}

// pace chooses the size of the next group.
//
// The guard against faults costs more than the rest of a read, so a reader in a burst verifies many messages under one guard.
// Any other reader gets one at a time. Then each message is verified just before it is used, and not long before.
type pace struct {
	taken  int           // messages since the clock was read
	lastAt time.Duration // when that was
	streak int
}

// A reader that takes paceCount messages within paceTime, burstStreak times in a row, is in a burst.
const (
	paceCount   = 128
	paceTime    = paceCount * 250 * time.Nanosecond
	burstStreak = 8
)

var origin = time.Now()

func (p *pace) groupSize() int {
	if p.streak < burstStreak {
		return 1
	}
	return groupSize
}

func (p *pace) add(n int) {
	if p.taken += n; p.taken >= paceCount {
		p.measure()
	}
}

func (p *pace) measure() {
	now := time.Since(origin) // half the cost of time.Now
	if p.streak = min(p.streak+1, 2*burstStreak); now-p.lastAt > paceTime {
		p.streak /= 2 // one page fault does not end a burst
	}
	p.taken, p.lastAt = 0, now
}
