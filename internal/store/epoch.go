package store

import (
	"errors"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

const (
	// smallSegment is the most bytes of frames that a new epoch copies in order to go on in the same segment.
	smallSegment = 64 << 10
	// setbackTolerance is how far the clock may go back before times follow it. Until then they stand still.
	setbackTolerance = int64(time.Second)
)

// FollowClock returns the time for a frame, given the clock and the time of the frame before it in a segment with header h.
// If setback is true, the time is earlier than that one, so the frame must start a segment with one more setback.
func FollowClock(h *layout.Header, last, now int64) (at int64, setback bool) {
	if now < last-setbackTolerance && h.Setbacks < layout.MaxSetbacks {
		return now, true
	}
	return max(now, last), false
}

// EpochOptions say how an epoch starts.
type EpochOptions struct {
	Now         int64 // the clock
	Cycle       roll.Cycle
	SegmentSize int
	// MayContinue says whether a small last segment that began at the given time may go on. If it is nil, none may.
	MayContinue func(began time.Time) bool
}

// StartEpoch begins a new epoch behind the ending that Recover found, durably, and returns the segment to write to.
//
// An epoch starts in a new file with a new salt, so a frame that was cut can never come back. If the last segment is small, the new
// file starts with a copy of its messages and replaces it. So a job that opens the queue again and again leaves few files.
func (d *Dir) StartEpoch(e Ending, o EpochOptions) (segment.Tail, error) {
	now, setback := o.Now, false
	if e.Name.Number > 0 {
		now, setback = FollowClock(&e.Header, e.End.Time, o.Now)
	}
	h := layout.Header{
		Queue: e.Header.Queue, Number: e.Name.Number + 1, First: e.End.Index, BaseTime: now, Setbacks: e.Header.Setbacks,
		Epoch: layout.NextEpoch(e.Header.Queue, e.Header.Epoch, now), EpochFirst: e.End.Index,
	}
	if setback {
		h.Setbacks++
	}
	start, _ := o.Cycle.Period(time.Unix(0, now))
	name := roll.NewName(h.Number, start)

	var kept []layout.Frame
	if !setback && name.Date == e.Name.Date && e.Header.BaseTime >= layout.Nanos(start) && e.isSmall(o) {
		if last, frames, release := d.holdForCopy(e.Name); last != nil {
			defer release()
			kept, name, h.Number, h.First = frames, e.Name, last.Number, last.First
			if len(kept) > 0 {
				h.BaseTime = last.BaseTime
			}
		}
	}
	keptSize := 0
	for i := range kept {
		keptSize += kept[i].CopySize()
	}
	w, err := d.Prepare(Capacity(o.SegmentSize, e.Checkpoints, keptSize))
	if err != nil {
		return segment.Tail{}, err
	}
	tail, err := fillFirstSegment(w, h, kept, e.Checkpoints)
	if err == nil {
		err = d.GiveName(w, name)
	}
	if err != nil {
		w.Discard()
		return segment.Tail{}, err
	}
	if err := sys.SyncDir(d.Path); err != nil {
		w.Close()
		return segment.Tail{}, err
	}
	w.NameIsDurable = true
	return tail, nil
}

// isSmall reports whether the last segment is worth going on with.
func (e *Ending) isSmall(o EpochOptions) bool {
	h := &e.Header
	used, restated := e.End.Offset-h.Start().Offset, e.Checkpoints.Size()
	room := layout.Room(o.SegmentSize) - layout.FramesStart(o.SegmentSize)
	switch {
	case h.V1 || h.Compressed || o.MayContinue == nil || used > restated+min(smallSegment, room/4):
		return false
	case e.End.Index == h.First:
		return true
	}
	return o.MayContinue(time.Unix(0, h.BaseTime))
}

// holdForCopy opens a sealed segment, and keeps trims and compression from replacing it until release is called.
// It returns nil if one of those is at work or the segment cannot be read whole. The new epoch then leaves it as it is.
func (d *Dir) holdForCopy(name roll.Name) (s *segment.Segment, frames []layout.Frame, release func()) {
	lock, err := d.lockTailers(false)
	if err != nil {
		return nil, nil, nil
	}
	if s, err = d.openMapped(name); err == nil {
		if frames, ok := framesToKeep(s); ok {
			return s, frames, func() { s.Close(); lock.Close() }
		}
		s.Close()
	}
	lock.Close()
	return nil, nil, nil
}

// framesToKeep returns what a copy of the sealed segment s starts with: the origins of its messages, and the frames
// that take indexes. They point into s. It reports false if s is damaged.
func framesToKeep(s *segment.Segment) (frames []layout.Frame, ok bool) {
	if s.Compressed { // it may have been compressed since recovery looked
		return nil, false
	}
	origins := s.EarlierOrigins()
	if s.EpochFirst > s.First && len(origins) == 0 {
		return nil, false
	}
	if s.Mark.Index > s.EpochFirst {
		origins = append(origins, s.Origin())
	}
	if s.Mark.Index > s.First {
		frames = append(frames, layout.Frame{Place: s.Start(), Kind: layout.KindOrigins, Body: layout.OriginsBody(origins)})
	}
	var f layout.Frame
	for p := s.Start(); p.Offset < s.Mark.Offset; p = f.After() {
		if ok, _ := s.FrameAt(p, &f); !ok {
			return nil, false
		}
		if f.Changes = nil; f.Count > 0 { // the checkpoints are restated behind them
			frames = append(frames, f)
		}
	}
	return frames, true
}

// fillFirstSegment writes the header, the kept frames, the checkpoints and a mark, and syncs it all.
// So when the file gets its name, that name never leads to less than a marked segment.
func fillFirstSegment(w *segment.Writer, h layout.Header, kept []layout.Frame, checkpoints *Checkpoints) (segment.Tail, error) {
	if err := w.SetHeader(h); err != nil {
		return segment.Tail{}, err
	}
	m := layout.Mark{Place: w.Start()}
	for i := range kept {
		m.Time = kept[i].Time
		if err := w.Append(&m.Place, &kept[i]); err != nil {
			return segment.Tail{}, err
		}
	}
	if err := errors.Join(checkpoints.Restate(w, &m), w.WriteIndex()); err != nil {
		return segment.Tail{}, err
	}
	tail := segment.Tail{Writer: w, Upto: m}
	if err := tail.MoveMark(); err != nil {
		return segment.Tail{}, err
	}
	return tail, w.Sync()
}
