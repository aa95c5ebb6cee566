package segment

import (
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// Skim steps quickly over sound frames of one message, as far as allowed. It leaves all else, faults too, to FrameAt.
func Skim(run layout.Run, p layout.Place, allowed func(layout.Place) bool) layout.Place {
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

// SkimStride skims from behind f to the end of its stride, over frames that have no index entry.
func (s *Segment) SkimStride(f *layout.Frame) layout.Place {
	p, end := f.After(), roundUp(f.Offset+1, layout.Stride)
	if f.Kind != layout.KindMessage || p.Offset >= end {
		return p
	}
	run := s.Run(p, p.Index)
	run.Limit(end)
	return Skim(run, p, func(layout.Place) bool { return true })
}

// Walk goes from p up to the end frame, which it returns, or the end of the queue. It visits
// the first frame of each stride, and every frame that is not a single message.
func (s *Segment) Walk(p layout.Place, visit func(*layout.Frame)) (end layout.Place, f layout.Frame, ended bool, err error) {
	for {
		if ended, err = s.FrameAt(p, &f); !ended || f.Kind == layout.KindEnd {
			return p, f, ended, err
		}
		visit(&f)
		p = s.SkimStride(&f)
	}
}
