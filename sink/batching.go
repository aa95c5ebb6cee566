package sink

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/chronq/chronq/internal/layout"
)

const (
	// prefixBytes is the size of the length before each message, as a BatchAppender writes it.
	prefixBytes = layout.PrefixSize

	// Another core read a parcel's buffer last, and a locked instruction waits for the cache lines
	// just written to come back from there. So each claimBytes, the writer asks for those claimAhead further on.
	claimBytes, claimAhead = 512, 2048
)

// parcel is a batch on its way: first filled, then sent, in parts if it was halved.
type parcel struct {
	data   []byte // the messages, each behind its length
	first  uint64 // the index of the first
	count  int
	oldest time.Time // when the first began to wait

	msgs []Message // a Forwarder's views of data
	done int       // how many, from the front, are delivered or given up
	ends []int     // where halving cut it, nearest cut last
}

// add appends a copy of msg, and returns it.
func (p *parcel) add(msg []byte) []byte {
	at := len(p.data)
	end := at + prefixBytes + len(msg)
	p.data = slices.Grow(p.data, end-at)[:end]
	p.count++
	room := p.data[at:end:end]
	if at^end >= claimBytes {
		claim(&room[0])
	}
	binary.LittleEndian.PutUint32(room, uint32(len(msg)))
	copy(room[prefixBytes:], msg)
	return room[prefixBytes:]
}

// part returns how many messages the next attempt carries, starting at p.done.
func (p *parcel) part() int {
	if len(p.ends) == 0 {
		return p.count - p.done
	}
	return p.ends[len(p.ends)-1] - p.done
}

func (p *parcel) halve() { p.ends = append(p.ends, p.done+p.part()/2) }

func (p *parcel) advance(n int) {
	p.done += n
	for len(p.ends) > 0 && p.ends[len(p.ends)-1] <= p.done {
		p.ends = p.ends[:len(p.ends)-1]
	}
}

func (p *parcel) finished() bool { return p.done == p.count }

// batching decides when a parcel goes.
type batching struct {
	maxCount  int
	maxBytes  int // counting the prefixes
	buffering time.Duration
	eager     bool // the first message has yet to go, and goes at once
	onEmpty   func()
}

// fits reports whether msg may join p. One message always fits, whatever its size.
func (b *batching) fits(p *parcel, msg []byte) bool {
	return len(p.data)+prefixBytes+len(msg) <= b.maxBytes || p.count == 0
}

func (b *batching) full(p *parcel) bool {
	return p.count >= b.maxCount || len(p.data) >= b.maxBytes || b.eager
}

// dueIn returns how much longer p, which is not full, may wait for more.
func (b *batching) dueIn(p *parcel) time.Duration {
	if b.buffering == 0 {
		return 0
	}
	return b.buffering - time.Since(p.oldest)
}

// emptyIn returns how long to wait for a first message before onEmpty is called.
func (b *batching) emptyIn() time.Duration {
	if b.onEmpty == nil {
		return forever
	}
	return b.buffering
}

// empty clears p for reuse. It lets go of a buffer that an outsize message made large.
func (b *batching) empty(p *parcel) {
	if cap(p.data)/2 > b.maxBytes {
		*p = parcel{}
	}
	*p = parcel{data: p.data[:0], msgs: p.msgs[:0], ends: p.ends[:0]}
}
