package queue

import (
	"fmt"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
)

// These changes are durable when they return. Each is ErrLocked while a tailer holds the name.

// SetTailer makes the message with that index come next for the name, which it registers if need be.
// An index before the oldest message or past the end is ErrOutOfRange.
func SetTailer(dir, name string, index uint64) error {
	return moveTailer(dir, name, true, func(d *store.Dir) (store.Reader, uint64, error) {
		r, err := d.SeekIndex(index, &store.Reader{})
		if err == nil && r.At.Index > index {
			err = fmt.Errorf("index %d is %w: it was deleted, and the next that is left is %d", index, ErrOutOfRange, r.At.Index)
		}
		return r, index, err
	})
}

// RewindTailer makes the oldest message come next for a name that exists.
func RewindTailer(dir, name string) error {
	return moveTailer(dir, name, false, func(d *store.Dir) (store.Reader, uint64, error) {
		r, err := d.Seek(store.Start, &store.Reader{})
		return r, r.At.Index, err
	})
}

func moveTailer(dir, name string, register bool, find func(*store.Dir) (store.Reader, uint64, error)) error {
	d, err := store.OpenQueue(dir)
	if err != nil {
		return err
	}
	r, next, err := find(d)
	r.Close()
	if err != nil {
		return err
	}
	b, err := d.OpenBookmark(name, register)
	if err != nil {
		return err
	}
	defer b.Close()
	for range 2 { // both slots, so that damage to one cannot bring the old place back
		if err := b.Save(layout.Saved{Epoch: r.Seg.Epoch, Next: next}); err != nil {
			return err
		}
		if err := b.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// RemoveTailer forgets a name, so that retention no longer waits for it.
func RemoveTailer(dir, name string) error {
	d, err := store.OpenQueue(dir)
	if err != nil {
		return err
	}
	b, err := d.OpenBookmark(name, false)
	if err != nil {
		return err
	}
	defer b.Close()
	return b.Remove()
}
