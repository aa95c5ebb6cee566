// Package position saves how far a Forwarder has got, in the file of a named tailer.
//
// A Forwarder's position is more than a tailer's: beside the next index to read, it lists the ranges of
// earlier messages that are still to be resent. Retention keeps every message from the lowest of these on.
package position

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/queue"
)

// Store holds a tailer name, and saves positions under it.
type Store struct{ bookmark *store.Bookmark }

// Check returns an error unless name is a valid name and dir a queue. It also returns the mode of the queue's files.
func Check(dir, name string) (fs.FileMode, error) {
	if err := store.CheckName(name); err != nil {
		return 0, err
	}
	d, err := store.OpenQueue(dir)
	if err != nil {
		return 0, err
	}
	return d.Access.Mode, nil
}

// Open takes the name, which it registers if it is new, and returns its position. If a power cut took
// messages that the position had passed, it moves the position back and says so in rewind.
func Open(dir, name string) (s *Store, p Position, rewind *queue.RewindError, err error) {
	bookmark, err := store.OpenBookmark(dir, name)
	if err != nil {
		return nil, p, nil, err
	}
	saved, moved, err := bookmark.Load()
	p.Saved, rewind = saved, (*queue.RewindError)(moved)
	if err == nil && rewind != nil {
		err = bookmark.Save(p.Saved)
	}
	if err != nil {
		return nil, p, nil, errors.Join(err, bookmark.Close())
	}
	return &Store{bookmark}, p, rewind, nil
}

// Save stores p. That survives the death of the process at once, and a power cut after Close.
func (s *Store) Save(p Position) error { return s.bookmark.Save(p.Saved) }

// Close syncs the position and releases the name.
func (s *Store) Close() error { return errors.Join(s.bookmark.Sync(), s.bookmark.Close()) }

// Position is a Forwarder's place: live messages start at Next, and Pending lists those to be resent.
type Position struct {
	layout.Saved
	// FailedEnd is the index after the last live batch that failed. The range that
	// ends there does not grow, so that it is read again as the same batch.
	FailedEnd uint64
}

// HasRoomForOutage reports whether a live batch could fail and its outage still be saved.
func (p *Position) HasRoomForOutage() bool { return len(p.Pending) <= layout.MaxPending-2 }

// LiveDone records that the live messages before next are done.
func (p *Position) LiveDone(next queue.Position) { p.Epoch, p.Next = next.Epoch, next.Index }

// ResentDone records that no message before the index next is left to resend.
func (p *Position) ResentDone(next uint64) {
	p.Pending = slices.DeleteFunc(p.Pending, func(r layout.Range) bool { return r.Next <= next })
	if len(p.Pending) > 0 {
		p.Pending[0].First = max(p.Pending[0].First, next)
	}
}

// LiveFailed records that the live batch before next is to be resent, as a range of its own.
func (p *Position) LiveFailed(next queue.Position) {
	p.Pending = append(p.Pending, layout.Range{First: p.Next, Next: next.Index})
	p.FailedEnd = next.Index
	p.LiveDone(next)
}

// HeldUp records that an outage has held up all live messages before next, so that they are to be resent.
func (p *Position) HeldUp(next queue.Position) {
	last := len(p.Pending) - 1
	switch {
	case last >= 0 && p.Pending[last].Next == p.Next && (p.Next != p.FailedEnd || last+1 == layout.MaxPending):
		p.Pending[last].Next = next.Index
	case last+1 < layout.MaxPending:
		p.Pending = append(p.Pending, layout.Range{First: p.Next, Next: next.Index})
	default:
		return // there is no room for a range, so they stay live, which loses nothing
	}
	p.LiveDone(next)
}

// Lag returns how many messages before the index end are not done.
func (p *Position) Lag(end uint64) uint64 {
	n := max(end, p.Next) - p.Next
	for _, r := range p.Pending {
		n += r.Next - r.First
	}
	return n
}
