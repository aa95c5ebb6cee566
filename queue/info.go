package queue

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/roll"
)

// Summary describes a queue at one moment.
type Summary struct {
	ID    ID
	Epoch uint64 // the newest
	// First and Next bound its indexes. Those below Durable survive a power cut.
	First, Next, Durable uint64
	// FirstTime and LastTime are those of its oldest and newest messages, and zero when it is empty.
	FirstTime, LastTime time.Time
	Segments            int
	Bytes               int64 // the disk space that the segments take, with what a live appender has reserved ahead
	// CompressedSegments counts the segments that are compressed, and UncompressedBytes is what Bytes would be if none were.
	CompressedSegments int
	UncompressedBytes  int64
	AppenderAlive      bool
	Tailers            []Tailer
	// CutFiles counts the torn tails that recovery has put aside in the directory cut/, and CutBytes is their disk space.
	CutFiles int
	CutBytes int64
	// DeadLetters are the queues in the directory dead/, sorted by name. No limit of this queue applies to them.
	DeadLetters []DeadLetters
}

// DeadLetters describes the queue in which a forwarder keeps the messages that its target refused.
type DeadLetters struct {
	Name     string // the forwarder's
	Dir      string
	Messages uint64
	Bytes    int64 // their disk space
	Err      error // why those two are unknown
}

// Tailer describes a named tailer.
type Tailer struct {
	Name      string
	Next      uint64        // the first index that it has yet to commit
	Lag       uint64        // the messages from there to the end
	LagBytes  int64         // their size on disk
	LagAge    time.Duration // the age of the oldest of them
	HeldBytes int64         // the size of the finished segments that trim keeps for it
	Err       error         // why its place is unknown; it then holds everything
}

// Info describes the queue in dir, or one segment file. It works beside a live appender and needs only read permission.
// It reads headers and index entries, and no messages but the few after such an entry or in a dead appender's unsynced tail.
func Info(dir string) (Summary, error) {
	d, err := store.Open(dir)
	if err != nil {
		return Summary{}, err
	}
	s, err := summarize(d)
	if err != nil {
		return s, err
	}
	dirs, err := d.DeadLetterDirs()
	for _, dir := range dirs {
		var dead Summary
		d, err := store.Open(dir)
		if errors.Is(err, ErrNoQueue) {
			continue
		} else if err == nil {
			dead, err = summarize(d)
		}
		s.DeadLetters = append(s.DeadLetters, DeadLetters{filepath.Base(dir), dir, dead.Next - min(dead.First, dead.Next), dead.Bytes + dead.CutBytes, err})
	}
	return s, err
}

// summarize is Info without the dead letters.
func summarize(d *store.Dir) (s Summary, err error) {
	// The oldest facts are read first, so that on a live queue none of them is ahead of the end.
	tailers, err := d.Tailers(false)
	if err != nil {
		return s, err
	}
	var start, durable, end store.Reader
	defer func() { start.Close(); durable.Close(); end.Close() }()
	if start, _, err = d.Oldest(); err != nil {
		return s, err
	}
	if durable, err = d.Seek(store.DurableEnd, &start); err != nil {
		return s, err
	}
	if end, err = d.Seek(store.End, &durable); err != nil {
		return s, err
	}
	m := measure{durable: durable.Spot(), end: end.Spot(), endOffset: end.FileOffset()}
	s.ID, s.Epoch, s.AppenderAlive = m.end.Queue, m.end.Epoch, end.AppenderAlive()
	s.First, s.Durable, s.Next = start.Spot().Index, m.durable.Index, m.end.Index
	if s.Next > s.First {
		s.FirstTime, s.LastTime = start.NextTime(), end.LastTime()
		if last, err := d.Seek(store.AtIndex(s.Next-1), &end); err == nil {
			s.LastTime = last.NextTime()
			last.Close()
		}
	}

	if m.names, err = d.Segments(); err != nil {
		return s, err
	}
	s.Segments = len(m.names)
	usage, err := d.DiskUsage(m.names)
	if err != nil {
		return s, err
	}
	m.sizes, s.Bytes = usage.Each, usage.Total
	s.CompressedSegments, s.UncompressedBytes = d.CompressedSegments(m.names, usage)
	for _, named := range tailers {
		s.Tailers = append(s.Tailers, m.tailer(d, named, s.First))
	}
	s.CutFiles, s.CutBytes, err = d.CutUsage()
	return s, err
}

// measure works out how much of a queue lies ahead of a tailer.
type measure struct {
	names        []roll.Name
	sizes        []int64
	durable, end store.Spot
	endOffset    int64 // in the last segment's file
}

// tailer describes a named tailer of a queue whose oldest index is first.
func (m measure) tailer(d *store.Dir, named store.Named, first uint64) Tailer {
	r, next, err := d.Locate(named)
	if err != nil {
		return Tailer{Name: named.Name, HeldBytes: m.between(0, m.durable.Segment), Err: err}
	}
	defer r.Close()
	t := Tailer{Name: named.Name, Next: next, Lag: m.end.Index - min(max(next, first), m.end.Index)}
	if t.Lag > 0 {
		t.LagAge = max(time.Since(r.NextTime()), 0)
	}
	at := r.Spot() // NextTime has stepped to the next segment if the reader was at the end of one
	if t.Lag > 0 {
		t.LagBytes = max(m.between(at.Segment, m.end.Segment)+m.endOffset-r.FileOffset(), 0)
	}
	t.HeldBytes = m.between(at.Segment, m.durable.Segment)
	return t
}

// between returns the size of the segments numbered from first up to, not including, next.
func (m measure) between(first, next uint64) (bytes int64) {
	for i, name := range m.names {
		if name.Number >= first && name.Number < next {
			bytes += m.sizes[i]
		}
	}
	return bytes
}
