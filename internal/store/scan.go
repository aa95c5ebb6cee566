package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// progressStep is how many bytes a scan reads between looks at its context.
const progressStep = 4 << 20

// Scan reads every frame and index entry of a queue, and goes on behind damage.
// A torn tail above the mark is not damage: the scan ends there, as a tailer would.
type Scan struct {
	// Each of these may be nil. An error from one ends the scan.
	OnSegment func(*segment.Segment) error
	OnFrame   func(*segment.Segment, *layout.Frame) error
	OnDamage  func(*core.DamageError) error
	Progress  func(done, total int64)

	// Run fills these in.
	Segments int
	Messages uint64
	Bytes    int64
	Gaps     []*core.GapError
	Next     uint64 // the index at which the queue ends, counting what is known to be lost

	ctx         context.Context
	dir         *Dir
	done, total int64
	last        *segment.Segment  // the latest that could be read
	link        linkState         // what its end frame says
	open        *core.DamageError // damage whose end is not known yet
	pager       segment.Pager
}

// Run scans the queue.
func (c *Scan) Run(ctx context.Context, d *Dir) error {
	names, err := d.Segments()
	if err != nil {
		return err
	}
	sizes, total, err := d.Sizes(names)
	if err != nil {
		return err
	}
	marked, err := d.LastMarked(names)
	if err != nil {
		return err
	}
	c.ctx, c.dir, c.total, c.link = ctx, d, total, linkNone
	defer c.setLast(nil)
	for i, more := 0, true; more && i < len(names); i++ {
		if err := c.progress(0); err != nil {
			return err
		}
		if more, err = c.segment(names[i], i < marked, i == len(names)-1); err != nil {
			return err
		}
		c.done += sizes[i]
	}
	c.done = total
	return errors.Join(c.resume(c.Next), c.progress(0))
}

func (c *Scan) progress(offset int) error {
	if c.Progress != nil {
		c.Progress(min(c.done+int64(offset), c.total), c.total)
	}
	return c.ctx.Err()
}

// report tells of damage that costs no message.
func (c *Scan) report(s *segment.Segment, offset int, reason string) error {
	return c.tell(&core.DamageError{File: s.Path(), Offset: int64(offset), First: c.Next, Next: c.Next, Reason: reason})
}

// lose notes damage that costs the messages from here up to the next that can be read.
func (c *Scan) lose(damage *core.DamageError) error {
	if c.open != nil && c.open.File == damage.File {
		return nil
	}
	err := c.resume(c.Next)
	damage.First, c.open = c.Next, damage
	return err
}

// resume ends any open damage at index.
func (c *Scan) resume(index uint64) error {
	damage := c.open
	if c.open, c.Next = nil, index; damage == nil {
		return nil
	}
	damage.Next = index
	return c.tell(damage)
}

func (c *Scan) tell(damage *core.DamageError) error {
	if c.OnDamage == nil {
		return nil
	}
	return c.OnDamage(damage)
}

func (c *Scan) setLast(s *segment.Segment) {
	if c.last != nil {
		c.last.Close()
	}
	c.last = s
}

// segment scans one segment, and reports whether the queue goes on after it. If whole is set, a later segment has a mark.
func (c *Scan) segment(name roll.Name, whole, newest bool) (more bool, err error) {
	s, err := c.dir.openMapped(name)
	damage, unreadable := errors.AsType[*core.DamageError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist): // trimmed just now
		return true, nil
	case unreadable && (crossing{link: c.link, next: nextUnreadable}).decide() == endsHere:
		return false, nil
	case unreadable:
		if s = c.dir.salvage(name); s == nil {
			return true, c.lose(damage)
		}
	case err != nil:
		return false, err
	}
	s.LaterMarked, s.FullyDurable = nil, whole || unreadable && !s.Marked()
	if enter, more, err := c.cross(s); !enter || err != nil {
		s.Close()
		return more, err
	}
	c.setLast(s)
	if err = c.resume(s.First); err == nil {
		err = c.head(s, damage)
	}
	if err == nil && c.OnSegment != nil {
		err = c.OnSegment(s)
	}
	if err != nil {
		return false, err
	}
	c.Segments++
	end, ended, err := c.frames(s)
	if c.link = linkNone; err != nil || !ended {
		return c.open != nil, err
	}
	if c.link = linkOf(s, &end); !newest {
		return true, nil
	}
	next, _, err := c.dir.successor(s, &end)
	if damage, ok := errors.AsType[*core.DamageError](err); ok {
		return false, c.lose(damage)
	} else if next != nil { // begun since the scan was
		next.Close()
	}
	return false, err
}

