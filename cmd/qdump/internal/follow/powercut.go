package follow

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/internal/codec"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/tailer"
)

// Few programs sync their logs. So a power cut takes more from the end of a log than from the queue, and the program then
// writes other lines in their place. The fingerprint no longer fits, yet reading the file again would repeat nearly all of it.
// This file finds the point where the old content ends, by comparing the log's last lines with the queue's.

const (
	// writeBackTime is how long a log's data may stay in the page cache alone. Linux takes about 35 seconds.
	writeBackTime = int64(time.Minute)
	// sureOverlap is more than two logs begin alike by chance.
	sureOverlap = 64 << 10
)

// anchor says that all messages from this offset of a file on were appended at or after this time.
type anchor struct{ offset, time int64 }

// moveAnchors is called before each read. It keeps the first anchor at least writeBackTime behind, where the file is sure to be on disk.
func (l *logFile) moveAnchors(now time.Time) {
	here := anchor{l.parser.Place().Offset, now.UnixNano()}
	switch {
	case l.anchors[0].time == 0 || here.time-l.modified > writeBackTime:
		l.anchors = [2]anchor{here, here}
	case here.time-l.anchors[1].time > writeBackTime:
		l.anchors = [2]anchor{l.anchors[1], here}
	}
}

// resumeAfterPowerCut goes on with l in the live entry, if that is l without its last lines.
func (f *Follower) resumeAfterPowerCut(l *logFile, e *entry) {
	stored, from := l.parser.Place(), l.anchors[0]
	if e == nil || e.claimed || isCompressed(e.path) || from.time == 0 || e.stat.size < from.offset || e.open() != nil {
		return
	}
	start := l.fingerprint.start
	if _, like, err := l.fingerprint.compare(io.NewSectionReader(e.file, start, min(from.offset-start, headBytes))); like == different || err != nil {
		return
	}
	place := stored
	place.Offset, place.Begun = from.offset, from.offset > start
	place = f.skipStored(io.NewSectionReader(e.file, place.Offset, stored.Offset-place.Offset), place, from.time)
	// A program that truncates its log and begins it with the same lines looks the same, so there must be another sign.
	timeWentBack := e.stat.modified < l.modified || e.stat.modified == l.modified && e.stat.size < l.fingerprint.end
	hasRebooted := f.bootTime > l.modified
	if place.Offset <= start || !timeWentBack && !hasRebooted && place.Offset-start < sureOverlap {
		return
	}
	start = max(start, place.Offset-headBytes)
	shorter := fingerprint{start: start, end: start}
	if _, err := io.Copy(&shorter, io.NewSectionReader(e.file, start, place.Offset-start)); err != nil {
		return
	}
	f.job.Notef("%s has lost its last %s, as in a power cut; the queue keeps them, and reading goes on from byte %d",
		l.parser.Name, humanize.Plural(uint64(l.fingerprint.end-place.Offset), "byte"), place.Offset)
	// Some file systems leave zeros in place of the lost data. A parser that has not begun skips them.
	place.Begun, place.Joining = false, stored.Joining
	l.fingerprint, l.knownSize, l.anchors, l.changed = shorter, 0, [2]anchor{}, true
	f.startAt(l, place)
	f.attach(l, l.family, e)
}

// skipStored reads text, which begins at place, for as long as the queue has its lines in the same order. It returns the place after those.
func (f *Follower) skipStored(text io.Reader, place ingest.Place, since int64) ingest.Place {
	next, stop := iter.Pull(f.storedLines(time.Unix(0, since).Add(-time.Second)))
	defer stop()
	var places []ingest.Place // after each line of the present chunk
	writer := &ingest.Writer{MaxCount: 1, Append: func(_ time.Time, msgs []byte, _ []appender.Checkpoint) error {
		for line := range packed.All(msgs) {
			for stored, more := next(); !more || !bytes.Equal(line, stored); stored, more = next() {
				if !more {
					return errors.New("the line is new")
				}
			}
			place, places = places[0], places[1:]
		}
		return nil
	}}
	writer.Start(context.Background())
	parser := (&ingest.Job{Format: f.job.Format, Writer: writer}).NewParser("", place)
	defer parser.Close()
	parser.SkipZeros, parser.Skip = true, func(*ingest.InputError) {}
	parser.Checkpoints = func() []appender.Checkpoint {
		places = append(places, parser.Place())
		return nil
	}
	for {
		places = nil
		if n, err := text.Read(f.buf); parser.Feed(f.buf[:n]) != nil || err != nil {
			return place
		}
	}
}

// storedLines yields the queue's messages from a time on, as they were before they got a path or were joined.
func (f *Follower) storedLines(since time.Time) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for msg := range f.messagesSince(since) {
			if f.job.WithPath {
				msg, _ = codec.DecodeJSON(nil, msg)
			}
			for more := true; more; {
				line := msg
				if more = f.job.Multiline != nil; more {
					line, msg, more = bytes.Cut(msg, []byte("\n"))
				}
				if !yield(line) {
					return
				}
			}
		}
	}
}

// readQueue ends early if the queue cannot be read. Then some lines are stored twice, and none is lost.
func (f *Follower) readQueue(since time.Time) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		t, err := tailer.Open(f.queueDir)
		if err != nil {
			return
		}
		defer t.Close()
		if t.MoveToTime(since) != nil {
			return
		}
		for msg, err := range t.All() {
			if err != nil || !yield(msg.Data) {
				return
			}
		}
	}
}

// bootTime returns when the machine started, in Unix nanoseconds.
func bootTime() int64 {
	var up unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &up) != nil {
		return 0
	}
	return time.Now().UnixNano() - up.Nano()
}
