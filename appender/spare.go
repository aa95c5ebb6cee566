package appender

import (
	"errors"
	"io/fs"
	"sync"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/roll"
)

// spare is the file that the next segment will use. The goroutine supplyPages makes it, so that a roll need not.
type spare struct {
	mu     sync.Mutex // held while the spare is renamed, and while a roll gives any file a segment's name
	writer *segment.Writer
	begun  uint64 // the number of the newest segment that a roll has begun
}

// beginSegment starts the segment that h describes, with room for the checkpoints. It uses the spare if that has the right capacity.
func (a *Appender) beginSegment(h layout.Header, capacity int) (*segment.Writer, error) {
	s := &a.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.writer
	s.writer = nil
	if w != nil && w.Capacity != capacity {
		if err := a.discard(w); err != nil {
			return nil, err
		}
	} else if w != nil {
		if err := a.beginIn(w, h); !errors.Is(err, fs.ErrNotExist) { // else somebody has deleted the spare
			return w, err
		}
	}
	w, err := a.dir.Prepare(capacity)
	if err != nil {
		return nil, err
	}
	return w, a.beginIn(w, h)
}

// beginIn makes the prepared file w the segment that h describes, or discards it.
func (a *Appender) beginIn(w *segment.Writer, h layout.Header) error {
	err := w.MakeRoom(w.Start().Offset + a.checkpoints.Size())
	if err == nil {
		err = w.SetHeader(h)
	}
	if err == nil {
		err = a.dir.GiveName(w, a.nameFor(h.Number, h.BaseTime))
	}
	if err != nil {
		return errors.Join(err, a.discard(w))
	}
	a.spare.begun = h.Number
	return nil
}

// discard deletes a spare. If one with a segment's name stays, no other file may get its number, so the appender fails.
func (a *Appender) discard(w *segment.Writer) error {
	if err := a.dir.Discard(w); err != nil {
		return a.fail(err)
	}
	return nil
}

// readySpare returns the spare, and makes one if there is none. It returns nil if that fails; a roll then tries again, and reports why.
func (a *Appender) readySpare() *segment.Writer {
	s := &a.spare
	s.mu.Lock()
	w := s.writer
	s.mu.Unlock()
	if w == nil {
		w, _ = a.dir.Prepare(a.segmentSize)
		s.mu.Lock()
		s.writer = w
		s.mu.Unlock()
	}
	return w
}

// nameSpare gives the spare the name that it will have as a segment. A rename can wait for the file system's journal for milliseconds.
func (a *Appender) nameSpare(name roll.Name) {
	s := &a.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writer != nil && name.Number > s.begun {
		_ = a.dir.GiveName(s.writer, name) // the roll tries again
	}
}

// discardSpare deletes the spare, if there is one.
func (a *Appender) discardSpare() error {
	s := &a.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.writer
	if s.writer = nil; w == nil {
		return nil
	}
	return a.discard(w)
}

// discardNamedSpare deletes the spare if it has a segment's name, so that a queue that has gone quiet shows no empty file.
func (a *Appender) discardNamedSpare() {
	a.spare.mu.Lock()
	named := a.spare.writer != nil && a.spare.writer.Name != roll.Name{}
	a.spare.mu.Unlock()
	if named {
		_ = a.discardSpare() // a failure is kept
	}
}
