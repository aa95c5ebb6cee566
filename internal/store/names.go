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

// checkExactName checks that the name's file has exactly that spelling. Where a file system ignores case, two names would share a position.
func checkExactName(dir, name string) error {
	found := false
	err := sys.List(dir, func(file string) { found = found || file == name+savedSuffix })
	if err == nil && !found {
		return fmt.Errorf("%w %q: this file system takes it for another tailer's name", core.ErrBadName, name)
	}
	return err
}

// lockTailers takes the lock that is held to add, move or remove a name, and to delete or replace a segment.
// Without wait, it returns core.ErrLocked when another has it.
func (d *Dir) lockTailers(wait bool) (*sys.File, error) {
	path := filepath.Join(d.Path, tailersDir)
	f, err := sys.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = d.Access.MakeDir(path); err == nil {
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

// register creates a name's file, with its position at the oldest message. The caller holds the lock on the tailers.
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
	f, err := d.Access.CreateReadable(filepath.Join(dir, tempPrefix+rand.Text()))
	if err != nil {
		return nil, err
	}
	f.OverwriteInPlace() // a tailer must be able to commit on a full disk, since that is how space is freed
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

// Named is a named tailer's saved position, as read by somebody who does not hold the name.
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
				markDirty(f.Path())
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

// markDirty makes the next sync write a saved position again, since a failed sync leaves its page marked as clean.
// It writes only bytes that never change, so the name's holder may be saving. Without the permission or room it does nothing.
func markDirty(path string) {
	if f, err := sys.OpenWritable(path); err == nil {
		_ = f.WriteAt([]byte(layout.SavedMagic), 0)
		f.Close()
	}
}
