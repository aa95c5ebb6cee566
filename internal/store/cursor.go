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
	// PublicError converts the errors of Next and Keep. A caller that did so itself would be too large to inline.
	PublicError func(error) error
}

// A Cursor is a place among the messages of a queue. It reads forward and backward, moves, and waits.
//
// It verifies a group of messages in one step, and Next then hands them out one by one. Neither takes a lock.
// All else is a slow path under mu. A Cursor is for one goroutine at a time, except where a method says otherwise.
type Cursor struct {
	next  uint64        // the index of the message that Next returns next
	first uint64        // the index of group[0]
	limit atomic.Uint64 // Next may hand out the indexes below this; it is zero for a group of one, and after Close

	// Found and Err are the outcome of the last call of Next.
	Found bool
	Err   error

	count  uint64             // how many messages the group holds
	group  [groupSize]Message // here, behind the allocator's 8-byte header, each message fills one cache line
	closed atomic.Bool
	copied bool          // the rest of the group points at copies, not into the file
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

// Init prepares a zero Cursor, which takes over d. It must be moved somewhere before it can read.
func (c *Cursor) Init(d *Dir, options CursorOptions) {
	c.dir, c.options = d, options
	c.checkDue.Store(true)
	c.checkTimer = time.AfterFunc(checkInterval, func() { c.checkDue.Store(true) })
	c.checkTimer.Stop()
	c.sleeper.init(d, options)
}

// Close unmaps the queue, and ends a wait. It reports false if the cursor was closed already.
func (c *Cursor) Close() bool {
	if c.closed.Swap(true) {
		return false
	}
	c.limit.Store(0)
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

// Next returns the next message, whose Data points into the file, and sets Found and Err. Without a message it returns a zero one.
// For refill, pass Refill or RefillOrWait.
//
// Go inlines a function that calls its argument, but not one of this size that calls by name. Inlining makes a read 15% faster.
func (c *Cursor) Next(ctx context.Context, refill func(context.Context, *Cursor) *Message) *Message {
	if c.next >= c.limit.Load() {
		return refill(ctx, c)
	}
	c.next++
	return &c.group[(c.next-c.first-1)%groupSize]
}

// Refill is the slow path of a Next that does not wait.
func Refill(_ context.Context, c *Cursor) *Message {
	if c.count == 0 && c.atEnd() { // the last call found nothing either
		return c.result(false, nil)
	} else if !c.closed.Load() && c.fill() {
		return c.result(true, nil)
	}
	return c.result(c.fillSlowly())
}

// RefillOrWait is the slow path of a Next that waits until ctx ends.
func RefillOrWait(ctx context.Context, c *Cursor) *Message {
	inBurst := c.count > 1
	if !c.closed.Load() && c.fill() {
		return c.result(true, nil)
	}
	found, err := c.wait(ctx, inBurst)
	c.quiet = !found
	return c.result(found, err)
}

// result ends a slow path: it hands out the first message of a new group, or reports why there is none.
func (c *Cursor) result(found bool, err error) *Message {
	if c.Found, c.Err = found, nil; found {
		c.next++
		return &c.group[0]
	} else if err != nil {
		c.Err = c.options.PublicError(err)
	}
	return &noMessage
}

// Keep returns the message that Next has just found, with a copy of its Data that stays valid for ever. It may set Found and Err anew.
func (c *Cursor) Keep() *Message {
	rest := c.group[c.next-1-c.first : c.count]
	if c.copied = c.copied || c.reader.copyOut(rest, &c.chunk); c.copied { // the whole rest of the group, under one guard
		return &rest[0]
	}
	if err := c.lock(); err != nil {
		return c.result(false, err)
	}
	defer c.mu.Unlock()
	c.pending = c.reader.cutShort(rest[0].Index)
	c.reader.run = layout.Run{Next: rest[0].Index}
	c.setGroup(0)
	return c.result(false, c.pending)
}

// setGroup notes that the reader has just put n messages in the group.
func (c *Cursor) setGroup(n int) {
	c.first, c.count, c.copied = c.reader.run.Next-uint64(n), uint64(n), false
	c.next = c.first
	if n > 1 {
		c.limit.Store(c.reader.run.Next)
	}
	if n <= 1 && c.limit.Load() != 0 || n > 1 && c.closed.Load() { // Close may have cleared the limit just before it was set
		c.limit.Store(0)
	}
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
	s := c.reader.Seg
	c.pager.Reached(s, c.reader.At.Offset)
	n, err := c.reader.takeSlowly(c.group[:c.pace.groupSize()])
	c.setGroup(n)
	if c.reader.Seg != s {
		c.pager.Reached(c.reader.Seg, 0)
	}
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

// A reader that takes paceCount messages at burstPace each or faster, burstStreak times in a row, is in a burst.
const (
	paceCount   = 128
	burstPace   = 250 * time.Nanosecond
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
	// Reading the clock costs as much as five messages, so a steady burst does it less often.
	if p.taken += n; p.taken >= paceCount*max(p.streak-burstStreak, 1) {
		p.measure()
	}
}

func (p *pace) measure() {
	now := time.Since(origin) // half the cost of time.Now
	if p.streak = min(p.streak+1, 2*burstStreak); now-p.lastAt > time.Duration(p.taken)*burstPace {
		p.streak /= 2 // one page fault does not end a burst
	}
	p.taken, p.lastAt = 0, now
}
