package sink

import (
	"slices"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/queue"
)

// progress is a Forwarder's place. The live lane goes on at Next, and Pending is what is to be resent.
// It is the same with the resend queue off: then the live lane just waits until Pending is empty.
type progress struct {
	layout.Saved
	// failedEnd is where the last live batch that failed ends. Its range does not
	// grow, so that it is read again as the same batch.
	failedEnd uint64
}

// hasRoomForOutage reports whether a live batch could fail and its outage still be saved.
func (p *progress) hasRoomForOutage() bool { return len(p.Pending) <= layout.MaxPending-2 }

// liveDone moves the live lane on to next.
func (p *progress) liveDone(next queue.Position) { p.Epoch, p.Next = next.Epoch, next.Index }

// resentDone moves the resend lane on to the index next.
func (p *progress) resentDone(next uint64) {
	p.Pending = slices.DeleteFunc(p.Pending, func(r layout.Range) bool { return r.Next <= next })
	if len(p.Pending) > 0 {
		p.Pending[0].First = max(p.Pending[0].First, next)
	}
}

// liveFailed hands the live batch that ends before next to the resend lane.
func (p *progress) liveFailed(next queue.Position) {
	p.Pending = append(p.Pending, layout.Range{First: p.Next, Next: next.Index})
	p.failedEnd = next.Index
	p.liveDone(next)
}

// heldUp hands all before next to the resend lane.
func (p *progress) heldUp(next queue.Position) {
	last := len(p.Pending) - 1
	switch {
	case last >= 0 && p.Pending[last].Next == p.Next && (p.Next != p.failedEnd || last+1 == layout.MaxPending):
		p.Pending[last].Next = next.Index
	case last+1 < layout.MaxPending:
		p.Pending = append(p.Pending, layout.Range{First: p.Next, Next: next.Index})
	default:
		return // they stay live, which loses nothing
	}
	p.liveDone(next)
}

// lag returns how many messages before the index end are not done.
func (p *progress) lag(end uint64) uint64 {
	n := max(end, p.Next) - p.Next
	for _, r := range p.Pending {
		n += r.Next - r.First
	}
	return n
}