// cross notes any damage between the last segment and s. It reports whether to scan s and, if not, whether to go on behind it.
func (c *Scan) cross(s *segment.Segment) (enter, more bool, err error) {
	if c.last == nil {
		return true, true, nil
	}
	facts := newCrossing(c.last, c.Next, c.link, s)
	reason := mismatch(c.last, c.Next, s)
	switch verdict := facts.decide(); {
	case verdict == endsHere:
		return false, false, nil
	case facts.next == nextForeign:
		return false, true, c.lose(&core.DamageError{File: s.Path(), Reason: reason})
	case verdict == goesOn, c.open != nil, facts.gone: // damage explains a gap, and so does a trim that overtook the scan
		return true, true, nil
	case verdict == goesOnAfterGap:
		reason = fmt.Sprintf("the segments between number %d and this one are missing", c.last.Number)
	}
	return true, true, c.lose(&core.DamageError{File: s.Path(), Reason: reason})
}

// head reports damage to the header, its copy and the marks, none of which costs a message here.
func (c *Scan) head(s *segment.Segment, damage *core.DamageError) error {
	if damage != nil {
		return c.report(s, int(damage.Offset), damage.Reason)
	}
	head, err := s.ReadAt(0, layout.HeadSize)
	if err != nil || len(head) < layout.HeadSize {
		return err
	}
	// Unsound twice, since the appender may have been writing it once.
	if _, slot, bad := s.ParseMark(head); bad > 0 && s.BadMarks > 0 {
		err = c.report(s, layout.MarkOffset(1-slot), "a durable mark fails its checksum")
	}
	at := layout.HeaderCopies(s.Size)[0]
	if h, copyErr := layout.ParseHeader(head[at:]); err == nil && (s.Marked() || s.FullyDurable) && (copyErr != nil || h != s.Header) {
		err = c.report(s, at, "the copy of the segment header is damaged")
	}
	return err
}

// frames scans a segment's frames, and returns its end frame if it gets there.
func (c *Scan) frames(s *segment.Segment) (f layout.Frame, ended bool, err error) {
	index := indexCheck{scan: c, seg: s}
	for p, reported := s.Start(), 0; ; {
		c.pager.Reached(s, p.Offset)
		var ok bool
		if ok, err = s.FrameAt(p, &f); ok && f.Kind == layout.KindBatch && !addsUp(&f) {
			err = s.Damage(p, layout.ErrBody.Error())
		}
		if damage, damaged := errors.AsType[*core.DamageError](err); damaged {
			if err := c.lose(damage); err != nil {
				return f, false, err
			}
			if p, ok = s.Behind(p); !ok {
				return f, false, nil
			}
			c.Next, index.next = p.Index, layout.Entries(p.Offset)
			continue
		}
		if !ok {
			return f, false, err
		}
		if err = c.resume(f.Index); err == nil {
			err = index.check(&f)
		}
		if err == nil && c.OnFrame != nil {
			err = c.OnFrame(s, &f)
		}
		if p = c.count(s, &f); err == nil && p.Offset-reported > progressStep {
			reported = p.Offset
			err = c.progress(s.FileOffset(p.Offset))
		}
		if c.Next = p.Index; err != nil || f.Kind == layout.KindEnd {
			return f, err == nil, err
		}
	}
}

// count adds up f and, if nobody wants to see them, the plain frames that follow. It returns the place behind them.
func (c *Scan) count(s *segment.Segment, f *layout.Frame) layout.Place {
	p := f.After()
	if c.OnFrame == nil {
		p = s.SkimStride(f)
	}
	if c.Bytes += int64(p.Offset - f.Offset); f.Kind == layout.KindGap {
		c.Gaps = append(c.Gaps, &core.GapError{First: f.Index, Next: p.Index, Repaired: true})
	} else {
		c.Messages += p.Index - f.Index
	}
	return p
}

func addsUp(f *layout.Frame) (ok bool) {
	_ = sys.Guard(func() { ok = layout.AddsUp(layout.Messages(f.Body), f.Count) })
	return ok
}
