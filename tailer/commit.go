package tailer

import (
	"errors"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/queue"
)

var errNoName = errors.New("a tailer without a name cannot commit: open it with tailer.Named")

// resume takes hold of the name, and moves to its last commit.
func (t *Tailer) resume(dir *store.Dir, name string) (err error) {
	if t.bookmark, err = dir.OpenBookmark(name, true); err != nil {
		return err
	}
	saved, err := t.bookmark.Saved()
	if err != nil {
		return err
	}
	return t.cursor.Resume(saved.Epoch, saved.Lowest())
}

// Commit saves the tailer's place, so that its name resumes after all the messages returned so far.
// A commit survives the death of the process. A power cut may undo it, so that messages repeat, but never skips one.
//
// While a *queue.RewindError waits for the next read, Commit returns that error and saves nothing. So a crash cannot hide it.
func (t *Tailer) Commit() error { return t.commit(t.cursor.Place) }

// CommitThrough is Commit up to and including the message at p, for a caller that reads ahead of its work. Any goroutine may
// call it, also while another one waits in Next. The last call decides, even if its position is an earlier one.
// The zero Position means the start. A message that the tailer has not passed, or one of another queue, is queue.ErrOutOfRange.
func (t *Tailer) CommitThrough(p queue.Position) error {
	if p == (queue.Position{}) {
		return t.commit(t.cursor.PlaceOfStart)
	} else if err := checkPosition(p); err != nil {
		return err
	}
	return t.commit(func() (store.Saved, error) { return t.cursor.PlaceAfter(p.Epoch, p.Index) })
}

func (t *Tailer) commit(place func() (store.Saved, error)) error {
	t.commitMu.Lock()
	defer t.commitMu.Unlock()
	saved, err := place()
	if err != nil {
		return public(err)
	} else if t.bookmark == nil {
		return errNoName
	}
	return t.bookmark.Save(saved)
}
