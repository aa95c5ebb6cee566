package appender

import (
	"sync"
	"sync/atomic"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// progress tells the background goroutines how far appends have got, and holds what waits to be flushed.
// Appends report to it on the slow path, so those goroutines seldom need the appender's lock.
//
// A total counts the bytes of all this appender's segments up to some place, so totals keep growing across rolls.
type progress struct {
	mu           sync.Mutex
	latest       segment.Tail // the last report
	lastFullPage layout.Mark  // the last place in that segment whose page appends have left; zero if there is none
	earlier      int          // the total before that segment

	waiting   []segment.Tail // for the next flush, oldest first
	requested int            // the total up to the end of waiting
	spent     []segment.Tail // the slice of the flush before, for reuse

	flushNeedsRetry atomic.Bool  // a flush found the disk full, and has left its tails waiting
	durable         atomic.Int64 // a total
	flushes         atomic.Int64 // how many have begun
	hugePages       atomic.Bool  // supplyPages has chosen huge pages
}

// position is a place in a segment, and the total before that segment.
type position struct {
	segment.Tail
	earlier int
}

func (p position) total() int { return p.earlier + p.Upto.Offset }

// start notes the tail at which the appender opened, which is durable.
func (p *progress) start(t segment.Tail) {
	p.latest, p.requested = t, t.Upto.Offset
	p.durable.Store(int64(p.requested))
}

// report notes how far the segment is written.
func (p *progress) report(t segment.Tail) position {
	page := layout.Stride
	if p.hugePages.Load() {
		page = sys.HugePage
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.Upto.Offset/page > p.latest.Upto.Offset/page {
		p.lastFullPage = p.latest.Upto
	}
	p.latest = t
	return position{t, p.earlier}
}

// now returns the last report.
func (p *progress) now() position {
	p.mu.Lock()
	defer p.mu.Unlock()
	return position{p.latest, p.earlier}
}

// rolled notes that a segment has ended and the next begun. It adds both to the next flush, and returns how many finished segments wait for one.
func (p *progress) rolled(ended, next segment.Tail) (backlog int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(ended)
	p.latest, p.lastFullPage, p.earlier = next, layout.Mark{}, p.earlier+ended.Upto.Offset
	p.add(next)
	return len(p.waiting) - 1
}

// request adds a tail of the current segment to the next flush.
func (p *progress) request(t segment.Tail) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(t)
}

// requestFullPages adds the pages that appends have left to the next flush, and returns the time of the place where they end.
// It does nothing and reports false if there are none in this segment, or if that time is before since.
func (p *progress) requestFullPages(since int64) (at int64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lastFullPage.Offset == 0 || p.lastFullPage.Time < since {
		return 0, false
	}
	if p.earlier+p.lastFullPage.Offset > p.requested {
		p.add(segment.Tail{Writer: p.latest.Writer, Upto: p.lastFullPage})
	}
	return p.lastFullPage.Time, true
}

func (p *progress) add(t segment.Tail) {
	if n := len(p.waiting); n > 0 && p.waiting[n-1].Writer == t.Writer {
		p.waiting = p.waiting[:n-1]
	}
	p.waiting, p.requested = append(p.waiting, t), p.earlier+t.Upto.Offset
}

// take returns what waits to be flushed, and the total at its end. The slice is valid until the next call.
func (p *progress) take() (tails []segment.Tail, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.spent)
	p.waiting, p.spent = p.spent[:0], p.waiting
	return p.spent, p.requested
}

// undurable returns how many bytes up to the position no sync has covered.
func (p *progress) undurable(at position) int { return at.total() - int(p.durable.Load()) }
