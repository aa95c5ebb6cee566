package store

import (
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
)

// Reader walks a queue's frames across its segments. The zero Reader is nowhere, and may be closed.
type Reader struct {
	Seg *segment.Segment
	At  layout.Place // its index jumps where segments were deleted

	dir         *Dir
	durableOnly bool
	before      bool // a seek stopped before a sound frame that holds its goal
}

// Close lets go of the reader's segment.
func (r *Reader) Close() {
	if r.Seg != nil {
		r.Seg.Close()
	}
}

// SetDurableOnly makes the queue end, for this reader, at the durable mark.
func (r *Reader) SetDurableOnly(on bool) { r.durableOnly = on }

// fastPath returns the fast path from index next on. It covers only frames that this reader may take without another check.
func (r *Reader) fastPath(next uint64) layout.Run {
	s := r.Seg
	run := s.Run(r.At, next)
	if next < s.EpochFirst { // a later frame may have another epoch
		run.Limit(0)
	} else if r.durableOnly && !s.FullyDurable {
		run.Limit(s.Mark.End())
	}
	return run
}

// Peek reads the next frame into f, or reports false at the end of the queue. It steps over end frames, and no others.
func (r *Reader) Peek(f *layout.Frame) (bool, error) {
	for {
		ok, err := r.Seg.FrameAt(r.At, f)
		if ok && r.durableOnly && !r.Seg.Durable(r.At.Offset) {
			err = r.Seg.Probe()
			ok = r.Seg.FullyDurable
		}
		if !ok {
			if err != nil && IsDamage(err) && r.skipTrimmed() {
				continue
			}
			return false, err
		}
		if f.Kind != layout.KindEnd {
			return true, nil
		}
		next, at, err := r.dir.successor(r.Seg, f)
		if next == nil {
			return false, err
		}
		r.Seg.Leave()
		r.Seg, r.At = next, at
	}
}

// skipTrimmed moves to the oldest message, and reports true, if a trim has deleted the one that the reader is at.
// On a full disk a trim makes holes in a segment before it deletes it, and to a reader that is still there those look like damage.
func (r *Reader) skipTrimmed() bool {
	if r.dir.only != "" || !r.Seg.Deleted() {
		return false
	}
	oldest, err := r.dir.View().Seek(Start, &Reader{})
	if err != nil {
		return false
	}
	if oldest.Seg.Queue != r.Seg.Queue || oldest.At.Index <= r.At.Index {
		oldest.Close()
		return false
	}
	r.Seg.Leave()
	r.Seg, r.At = oldest.Seg, oldest.At
	return true
}

// Spot describes the place of a Reader, for code that knows nothing of frames.
type Spot struct {
	Queue   core.ID
	Epoch   uint64
	Index   uint64 // of the next frame's first message
	Segment uint64 // the number in the file's name
	Offset  int
}

// Spot returns where the reader is.
func (r *Reader) Spot() Spot {
	return Spot{r.Seg.Queue, r.Seg.Epoch, r.At.Index, r.Seg.Name.Number, r.At.Offset}
}

// NextTime returns the time of the next message. If that cannot be read, it returns LastTime.
func (r *Reader) NextTime() time.Time {
	if next, _ := r.nextStamp(); next.found {
		return time.Unix(0, next.time)
	}
	return r.LastTime()
}

// LastTime returns a time that no earlier message of the segment is after, and no later one before.
func (r *Reader) LastTime() time.Time { return time.Unix(0, r.At.Time) }

// AppenderAlive reports whether an appender holds the reader's segment.
func (r *Reader) AppenderAlive() bool { return r.Seg.LockedByOther() }
