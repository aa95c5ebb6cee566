package store

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// TrimRequest says what a trim is to do, and how.
type TrimRequest struct {
	Keep   roll.Retention
	Now    time.Time
	DryRun bool // lock, sync and delete nothing
	NoWait bool // return core.ErrLocked rather than wait for the lock on the names

	// The rest is for an appender.

	// Live is the number of the segment that it is writing, if any. The trim leaves that one and later ones.
	Live uint64
	// Headroom is counted in place of their size, so that the appender has room to go on.
	Headroom int64
	// DiskFull says that it has met a full disk.
	DiskFull bool
	// FreeBlocks asks for that many bytes from the start of the live segment, if LastConsumed holds. The appender must then end it.
	FreeBlocks int
	// Age, if set, may correct the age that its time gives the message before the index next.
	Age func(next uint64, byTime time.Duration) time.Duration
}

// Trimmed says what a trim did. The fields up to Unmet are those of queue.Trimmed, and are documented there.
type Trimmed struct {
	Files       []string
	Shortened   string
	CutFiles    []string
	Bytes       int64
	First, Next uint64
	HeldBy      []string
	Unmet       string

	// Finished is the disk space that the queue still takes without the live segment, if a size limit is set.
	Finished int64
	// Oldest is the number of the oldest segment that is left.
	Oldest uint64
	// LastConsumed reports that the limit Consumed would delete the live segment if it were finished. It is set only with DiskFull.
	LastConsumed bool
}

// Freed reports whether the trim deleted anything.
func (t *Trimmed) Freed() bool { return len(t.Files) > 0 || t.Shortened != "" || t.Bytes > 0 }

// trimmer is one trim at work.
type trimmer struct {
	TrimRequest
	Trimmed
	dir *Dir

	names  []roll.Name // the segments that are left
	sizes  []int64     // their disk space, if a size limit is set
	total  int64       // what counts against that limit
	holds  holds
	synced bool // the holds and the directory are durable
}

// Trim deletes the oldest messages, as far as the limits ask. It needs no free space.
func (d *Dir) Trim(r TrimRequest) (Trimmed, error) {
	if err := errors.Join(r.Keep.Validate(), d.CheckClaim()); err != nil {
		return Trimmed{}, err
	}
	if !r.DryRun {
		// With no directory of names and no room to make one, nobody can register either.
		if lock, err := d.lockTailers(!r.NoWait); err == nil {
			defer lock.Close()
			_ = removeTemps(lock.Path()) // a trim that was killed may have left a large one
			if r.Keep.MaxBytes > 0 || r.DiskFull {
				_ = d.removeDeadCopies() // and so may a compression
			}
		} else if !errors.Is(err, syscall.ENOSPC) {
			return Trimmed{}, err
		}
	}
	defer d.narrow(0)
	t := &trimmer{TrimRequest: r, dir: d, synced: r.DryRun}
	err := t.run()
	if len(t.names) > 0 {
		t.Oldest = t.names[0].Number
	}
	return t.Trimmed, err
}

func (t *trimmer) run() (err error) {
	if t.names, err = t.dir.Segments(); err != nil {
		return err
	}
	// Recovery starts from the last segment with a durable mark, so only those before it may go.
	finished, err := t.dir.LastMarked(t.names)
	if err != nil {
		return err
	}
	if err := t.measure(); err != nil {
		return err
	}
	// Only a trim that deletes needs the positions on disk, so an idle one syncs nothing.
	if t.holds, err = t.dir.holds(false); err != nil {
		return err
	}
	for ; finished > 0; finished-- {
		if deleted, err := t.trimOldest(); !deleted {
			return err
		}
	}
	if finished < 0 || t.Live != 0 && !t.DiskFull {
		return nil
	}
	if ended, err := t.trimLast(); !ended {
		return err
	}
	t.dir.forget()
	return t.run()
}

// measure applies the limits to the torn tails in cut/, and adds up what then counts against the size limit.
func (t *trimmer) measure() (err error) {
	cutBytes, err := t.trimCutFiles()
	if err != nil {
		return err
	}
	t.sizes = make([]int64, len(t.names))
	if t.Keep.MaxBytes == 0 {
		return nil
	}
	usage, err := t.dir.DiskUsage(t.names)
	if err != nil {
		return err
	}
	t.sizes, t.total = usage.Each, usage.Total
	hole := t.holeSize()
	t.sizes[0] += hole
	t.total += hole + cutBytes
	t.Finished = t.total
	if t.Live != 0 {
		for _, size := range t.sizes[after(t.names, t.Live-1):] {
			t.Finished -= size
		}
		t.total = max(t.total, t.Finished+t.Headroom)
	}
	return nil
}

