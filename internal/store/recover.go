package store

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// Recovery says what an appender found when it opened the queue.
type Recovery struct {
	// Unclean is true when the appender before did not close.
	Unclean bool
	// CutBytes counts the bytes behind the last whole frame: an append that never returned, or what a power cut tore.
	CutBytes int64
	// CutFiles are where those bytes were put aside, if there was room.
	CutFiles []string
}

// Ending is where a sealed queue ends. For a new queue only the id is set.
type Ending struct {
	Queue  core.ID
	Name   roll.Name // of the last segment
	Epoch  uint64
	Next   uint64
	Millis int64
	Recovery
}

// unsynced is the part of a segment that lies above its mark and follows on from it.
type unsynced struct {
	name     roll.Name
	from, to layout.Place
	ended    bool // an end frame lies at to
	final    bool // and it ends the epoch
}

// Recover seals the queue at its last whole frame. The caller holds the appender's lock.
// Each step leaves the end where it was, so it may be interrupted anywhere.
func (d *Dir) Recover() (Ending, error) {
	var e Ending
	if err := removeTemps(d.Path); err != nil {
		return e, err
	}
	if err := d.Access.MakeDir(filepath.Join(d.Path, tailersDir)); err != nil {
		return e, err
	}
	names, err := d.Segments()
	if errors.Is(err, core.ErrNoQueue) {
		_, err = rand.Read(e.Queue[:])
		return e, err
	} else if err != nil {
		return e, err
	}
	defer d.forget()
	parts, err := d.survey(names, &e)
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
	return e, d.seal(parts)
}

// survey walks from the last durable mark to the end of the queue, by a tailer's own rules, and changes nothing.
func (d *Dir) survey(names []roll.Name, e *Ending) (parts []unsynced, err error) {
	last, err := d.LastMarked(names)
	if err != nil {
		return nil, err
	}
	s, err := d.openMapped(names[max(last, 0)])
	if err != nil {
		return nil, err
	}
	for {
		part := unsynced{name: s.Name, from: s.Start()}
		if s.Marked() {
			part.from = s.Mark.Place
		}
		var next *Segment
		var f layout.Frame
		part.to, f, part.ended, err = s.walk(part.from, func(*layout.Frame) {})
		if part.ended {
			part.final = !f.Link.Follows
			next, err = s.successor(&f)
		}
		s.Close()
		parts = append(parts, part)
		if next == nil {
			*e = Ending{s.Queue, s.Name, s.Epoch, part.to.Index, s.Millis(part.to), Recovery{Unclean: !s.Mark.Sealed}}
			return parts, err
		}
		s = next
	}
}
