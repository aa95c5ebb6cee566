package queue

import (
	"fmt"

	"github.com/chronq/chronq/internal/store"
)

// These changes are durable when they return. Each is ErrLocked while a tailer holds the name.

// SetTailer makes the message with that index come next for the name, which it registers if need be.
// An index before the oldest message or past the end is ErrOutOfRange.
func SetTailer(dir, name string, index uint64) error {
	return moveTailer(dir, name, true, func(d *store.Dir) (store.Reader, uint64, error) {
		r, err := d.SeekIndex(index, &store.Reader{})
		if err == nil && r.Spot().Index > index {
			err = fmt.Errorf("index %d is %w: it was deleted, and the next that is left is %d", index, ErrOutOfRange, r.Spot().Index)
		}
		return r, index, err
	})
}

// RewindTailer makes the oldest message come next for a name that exists.
func RewindTailer(dir, name string) error {
	return moveTailer(dir, name, false, func(d *store.Dir) (store.Reader, uint64, error) {
		r, err := d.Seek(store.Start, &store.Reader{})
		if err != nil {
			return r, 0, err
		}
		return r, r.Spot().Index, nil
	})
}

func moveTailer(dir, name string, register bool, find func(*store.Dir) (store.Reader, uint64, error)) error {
	d, err := store.OpenQueue(dir)
	if err != nil {
		return err
	}
	place := func() (store.Saved, error) {
		r, next, err := find(d)
		if r.Close(); err != nil {
			return store.Saved{}, err
		}
		return store.Saved{Epoch: r.Spot().Epoch, Next: next}, nil
	}
	if _, err := place(); err != nil { // a bad index must not register the name
		return err
	}
	b, err := d.OpenBookmark(name, register)
	if err != nil {
		return err
	}
	defer b.Close()
	return b.Set(place)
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
