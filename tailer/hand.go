package tailer

import (
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/layout"
)

const (
	handSize = 64
	// A reader that takes paceCount messages within paceTime, burstPaces times in a row, is in a burst.
	paceCount  = 128
	paceTime   = paceCount * 250 * time.Nanosecond
	burstPaces = 8
	// freshFor is how long messages in hand are given out without another look at the file.
	freshFor = 2 * time.Millisecond
)

var origin = time.Now()

// hand holds messages that are verified and not all given out.
//
// Guarding against a file that was cut costs more than the rest of a read, so a burst verifies a handful under
// one guard. Anyone else gets one at a time, and a handful soon expires: a reader that pauses gets an error
// for a file that was cut meanwhile, and not a message whose Data faults.
type hand struct {
	given uint32
	fresh atomic.Uint32 // how many may be given out unchecked; the timer and Close set it to zero
	held  uint32
	from  []byte // the batch from the first of them on, if they are part of one
	msgs  [handSize]layout.Message

	taken  int // since paced
	paced  time.Duration
	streak int
	timer  *time.Timer
	timed  atomic.Bool
}

func (h *hand) left() uint64 { return uint64(h.held - h.given) }

// room returns where the next messages go.
func (h *hand) room() []layout.Message {
	if h.streak < burstPaces {
		return h.msgs[:1]
	}
	return h.msgs[:]
}

// hold notes that the first n messages are new.
func (h *hand) hold(n int) {
	h.given, h.held = 0, uint32(n)
	if n > 1 {
		h.offer()
	} else if h.fresh.Load() != 0 {
		h.fresh.Store(0)
	}
	if h.taken += n; h.taken >= paceCount {
		now := time.Since(origin) // half the cost of time.Now
		if h.streak = min(h.streak+1, 2*burstPaces); now-h.paced > paceTime {
			h.streak /= 2 // one page fault does not end a burst
		}
		h.taken, h.paced = 0, now
	}
}

// offer lets what is held be given out until it expires.
func (h *hand) offer() {
	if h.fresh.Load() != h.held {
		h.fresh.Store(h.held)
	}
	if !h.timed.Load() {
		h.timed.Store(true)
		h.timer.Reset(freshFor)
	}
}

func (h *hand) expire() {
	h.timed.Store(false)
	h.fresh.Store(0)
}

func (h *hand) drop() {
	h.from, h.streak = nil, 0
	h.hold(0)
}
