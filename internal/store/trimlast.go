package store

import (
	"errors"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// The last segment holds the queue's id, next index, epoch and checkpoints, so it is never deleted.
// When a limit asks for its messages, a trim first starts an empty segment behind it, as an appender would.

// littleSpace is too little to start a segment for, unless the disk has less than that left.
const littleSpace = 1 << 20

func (t *trimmer) diskIsFull() bool {
	size, free := sys.DiskSpace(t.dir.Path)
	return t.DiskFull || size > 0 && free < littleSpace
}

// trimLast judges the one durable segment that is left. It reports true if it has started a new one, so that this one can be trimmed.
func (t *trimmer) trimLast() (ended bool, err error) {
	s, err := t.last()
	if IsDamage(err) { // an appender or a repair will have to deal with that
		return false, nil
	} else if err != nil || s.next == s.first {
		return false, err
	}
	consumed := t.Keep.Consumed && t.holds.consumed(s.next) && (s.length >= littleSpace || t.diskIsFull())
	whole := consumed || t.Keep.MaxAge > 0 && s.age > t.Keep.MaxAge
	keep, shorten := t.partToKeep(s)
	if !whole && !shorten {
		if t.Keep.MaxBytes > 1 && t.total > t.Keep.MaxBytes {
			t.Unmet = "the newest messages always stay, and they take more than that"
		}
		return false, nil
	}
	needed := s.first + 1
	if whole {
		needed = s.next
	}
	if !t.mayDelete(needed) {
		t.HeldBy = t.holds.behind(needed)
		return false, nil
	}
	switch {
	case t.Live != 0: // it is for the appender that called to end it
		if t.LastConsumed = consumed; consumed && t.FreeBlocks > 0 {
			_, err = t.freeFront(s, t.FreeBlocks, 0, true)
		}
		return false, err
	case s.appenderAlive:
		err = core.ErrLocked
	case t.DryRun && whole:
		return false, t.deleteOldest(s)
	case t.DryRun:
		_, err = t.shortenOldest(s, keep)
		return false, err
	default:
		err = t.endLast(s, whole, keep)
	}
	if errors.Is(err, core.ErrLocked) {
		if !consumed || t.diskIsFull() {
			t.Unmet = "an appender is still writing to the segment that is left, so give the limit to that appender"
		}
		return false, nil
	}
	return err == nil, err
}

// last describes the oldest segment as if all that follows its mark were part of it.
func (t *trimmer) last() (span, error) {
	usage, err := sys.UsageOf(t.dir.File(t.names[0]))
	if err != nil {
		return span{}, err
	}
	h, err := t.dir.header(t.names[0])
	if err != nil {
		return span{}, err
	}
	end, err := t.dir.Seek(End, &Reader{})
	if err != nil {
		return span{}, err
	}
	defer end.Close()
	next := end.Spot().Index
	return span{
		first: h.First, next: next, age: t.age(next, end.LastTime()),
		bytes: usage.Bytes, length: usage.Length, appenderAlive: end.AppenderAlive(),
	}, nil
}

// endLast starts a new segment behind the one that s describes. If there is no room for
// that, it frees blocks in the part of s that is to go, a little at first and then more.
func (t *trimmer) endLast(s span, whole bool, keep suffix) error {
	d := t.dir
	if d.lock == nil {
		d = d.View()
		if err := d.lockForWriting((*sys.File).TryLockShared, true); err != nil {
			return err
		}
		defer d.lock.Close()
	}
	for amount := littleSpace; ; amount *= 4 {
		err := d.appendEmptySegment(t.Now)
		if !errors.Is(err, syscall.ENOSPC) {
			return err
		}
		if !whole && keep.bytes == 0 { // an age limit alone might never finish the work
			return err
		}
		freed, freeErr := t.freeFront(s, amount, keep.bytes, whole)
		if freeErr != nil || freed == 0 && amount > layout.MaxCapacity {
			return errors.Join(err, freeErr)
		}
	}
}

// freeFront frees up to amount bytes at the start of the last segment, but nothing that recovery reads.
// Unless whole is set, it also leaves the last keep bytes.
func (t *trimmer) freeFront(old span, amount int, keep int64, whole bool) (int64, error) {
	if !t.synced {
		if err := t.syncHolds(); err != nil {
			return 0, err
		}
	}
	if !t.mayDelete(old.next) {
		return 0, nil
	}
	s, err := t.dir.openMapped(t.names[0])
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if s.Mark.Index > old.next { // an appender came and went since the trim looked
		return 0, nil
	}
	end := min(s.Start().Offset+amount, s.Mark.Offset)
	if !whole {
		kept, err := suffix{bytes: keep}.start(s)
		if err != nil {
			return 0, err
		}
		end = min(end, kept.Offset)
	}
	if s.Mark.Replay.Offset != 0 {
		end = min(end, s.Mark.Replay.Offset)
	}
	freed, err := freeBlocks(s, end)
	t.Bytes += freed
	return freed, err
}

// appendEmptySegment recovers the queue and starts an epoch that holds no message. The caller holds the writer's lock.
func (d *Dir) appendEmptySegment(now time.Time) error {
	e, err := d.Recover()
	if err != nil {
		return err
	}
	const segmentSize = 16 << 10
	tail, err := d.StartEpoch(e, EpochOptions{Now: layout.Nanos(now), Cycle: roll.Daily, SegmentSize: segmentSize})
	if err != nil {
		return err
	}
	defer tail.Close()
	if e.Unclean { // left unsealed, it tells the next appender that the one before did not close
		return nil
	}
	sealed, err := tail.End(tail.Upto, layout.Link{})
	if err != nil {
		return err
	}
	return d.Flush([]segment.Tail{sealed})
}
