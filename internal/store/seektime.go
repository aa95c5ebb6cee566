package store

import (
	"errors"
	"io/fs"
	"math"
	"time"

	"github.com/chronq/chronq/internal/layout"
)

// SeekTime returns a reader before the first message of that time or a later one, or at the end if there is none.
//
// Times go back where a clock was set back, so a queue is a chain of stretches, each with rising times and its own count of setbacks.
// Each stretch may cross the goal. SeekTime takes the crossing that has a message closest in time to the goal, and of two such the later.
// So messages that were written under a wrong clock attract only the goals that are near their own times.
func (d *Dir) SeekTime(t time.Time, durableOnly bool, near *Reader) (r Reader, err error) {
	err = d.retryIfTrimmed(func() error {
		stretches, err := d.stretches()
		if err != nil {
			return err
		}
		g := Goal{Index: math.MaxUint64, Time: layout.Nanos(t), Setbacks: stretches[0], DurableOnly: durableOnly}
		if len(stretches) > 1 {
			if g.Setbacks, err = d.closestStretch(g, stretches, near); err != nil {
				return err
			}
		}
		r, err = d.Seek(g, near)
		return err
	})
	return r, err
}

// retryIfTrimmed calls do again, with a newer listing, for as long as it fails because trim has deleted what was just listed.
func (d *Dir) retryIfTrimmed(do func() error) error {
	err := do()
	for try := 0; errors.Is(err, fs.ErrNotExist) && try < 100; try++ {
		d.forget()
		err = do()
	}
	return err
}

// stretches returns the counts of setbacks that the queue's segments have, in order. There is at least one.
func (d *Dir) stretches() ([]uint32, error) {
	names, err := d.Segments()
	if err != nil {
		return nil, err
	}
	var counts []uint32
	for len(names) > 0 {
		last := 0
		h, err := d.header(names[0])
		if err == nil {
			counts = append(counts, h.Setbacks)
			same := func(other *layout.Header) bool { return other.Setbacks <= h.Setbacks }
			if newest, err := d.header(names[len(names)-1]); err == nil && same(&newest) {
				break
			}
			last, err = d.search(names, same)
		}
		if err != nil && !IsDamage(err) { // the seek reports damage, if it is in the way
			return nil, err
		}
		names = names[max(last, 0)+1:]
	}
	if len(counts) == 0 {
		return []uint32{0}, nil
	}
	return counts, nil
}

// closestStretch returns the stretch in which to look for the time of g.
func (d *Dir) closestStretch(g Goal, stretches []uint32, near *Reader) (uint32, error) {
	best, bestDistance := stretches[0], uint64(math.MaxUint64)
	anyEarlier := false
	for _, g.Setbacks = range stretches {
		r, err := d.Seek(g, near)
		if err != nil {
			return 0, err
		}
		before, after, err := r.neighbours()
		if r.Close(); err != nil {
			return 0, err
		}
		distance := uint64(math.MaxUint64)
		if before.found && before.setbacks == g.Setbacks {
			distance, anyEarlier = uint64(g.Time-before.time), true
		}
		if after.found && after.setbacks != g.Setbacks {
			continue // all of this stretch is earlier than the goal, and the queue goes on
		} else if after.found {
			distance = min(distance, uint64(after.time-g.Time))
		}
		if distance <= bestDistance && distance != math.MaxUint64 {
			best, bestDistance = g.Setbacks, distance
		}
	}
	if !anyEarlier { // no message may be skipped
		return stretches[0], nil
	}
	return best, nil
}

// A stamp is the time of one message, and the stretch that it is in.
type stamp struct {
	found    bool
	time     int64
	setbacks uint32
}

// neighbours returns the stamps of the messages before and after the reader's place.
func (r *Reader) neighbours() (before, after stamp, err error) {
	index := r.At.Index
	if after, err = r.nextStamp(); err != nil || index == 0 {
		return before, after, err
	}
	earlier, err := r.dir.Seek(AtIndex(index-1), r)
	if err != nil {
		return before, after, err
	}
	defer earlier.Close()
	before, err = earlier.nextStamp()
	before.found = before.found && earlier.At.Index < index // it may have been deleted
	return before, after, err
}

// nextStamp moves up to the next frame that takes an index, and returns its stamp.
func (r *Reader) nextStamp() (stamp, error) {
	for f := new(layout.Frame); ; r.At = f.After() {
		if ok, err := r.Peek(f); !ok {
			return stamp{}, err
		} else if f.Count > 0 {
			return stamp{true, f.Time, r.Seg.Setbacks}, nil
		}
	}
}
