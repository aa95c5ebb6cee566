package tailer

import (
	"errors"
	"fmt"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
)

var errNoName = errors.New("a tailer without a name cannot commit: open it with tailer.Named")

func (t *Tailer) openNamed(dir string) (err error) {
	if t.dir, err = store.OpenQueue(dir); err != nil {
		return err
	}
	if t.bookmark, err = t.dir.OpenBookmark(t.name, true); err != nil {
		return err
	}
	saved, err := t.bookmark.Saved()
	if err != nil {
		return err
	}
	return t.resume(saved.Epoch, saved.Lowest())
}

// Commit saves the tailer's place, so that its name resumes after all the messages returned so far.
// A commit survives the death of the process. A power cut may undo it, so that messages repeat, but never skips one.
func (t *Tailer) Commit() error {
	return t.commit(func() (layout.Saved, error) {
		return layout.Saved{Epoch: t.reader.Seg.Epoch, Next: t.NextIndex()}, nil
	})
}

// CommitThrough is Commit up to and including the message at p, for a caller that reads ahead of its work.
// A message that the tailer has not passed is queue.ErrOutOfRange.
func (t *Tailer) CommitThrough(p core.Position) error {
	return t.commit(func() (layout.Saved, error) {
		if p.Epoch == 0 {
			return layout.Saved{}, fmt.Errorf("position %v is %w: it has no epoch, so take it from Message.Position", p, core.ErrOutOfRange)
		}
		if p.Index >= t.NextIndex() || p.Epoch > t.reader.Seg.Epoch {
			return layout.Saved{}, fmt.Errorf("position %v is %w: the tailer is at index %d", p, core.ErrOutOfRange, t.NextIndex())
		}
		return layout.Saved{Epoch: p.Epoch, Next: p.Index + 1}, nil
	})
}

func (t *Tailer) commit(place func() (layout.Saved, error)) error {
	if err := t.enter(); err != nil {
		return err
	}
	defer t.mu.Unlock()
	if t.bookmark == nil {
		return errNoName
	}
	s, err := place()
	if err != nil || t.notice != nil { // the old position stays until the caller has heard of its loss
		return err
	}
	return t.bookmark.Save(s)
}
