package store

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/roll"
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

// Run returns the run from index next over the part of the segment in which any sound frame is the reader's to take.
func (r *Reader) Run(next uint64) layout.Run {
	s := r.Seg
	run := layout.Run{Mem: s.Mem, Next: next, Header: &s.Header, Epoch: s.OriginOf(next).Epoch}
	if next < s.EpochFirst { // a later frame may have another epoch, so each needs a look of its own
		run.Mem = s.Mem[:0]
	} else if r.durableOnly && !s.Whole {
		run.Mem = s.Mem[:s.Mark.End()]
	}
	return run
}

// Peek reads the next frame into f, or reports false at the end of the queue. It steps over end frames, and no others.
func (r *Reader) Peek(f *layout.Frame) (bool, error) {
	for {
		ok, err := r.Seg.FrameAt(r.At, f)
		if ok && r.durableOnly && !r.Seg.Durable(r.At.Offset) {
			err = r.Seg.Probe()
			ok = r.Seg.Whole
		}
		if !ok {
			return false, err
		}
		if f.Kind != layout.KindEnd {
			return true, nil
		}
		next, at, err := r.dir.successor(r.Seg, f)
		if next == nil {
			return false, err
		}
		r.Seg.Close()
		r.Seg, r.At = next, at
	}
}

// successor opens the segment in which the queue goes on after the end frame of s, and returns the place to go on from.
// It returns nil while there is none.
func (d *Dir) successor(s *segment.Segment, end *layout.Frame) (*segment.Segment, layout.Place, error) {
	next, err := d.following(s, end)
	// The next appender may have replaced s by a copy that goes on. This looks after the next
	// segment was looked for, because that appender may have rolled to it since.
	if !end.Link.Follows && d.only == "" && (next == nil || next.First > end.Index) {
		if longer, at, copyErr := d.continuation(s, end.Index); longer != nil || copyErr != nil {
			if next != nil {
				next.Close()
			}
			return longer, at, copyErr
		}
	}
	if next == nil {
		return nil, layout.Place{}, err
	}
	return next, next.Start(), nil
}

// continuation opens the file that a later epoch has put in the place of s, if there is one, and returns the place of index in it.
func (d *Dir) continuation(s *segment.Segment, index uint64) (*segment.Segment, layout.Place, error) {
	if moved, err := s.Moved(); !moved {
		return nil, layout.Place{}, err
	}
	longer, err := d.openMapped(s.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, layout.Place{}, nil
	} else if err != nil {
		return nil, layout.Place{}, err
	}
	r := Reader{Seg: longer, At: longer.Start(), dir: d}
	if longer.Queue == s.Queue && longer.Epoch > s.Epoch {
		if err = r.skip(AtIndex(index)); err == nil {
			return r.Seg, r.At, nil
		}
	}
	r.Close()
	return nil, layout.Place{}, err
}

// following opens the segment with a later number that comes after the end frame of s, or returns nil while there is none.
func (d *Dir) following(s *segment.Segment, end *layout.Frame) (*segment.Segment, error) {
	link := end.Link
	if d.only != "" {
		return nil, nil
	}
	// Until the end frame is durable, a power cut may have taken the segment that it links to.
	promised := link.Follows && s.Durable(end.Offset)
	name := roll.Name{Number: s.Number + 1, Date: link.Date}
	var next *segment.Segment
	err := fs.ErrNotExist
	if link.Follows {
		next, err = d.openMapped(name)
		if errors.Is(err, fs.ErrNotExist) {
			d.forget()
		}
	}
	for tried := name; errors.Is(err, fs.ErrNotExist); {
		found, ok, listErr := d.next(s.Number)
		switch {
		case listErr != nil:
			return nil, listErr
		case !ok && promised:
			return nil, &core.DamageError{File: d.File(name), First: end.Index, Next: end.Index,
				Reason: fmt.Sprintf("the segment is missing, and with it all from index %d on", end.Index)}
		case !ok:
			return nil, nil
		}
		if next, err = d.openMapped(found); errors.Is(err, fs.ErrNotExist) {
			if found == tried { // listed twice and never there: a broken link
				return nil, err
			}
			tried = found
			d.forget()
		}
	}
	if link.Follows && !promised {
		if IsDamage(err) {
			return nil, nil // a torn roll
		}
		if err == nil && next.Number != name.Number && !next.Marked() {
			next.Close()
			return nil, nil // a lost roll, and a later one that was kept
		}
	}
	if damage, ok := errors.AsType[*core.DamageError](err); ok {
		damage.First, damage.Next = end.Index, max(end.Index, d.firstAfter(s.Number+1))
	}
	if err != nil {
		return nil, err
	}
	last := end.Index
	if !link.Follows && next.First > last {
		if moved, _ := s.Moved(); moved { // a later epoch has gone on in a copy of s
			last = next.First
		}
	}
	if reason := mismatch(s, last, &next.Header); reason != "" {
		defer next.Close()
		return nil, &core.DamageError{File: next.Path(), First: end.Index, Next: end.Index, Reason: reason}
	}
	return next, nil
}

// mismatch says why next cannot come after s, whose indexes end at end, or returns "".
func mismatch(s *segment.Segment, end uint64, next *layout.Header) string {
	switch {
	case next.Queue != s.Queue:
		return "the segment belongs to another queue"
	case next.Epoch < s.Epoch || next.First < end || next.First > end && next.Number == s.Number+1:
		return fmt.Sprintf("the segment starts at index %d of epoch %d, but the one before ends at index %d of epoch %d", next.First, next.Epoch, end, s.Epoch)
	}
	return ""
}

// firstAfter returns the first index of the first readable segment above number, or 0.
func (d *Dir) firstAfter(number uint64) uint64 {
	names, _ := d.Segments()
	defer d.narrow(number)
	for _, name := range names[after(names, number):] {
		if h, err := d.header(name); err == nil {
			return h.First
		}
	}
	return 0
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
	var f layout.Frame
	for {
		if ok, _ := r.Peek(&f); !ok {
			return r.LastTime()
		} else if f.Count > 0 {
			return time.Unix(0, f.Time)
		}
		r.At = f.After()
	}
}

// LastTime returns a time that no earlier message of the segment is after, and no later one before.
func (r *Reader) LastTime() time.Time { return time.Unix(0, r.At.Time) }

// AppenderAlive reports whether an appender holds the reader's segment.
func (r *Reader) AppenderAlive() bool { return r.Seg.LockedByOther() }
