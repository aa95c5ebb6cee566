package store

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

// Bookmark is the saved position of a named tailer, and the lock on that name.
type Bookmark struct {
	dir      *Dir
	file     *sys.File
	sequence uint64
	slot     layout.SavedSlot
}

// OpenBookmark locks a name in the queue at path. It registers a new name, durably, at the oldest message.
func OpenBookmark(path, name string) (*Bookmark, error) {
	d, err := OpenQueue(path)
	if err != nil {
		return nil, err
	}
	return d.OpenBookmark(name, true)
}

// OpenBookmark locks a name. One that is not registered is an error, unless register is set.
func (d *Dir) OpenBookmark(name string, register bool) (*Bookmark, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	lock, err := d.lockTailers(true)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	f, err := sys.OpenWritable(d.savedFile(name))
	if errors.Is(err, fs.ErrNotExist) {
		if !register {
			return nil, fmt.Errorf("%w as %q in %q", core.ErrNoTailer, name, d.Path)
		}
		f, err = d.register(name)
	} else if err == nil {
		if err = checkExactName(lock.Path(), name); err != nil {
			f.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	b := &Bookmark{dir: d, file: f}
	ok, err := f.TryLock()
	if err == nil && !ok {
		err = fmt.Errorf("the name %q in %q is %w by another tailer", name, d.Path, core.ErrLocked)
	}
	if err == nil { // also for an old name, since whoever registered it may have died before this step
		err = lock.Sync()
	}
	if err == nil {
		if _, b.sequence, err = readSaved(f); IsDamage(err) { // Load reports it, and Save overwrites it
			err = nil
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return b, nil
}

func readSaved(f *sys.File) (s layout.Saved, sequence uint64, err error) {
	for range 3 { // its holder may write each slot just as it is read
		var b []byte
		if b, err = f.ReadAt(0, layout.SavedFileSize); err != nil {
			return s, 0, err
		}
		if s, sequence, err = layout.ParseSaved(b); err == nil {
			return s, sequence, nil
		} else if errors.Is(err, core.ErrUnsupported) {
			return s, 0, fmt.Errorf("%q: %w", f.Path(), err)
		}
	}
	return s, 0, &core.DamageError{File: f.Path(), Reason: err.Error()}
}

// Saved returns the position as it was saved.
func (b *Bookmark) Saved() (layout.Saved, error) {
	s, _, err := readSaved(b.file)
	return s, err
}

// Load returns the position, cut back to what the queue still has. If that moved it, the RewindError says where to.
func (b *Bookmark) Load() (layout.Saved, *core.RewindError, error) {
	s, err := b.Saved()
	if err != nil {
		return s, nil, err
	}
	r, kept, err := b.dir.Resume(s.Epoch, s.Next, &Reader{})
	if err != nil {
		return s, nil, err
	}
	r.Close()
	if kept == s.Next {
		return s, nil, nil
	}
	return s.Before(kept), &core.RewindError{From: kept}, nil
}

// Save stores the position. It survives the death of the process at once, and a power cut after Sync.
//
// It is a write call, not a mapped store, so that the two slots cannot both be in mid-write while their page goes to disk.
func (b *Bookmark) Save(s layout.Saved) error {
	if err := s.Validate(); err != nil {
		return err
	}
	offset := b.slot.Put(s, b.sequence+1)
	if err := b.file.WriteAt(b.slot[:], offset); err != nil {
		return err
	}
	b.sequence++
	return nil
}

// Sync makes the last Save durable.
func (b *Bookmark) Sync() error { return b.file.Sync() }

// Set saves, durably, the position that find returns. No trim can run between finding it and saving it.
func (b *Bookmark) Set(find func() (layout.Saved, error)) error {
	lock, err := b.dir.lockTailers(true)
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := find()
	for i := 0; i < 2 && err == nil; i++ { // both slots, so that damage to one cannot bring the old place back
		if err = b.Save(s); err == nil {
			err = b.Sync()
		}
	}
	return err
}

// Remove deletes the name, durably. The caller still closes the bookmark.
func (b *Bookmark) Remove() error {
	lock, err := b.dir.lockTailers(true)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := sys.Remove(b.file.Path()); err != nil {
		return err
	}
	return lock.Sync()
}

// Close unlocks the name.
func (b *Bookmark) Close() error {
	b.file.Close()
	return nil
}
