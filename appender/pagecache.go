package appender

import (
	"sync"

	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// A page that the kernel has not handed out lately is slow to get: it must be reclaimed from the page cache or, in a virtual
// machine, asked of the host, which takes milliseconds for a huge one. A page that was just freed is ready at once.
// So once pages come slowly, or the queue has its share of the page cache, the appender gives back its oldest durable page for each that it takes.

// keptBytes returns how much stays cached behind the last append, for tailers. Only supplyPages calls it.
func (a *Appender) keptBytes() int {
	if a.supply.pagesAreScarce() { // a second's worth, so that the cache stops growing within seconds at any rate
		return min(max(a.supply.rate.recentBytes(), 4*sys.HugePage), a.maxScarceKeptBytes())
	}
	return a.pageCache / 8 * 5
}

// The methods below return fractions of the limit that WithPageCache sets.

func (o *options) maxScarceKeptBytes() int { return o.pageCache / 16 }

// earlySyncBytes returns how much is written before a sync starts early, so that there are pages to give back.
func (o *options) earlySyncBytes() int { return o.pageCache / 32 }

func (o *options) maxAheadBytes() int     { return min(o.pageCache/8, 32<<20) }
func (o *options) maxUndurableBytes() int { return o.pageCache / 4 * 3 }

// pageCache lists the durable parts of segments that the appender has not given back yet.
type pageCache struct {
	mu    sync.Mutex
	spans []cachedSpan // oldest first

	// Only supplyPages uses these.
	dropped  int             // the total that was given back
	previous *segment.Writer // the last segment that was given back whole
	warm     *sys.Reservoir  // from WithWarmPages; nil without it, and once it is used up
}

type cachedSpan struct {
	writer   *segment.Writer
	from, to int
	sealed   bool
}

// addDurable notes what a flush has made durable.
func (c *pageCache) addDurable(tails []segment.Tail) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range tails {
		if n := len(c.spans); n == 0 || c.spans[n-1].writer != t.Writer {
			c.spans = append(c.spans, cachedSpan{writer: t.Writer})
		}
		last := &c.spans[len(c.spans)-1]
		last.to, last.sealed = t.Upto.Offset, t.Upto.Sealed
	}
}

// takeOldest removes a huge page's worth from the list, or the rest of a sealed segment if that is less.
func (c *pageCache) takeOldest() (part cachedSpan, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.spans) == 0 {
		return part, false
	}
	oldest := &c.spans[0]
	part = *oldest
	if oldest.to-oldest.from > sys.HugePage {
		oldest.from += sys.HugePage
		part.to, part.sealed = oldest.from, false
	} else if oldest.sealed {
		c.spans[0] = cachedSpan{}
		c.spans = c.spans[1:]
	} else {
		return part, false
	}
	return part, true
}

// evictOldest frees about a huge page's worth of memory that lies before the given total, and returns how much. That may be none.
func (c *pageCache) evictOldest(before int) int {
	var part cachedSpan
	ok := c.dropped+sys.HugePage <= before
	if ok {
		part, ok = c.takeOldest()
	}
	switch {
	case !ok:
		return c.warm.Release()
	case part.sealed:
		// A page that a tailer has mapped cannot be dropped, so each segment gets two more tries as a whole.
		if c.previous != nil {
			c.previous.DropPages(0, c.previous.Capacity)
		}
		part.writer.DropPages(0, part.writer.Capacity)
		c.previous = part.writer
	case part.from > 0: // the first page holds the marks and the index, which are written until the segment is sealed
		part.writer.DropPages(part.from, part.to)
	}
	c.dropped += part.to - part.from
	return part.to - part.from
}

// waitIfFarAheadOfDisk keeps the pages that no sync has covered within the limit. The caller holds the lock.
// An appender that is faster than its disk has to wait somewhere; without this the kernel would make it wait, once memory is full.
func (a *Appender) waitIfFarAheadOfDisk() error {
	if a.progress.undurable(a.progress.now()) <= a.maxUndurableBytes() {
		return nil
	}
	return a.requestSync().Wait()
}
