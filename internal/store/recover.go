package store

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// Recovery says what an appender found when it opened the queue. Its fields are those of appender.Recovery.
type Recovery struct {
	Unclean  bool
	CutBytes int64
	CutFiles []string
}

// Ending is where a queue ends. For a new queue only Header.Queue and Checkpoints are set.
type Ending struct {
	Header      layout.Header // of the last segment
	Name        roll.Name
	End         layout.Place // behind its last whole frame
	Checkpoints *Checkpoints
	Recovery
}

// remainder is the part of a segment that lies above its mark and follows on from it.
type remainder struct {
	name     roll.Name
	from, to layout.Place
	replay   layout.Place // for its mark
	ended    bool         // an end frame lies at to
	final    bool         // and it ends the epoch

	// restated holds the checkpoints that a segment without a mark has of its own.
	// It lacks some if the appender died while it was writing them at the segment's start.
	restated *Checkpoints
}

// Recover seals the queue at its last whole frame. The caller holds the appender's lock.
// Each step leaves the end where it was, so it may be interrupted anywhere. After an error, Recovery holds what it had found.
func (d *Dir) Recover() (Ending, error) {
	if err := removeTemps(d.Path); err != nil {
		return Ending{}, err
	}
	if err := d.Access.MakeDir(filepath.Join(d.Path, tailersDir)); err != nil {
		return Ending{}, err
	}
	names, err := d.Segments()
	if errors.Is(err, core.ErrNoQueue) {
		e := Ending{Checkpoints: &Checkpoints{}}
		_, err = rand.Read(e.Header.Queue[:])
		return e, err
	} else if err != nil {
		return Ending{}, err
	}
	defer d.forget()
	e, parts, err := d.survey(names)
	if err != nil {
		return e, err
	}
	if last := parts[len(parts)-1]; e.Unclean {
		if last.ended {
			last.to.Offset += layout.EndFrameSize
		}
		d.putAside(last.name, last.to.Offset, &e.Recovery)
	}
	for _, name := range slices.Backward(names[after(names, e.Name.Number):]) {
		d.putAside(name, layout.HeadSize, &e.Recovery)
		if err := sys.Remove(d.File(name)); err != nil {
			return e, err
		}
	}
	if err := sys.SyncDir(d.Path); err != nil {
		return e, err
	}
	return e, d.seal(parts, e.Checkpoints)
}

// survey walks from the last durable mark to the end of the queue, by a tailer's own rules, and changes nothing.
func (d *Dir) survey(names []roll.Name) (e Ending, parts []remainder, err error) {
	last, err := d.LastMarked(names)
	if err != nil {
		return e, nil, err
	}
	s, err := d.openMapped(names[max(last, 0)])
	if err != nil {
		return e, nil, err
	}
	e.Checkpoints = &Checkpoints{}
	for {
		part, end, err := surveySegment(s, e.Checkpoints)
		var next *segment.Segment
		if err == nil && part.ended {
			next, _, err = d.successor(s, &end)
		}
		s.Close()
		parts = append(parts, part)
		if next == nil {
			e.Header, e.Name, e.End, e.Unclean = s.Header, s.Name, part.to, !s.Mark.Sealed
			return e, parts, err
		}
		s = next
	}
}

// surveySegment walks to the end of s, and brings the checkpoints up to there. It returns the end frame, if there is one.
func surveySegment(s *segment.Segment, checkpoints *Checkpoints) (part remainder, end layout.Frame, err error) {
	part = remainder{name: s.Name, from: s.Start(), replay: s.Mark.Replay}
	if s.Marked() {
		part.from = s.Mark.Place
		*checkpoints = Checkpoints{} // the mark leads to them all
	} else {
		part.restated = &Checkpoints{}
	}
	start := part.from
	if part.replay.Offset != 0 {
		start = part.replay
	}
	var changeErr error
	part.to, end, part.ended, err = s.Walk(start, func(f *layout.Frame) {
		if changeErr == nil {
			changeErr = checkpoints.applyFrame(s, f)
		}
		if changeErr == nil && part.restated != nil {
			changeErr = part.restated.applyFrame(s, f)
		}
	})
	if part.to.Offset == part.from.Offset {
		part.to = part.from // which has the mark's time
	}
	if part.replay.Offset == 0 && checkpoints.Len() > 0 {
		part.replay = layout.Place{Offset: part.from.Offset, Index: part.from.Index}
	}
	part.final = part.ended && !end.Link.Follows
	return part, end, errors.Join(changeErr, err)
}

// seal makes the parts durable, and ends the epoch with the last.
func (d *Dir) seal(parts []remainder, checkpoints *Checkpoints) error {
	var tails []segment.Tail
	for i, part := range parts {
		s, err := d.openSegment(part.name, sys.OpenWritable)
		if err != nil {
			return err
		}
		defer s.Close()
		if s.Mark.Sealed { // its appender may have died before that mark was synced
			if err := sys.Copy(s.File, 0, s.File, 0, layout.HeadSize); err != nil {
				return err
			}
			if err := s.Sync(); err != nil {
				return err
			}
			continue
		}
		w, err := segment.Reopen(s, part.from, part.to)
		if err != nil {
			return err
		}
		if part.restated != nil && !part.ended {
			if err := checkpoints.restateExcept(part.restated, w, &part.to); err != nil {
				return err
			}
		}
		tail := segment.Tail{Writer: w, Upto: layout.Mark{Place: part.to, Sealed: true, Replay: part.replay}}
		// An end frame that is final already stays: a tailer may be waiting at it, and would take a half-rewritten one for damage.
		if i == len(parts)-1 && !part.final {
			if tail, err = w.End(tail.Upto, layout.Link{}); err != nil {
				return err
			}
		}
		tails = append(tails, tail)
	}
	return d.Flush(tails)
}
