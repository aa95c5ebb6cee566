package store

import (
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// skim steps quickly over sound frames of one message, as far as allowed. It leaves all else, faults too, to FrameAt.
func skim(run layout.Run, p layout.Place, allowed func(layout.Place) bool) layout.Place {
	_ = sys.Guard(func() {
		var msgs [32]layout.Message
		for size, after := len(msgs), p; size > 0; {
			if n := run.Take(&after, msgs[:size]); n > 0 && allowed(after) {
				p = after
			} else { // too far, or none: try fewer
				run.Next, after, size = p.Index, p, n/4
			}
		}
	})
	return p
}

// skimStride skims from behind f to the end of its stride, over frames that have no index entry.
func (s *Segment) skimStride(f *layout.Frame) layout.Place {
	p, end := f.After(), roundUp(f.Offset+1, layout.Stride)
	if f.Kind != layout.KindMessage || p.Offset >= end {
		return p
	}
	run := layout.Run{Mem: s.Mem[:min(end, len(s.Mem))], Next: p.Index, Salt: s.Salt}
	return skim(run, p, func(layout.Place) bool { return true })
}

// walk goes from p up to the end frame, which it returns, or the end of the queue. It visits at least the first frame of each stride.
func (s *Segment) walk(p layout.Place, visit func(*layout.Frame)) (end layout.Place, f layout.Frame, ended bool, err error) {
	for {
		if ended, err = s.FrameAt(p, &f); !ended || f.Kind == layout.KindEnd {
			return p, f, ended, err
		}
		visit(&f)
		p = s.skimStride(&f)
	}
}
