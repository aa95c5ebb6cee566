package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

const (
	tailersDir  = "tailers"
	savedSuffix = ".pos"
)

// CheckName says why a tailer cannot have the name, if it cannot.
func CheckName(name string) error {
	starts := func(r rune) bool { return r == '_' || unicode.In(r, unicode.L, unicode.N) }
	foreign := func(r rune) bool { return !starts(r) && !unicode.IsMark(r) && !strings.ContainsRune(".:@+=-", r) }
	if len(name) > 200 || strings.IndexFunc(name, starts) != 0 || strings.ContainsFunc(name, foreign) {
		return fmt.Errorf("%w %.210q: use up to 200 bytes of letters, digits and _ . : @ + = -, and start with a letter, a digit or _", core.ErrBadName, name)
	}
	return nil
}

func (d *Dir) savedFile(name string) string {
	return filepath.Join(d.Path, tailersDir, name+savedSuffix)
}

// Bookmark is the saved position of a named tailer, and the hold on that name.
type Bookmark struct {
	dir      *Dir
	file     *sys.File
	sequence uint64
	slot     layout.SavedSlot
}

// OpenBookmark takes hold of a name in the queue at path. It registers a new name, durably, at the oldest message.
func OpenBookmark(path, name string) (*Bookmark, error) {
	d, err := OpenQueue(path)
	if err != nil {
		return nil, err
	}
	return d.OpenBookmark(name, true)
}

// OpenBookmark takes hold of a name. One that is not registered is an error, unless register is set.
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
		if err = spelledSo(lock.Path(), name); err != nil {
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
		if _, b.sequence, err = readSaved(f); IsDamage(err) { // Load reports it, and Save mends it
			err = nil
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return b, nil
}

// spelledSo checks that the name's file is its own. Where a file system ignores case, two names would share a position.
func spelledSo(dir, name string) error {
	found := false
	err := sys.List(dir, func(file string) { found = found || file == name+savedSuffix })
	if err == nil && !found {
		return fmt.Errorf("%w %q: this file system takes it for another tailer's name", core.ErrBadName, name)
	}
	return err
}

// lockTailers takes the lock that keeps trim and changes to the set of names apart.
// Without wait, it returns core.ErrLocked when another has it.
func (d *Dir) lockTailers(wait bool) (*sys.File, error) {
	path := filepath.Join(d.Path, tailersDir)
	f, err := sys.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = sys.MakeDir(path, d.Mode); err == nil {
			f, err = sys.Open(path)
		}
	}
	if err != nil {
		return nil, err
	}
	ok, err := f.TryLock()
	if err == nil && !ok {
		if err = core.ErrLocked; wait {
			err = f.Lock()
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (d *Dir) register(name string) (*sys.File, error) {
	r, err := d.Seek(Start, &Reader{})
	if err != nil {
		return nil, err
	}
	r.Close()
	return d.createSaved(name, layout.Saved{Epoch: r.Seg.Epoch, Next: r.At.Index})
}

// createSaved writes a name's file, with both slots, and returns it open. The caller syncs the directory.
func (d *Dir) createSaved(name string, s layout.Saved) (*sys.File, error) {
	dir := filepath.Dir(d.savedFile(name))
	if err := removeTemps(dir); err != nil {
		return nil, err
	}
	f, err := sys.Create(filepath.Join(dir, tempPrefix+rand.Text()), d.Mode)
	if err != nil {
		return nil, err
	}
	b := Bookmark{file: f}
	if err = errors.Join(b.Save(s), b.Save(s)); err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = f.Rename(d.savedFile(name))
	}
	if err != nil {
		f.Close()
		_ = sys.Remove(f.Path())
		return nil, err
	}
	return f, nil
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

// Set saves, durably, the position that find returns. No trim comes between the two.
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

// Close lets go of the name.
func (b *Bookmark) Close() error {
	b.file.Close()
	return nil
}

// Named is a named tailer as others see it.
type Named struct {
	Name string
	layout.Saved
	Err error // why its position is unknown
}

// Tailers returns the named tailers, sorted. With sync, what it returns is durable.
func (d *Dir) Tailers(sync bool) ([]Named, error) {
	var all []Named
	if d.only != "" {
		return nil, nil
	}
	err := sys.List(filepath.Join(d.Path, tailersDir), func(file string) {
		name, ok := strings.CutSuffix(file, savedSuffix)
		if !ok || CheckName(name) != nil {
			return
		}
		t := Named{Name: name}
		var f *sys.File
		if f, t.Err = sys.Open(d.savedFile(name)); t.Err == nil {
			if t.Saved, _, t.Err = readSaved(f); t.Err == nil && sync {
				redirty(f.Path())
				t.Err = f.Sync()
			}
			f.Close()
		}
		if !errors.Is(t.Err, fs.ErrNotExist) {
			all = append(all, t)
		}
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	slices.SortFunc(all, func(a, b Named) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// redirty has the next sync write a saved position even if one has failed before, which leaves its page clean.
// It writes only bytes that never change, so the name's holder may be saving. Without the permission or room it does nothing.
func redirty(path string) {
	if f, err := sys.OpenWritable(path); err == nil {
		_ = f.WriteAt([]byte(layout.SavedMagic), 0)
		f.Close()
	}
}

// Locate returns a reader at the first message that t has yet to commit, and that message's index.
func (d *Dir) Locate(t Named) (Reader, uint64, error) {
	if t.Err != nil {
		return Reader{}, 0, t.Err
	}
	return d.Resume(t.Epoch, t.Lowest(), &Reader{})
}
