package appender

import (
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// An appender that begins at fastStartRate, in bytes a second, gets huge pages before it has written one.
const fastStartRate = 32 << 20

// choosePageSize switches between small and huge pages as the rate changes, and reports whether they are huge.
// A sync writes a changed page whole. With half a huge page's worth or more between syncs, that is at most three times what was appended.
func (a *Appender) choosePageSize(at position) bool {
	huge, r := a.progress.hugePages.Load(), &a.supply.rate
	secondOver := r.update(at.total(), int(a.progress.flushes.Load()))
	fastStart := a.progress.flushes.Load() == 0 && r.last.bytes == 0 && r.bytesPerSecond() >= fastStartRate
	switch {
	case !huge && a.segmentSize >= sys.HugePage && (fastStart || r.current.bytes/(r.current.flushes+1) >= sys.HugePage):
		a.progress.hugePages.Store(true)
		return true
	case secondOver && huge && r.last.bytes/max(r.last.flushes, 1) < sys.HugePage/2:
		a.progress.hugePages.Store(false)
		a.switchToSmallPages(at.Writer)
		return false
	case secondOver && r.last.bytes < busyRate:
		a.discardNamedSpare()
	}
	return huge
}

const splitTries = 8

// switchToSmallPages takes the huge pages that no append has reached out of memory, and splits the one that appends are in.
// It does that by zeroing the file behind the last frame, where there are only zeros.
// Otherwise each sync of a short message would write 2 MiB.
func (a *Appender) switchToSmallPages(w *segment.Writer) {
	_ = a.discardSpare() // a failure is kept
	// Appends go on while the pages further ahead are dropped.
	a.lock.Lock()
	if a.segment != w {
		a.lock.Unlock()
		return
	}
	a.fast.interrupt()
	w.UseHugePages(0, false)
	offset := a.out.At.Offset
	w.ForgetPages(segment.PageEnd(offset+minAhead, true), a.lock.Unlock)

	// The kernel splits only a clean page. So the page is written first, and again if an append has come meanwhile.
	// Appends wait for the split, and for the write only if they have changed the page in each of several tries.
	for try := 1; ; try++ {
		err := w.CleanPage(offset)
		a.lock.Lock()
		changed, current := a.out.At.Offset != offset, a.segment == w
		if offset = a.out.At.Offset; err == nil && current && changed && try == splitTries {
			err, changed = w.CleanPage(offset), false
		}
		if err != nil {
			_ = a.fail(err) // a sync would not hear of this error again
		} else if current && !changed {
			w.ForgetPages(offset, func() {})
		}
		a.lock.Unlock()
		if err != nil || !current || !changed {
			return
		}
	}
}
