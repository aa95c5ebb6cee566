package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

const (
	cutDir    = "cut"
	chunkSize = 256 << 10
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
}

// Recover seals the queue at its last whole frame. The caller holds the appender's lock.
// Each step leaves the end where it was, so it may be interrupted anywhere.
func (d *Dir) Recover() (Ending, error) {
	var e Ending
	if err := removeTemps(d.Path); err != nil {
		return e, err
	}
	if err := sys.MakeDir(filepath.Join(d.Path, tailersDir), d.Mode); err != nil {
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

// putAside counts the bytes of a segment from offset on, less the zeros around them, and saves them if it can.
func (d *Dir) putAside(name roll.Name, offset int, r *Recovery) {
	f, err := sys.Open(d.File(name))
	if err != nil {
		return
	}
	defer f.Close()
	from, to, zeros := -1, 0, make([]byte, chunkSize)
	for {
		b, err := f.ReadAt(offset, chunkSize)
		if err != nil || len(b) == 0 {
			break
		}
		if !bytes.Equal(b, zeros[:len(b)]) {
			if from < 0 {
				from = offset + len(b) - len(bytes.TrimLeft(b, "\x00"))
			}
			to = offset + len(bytes.TrimRight(b, "\x00"))
		}
		offset += len(b)
	}
	if from < 0 {
		return
	}
	r.CutBytes += int64(to - from)
	path := filepath.Join(d.Path, cutDir, fmt.Sprintf("%v.%d.%s", name, from, rand.Text()[:4]))
	if sys.MakeDir(filepath.Dir(path), d.Mode) != nil {
		return
	}
	out, err := sys.Create(path, d.Mode)
	if err != nil {
		return
	}
	defer out.Close()
	if copyRange(out, 0, f, from, to) != nil || out.Sync() != nil || sys.SyncDir(filepath.Dir(path)) != nil {
		_ = sys.Remove(path)
		return
	}
	r.CutFiles = append(r.CutFiles, path)
}

func copyRange(dst *sys.File, at int, src *sys.File, from, to int) error {
	for ; from < to; from, at = from+chunkSize, at+chunkSize {
		b, err := src.ReadAt(from, min(chunkSize, to-from))
		if err == nil {
			err = dst.WriteAt(b, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// seal makes the parts durable, and ends the epoch with the last.
func (d *Dir) seal(parts []unsynced) error {
	var tails []Tail
	for i, part := range parts {
		s, err := d.openSegment(part.name, sys.OpenWritable)
		if err != nil {
			return err
		}
		defer s.Close()
		if s.Mark.Sealed { // its appender may have died before that mark was synced
			if err := copyRange(s.File, 0, s.File, 0, layout.HeadSize); err != nil {
				return err
			}
			if err := s.Sync(); err != nil {
				return err
			}
			continue
		}
		tail := Tail{&Writer{Segment: s, listed: true}, layout.Mark{Place: part.to, Sealed: true}}
		if err := tail.rewrite(part); err != nil {
			return err
		}
		if i == len(parts)-1 {
			if tail, err = tail.End(part.to, layout.Link{}); err != nil {
				return err
			}
		}
		tails = append(tails, tail)
	}
	return Flush(tails)
}

// rewrite writes the part again and rebuilds its index. After a failed sync, Linux
// takes pages for clean that never reached the disk, so a sync alone would not do.
func (w *Writer) rewrite(part unsynced) error {
	size := part.to.Offset + layout.EndFrameSize
	if size > w.Capacity {
		return w.Damage(part.to, "the frames leave no room for the end frame")
	}
	table := layout.EntryOffset(layout.Entries(w.Capacity))
	if err := w.File.Reserve(0, table); err != nil {
		return err
	}
	if err := w.File.Reserve(part.from.Offset, size); err != nil {
		return err
	}
	if !w.Marked() { // a power cut may have kept the header and not its copy
		if err := w.WriteAt(w.Head(), 0); err != nil {
			return err
		}
	}
	w.reserved.Store(int64(size))
	if err := w.Map(w.Capacity, true); err != nil {
		return err
	}
	sys.PageSize(w.Mem, 0, false)
	var walkErr error
	err := sys.Guard(func() {
		first := part.from.Offset / layout.Stride
		if p, ok := w.entry(first); ok && p.Offset < part.from.Offset {
			first++
		}
		clear(w.Mem[layout.EntryOffset(first):table])
		w.entered = first * layout.Stride
		_, _, _, walkErr = w.walk(part.from, func(f *layout.Frame) { w.Enter(f.Place) })
	})
	if err = errors.Join(err, walkErr); err != nil {
		return fmt.Errorf("%q: %w", w.Path(), err)
	}
	if err := copyRange(w.File, 0, w.File, 0, table); err != nil {
		return err
	}
	return copyRange(w.File, part.from.Offset, w.File, part.from.Offset, size)
}