// trimOldest deletes the oldest segment, which is finished, if a limit asks for that and no tailer holds it.
func (t *trimmer) trimOldest() (deleted bool, err error) {
	s, err := t.oldest()
	if errors.Is(err, fs.ErrNotExist) { // a dry run beside a real one
		t.forgetOldest()
		return true, nil
	} else if err != nil {
		return false, err
	}
	behind, consumed := t.holds.behind(s.next), t.holds.consumed(s.next)
	if keep, shorten := t.partToKeep(s); shorten && !t.Keep.GivesUp(s.age, 0, consumed) {
		return t.shortenOldest(s, keep)
	}
	if !t.Keep.GivesUp(s.age, t.total, consumed) {
		if t.Keep.Consumed && !t.Keep.Force {
			t.HeldBy = behind
		}
		return false, nil
	}
	if !t.mayDelete(s.next) {
		t.HeldBy = behind
		return false, nil
	}
	if !t.synced {
		return t.againWithDurableHolds()
	}
	err = t.deleteOldest(s)
	return err == nil, err
}

// mayDelete reports whether the tailers let the messages before the index next go.
func (t *trimmer) mayDelete(next uint64) bool { return t.Keep.Force || len(t.holds.behind(next)) == 0 }

func (t *trimmer) againWithDurableHolds() (deleted bool, err error) {
	if err := t.syncHolds(); err != nil {
		return false, err
	}
	return t.trimOldest()
}

// syncHolds reads the tailers' positions again and makes them durable, so that a power cut cannot send one back to deleted messages.
func (t *trimmer) syncHolds() (err error) {
	if t.holds, err = t.dir.holds(true); err != nil {
		return err
	}
	t.synced = true
	return sys.SyncDir(t.dir.Path) // an earlier trim may have died between a deletion and its sync
}

func (t *trimmer) deleteOldest(s span) error {
	path := t.dir.File(t.names[0])
	if !t.DryRun {
		if err := sys.Remove(path); err != nil {
			return err
		}
	}
	t.Files = append(t.Files, path)
	t.noteDeleted(s.first, s.next, s.bytes)
	t.forgetOldest()
	if t.DryRun {
		return nil
	}
	return sys.SyncDir(t.dir.Path) // each time, so that a power cut cannot leave a hole
}

func (t *trimmer) noteDeleted(first, next uint64, bytes int64) {
	if t.Next == t.First {
		t.First = first
	}
	t.Next, t.Bytes = next, t.Bytes+bytes
	t.HeldBy = t.holds.behind(next) // none, unless the trim is forced
}

func (t *trimmer) forgetOldest() {
	t.total, t.Finished = t.total-t.sizes[0], t.Finished-t.sizes[0]
	t.names, t.sizes = t.names[1:], t.sizes[1:]
}

// span is what a trim needs to know of a segment.
type span struct {
	first, next   uint64
	age           time.Duration // of its newest message
	bytes, length int64         // its disk space, and its length as a file
	appenderAlive bool
}

// oldest describes the oldest segment. Where its own header does not tell, a later one's gives a bound.
func (t *trimmer) oldest() (span, error) {
	name := t.names[0]
	usage, err := sys.UsageOf(t.dir.File(name))
	if err != nil {
		return span{}, err
	}
	s, newest := span{bytes: usage.Bytes, length: usage.Length}, time.Time{}
	own, err := t.dir.OpenSegment(name)
	if err == nil {
		own.Close()
		s.first = own.First
		if own.Mark.Sealed {
			s.next, newest = own.Mark.Index, time.Unix(0, own.Mark.Time)
		}
	} else if !IsDamage(err) {
		return span{}, err
	}
	// Times in the future come from a clock that was wrong. The segment is no newer than the start of any later one.
	for _, later := range t.names[1:] {
		if !newest.IsZero() && (t.Keep.MaxAge == 0 || !newest.After(t.Now)) {
			break
		}
		h, headErr := t.dir.header(later)
		if err = headErr; err != nil {
			continue
		}
		if newest.IsZero() {
			s.next = h.First
		}
		newest = time.Unix(0, h.BaseTime)
	}
	if newest.IsZero() {
		return span{}, err
	}
	if own == nil {
		s.first = s.next
	}
	s.age = t.age(s.next, newest)
	return s, nil
}

// age returns the age of the message before the index next, which has the given time.
func (t *trimmer) age(next uint64, at time.Time) time.Duration {
	if t.Age != nil {
		return t.Age(next, t.Now.Sub(at))
	}
	return t.Now.Sub(at)
}

// holds is, for each named tailer, the first index that it still needs.
type holds map[string]uint64

func (d *Dir) holds(sync bool) (holds, error) {
	tailers, err := d.Tailers(sync)
	h := holds{}
	for _, t := range tailers {
		r, next, _ := d.Locate(t) // one whose place is unknown holds everything
		r.Close()
		h[t.Name] = next
	}
	return h, err
}

// behind returns the sorted names of the tailers that need a message before index.
func (h holds) behind(index uint64) (names []string) {
	for name, next := range h {
		if next < index {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// consumed reports whether there are named tailers, and all have committed the messages before index.
func (h holds) consumed(index uint64) bool { return len(h) > 0 && len(h.behind(index)) == 0 }
