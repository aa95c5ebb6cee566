package follow

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
)

const (
	// chunksPerTurn bounds how long one busy file keeps the others waiting.
	chunksPerTurn = 8
	// replaceTime is how long a path may be without a file while that is being replaced by a copy.
	replaceTime = 500 * time.Millisecond
)

// turn reads a family's files, oldest first. It appends those whose checkpoints have to be saved to changed.
func (f *Follower) turn(fam *family, changed []*logFile) ([]*logFile, error) {
	defer fam.updateLag()
	fam.due, fam.wakeAt = false, time.Time{}
	// Each file is read only up to the size it has now, and the newest is measured first.
	// So all that a writer put in an old file before it went on to a new one is stored first.
	for _, l := range slices.Backward(fam.logs) {
		if l.file != nil {
			f.refresh(l)
		}
	}
	for i, l := range fam.logs {
		if l.gone || l.isMissing() {
			changed = append(changed, l)
			continue
		}
		if err := f.read(l); err != nil {
			return changed, err
		}
		if l.unread() > 0 || l.isMissing() && !l.finished {
			fam.due = l.file != nil
			return changed, nil
		}
		if err := f.rest(l, fam.logs[i+1:]); err != nil {
			return changed, err
		}
		f.spareDescriptor(l)
		changed = append(changed, l)
	}
	return changed, nil
}

// read passes the next chunks of a file to its parser. Only a failure of the writer is an error.
func (f *Follower) read(l *logFile) error {
	if l.role != live {
		f.fingerprintRotated(l)
	} else if l.needsFingerprint(l.stat) {
		f.scanSoon() // it may have been copied and truncated since the last scan
	}
	for range chunksPerTurn {
		if l.unread() == 0 || f.job.Writer.Blocked() != nil || !f.reopen(l) {
			return nil
		}
		var data []byte
		if isCompressed(l.path) {
			data = f.decompressChunk(l)
		} else {
			data = f.readChunk(l)
		}
		if len(data) == 0 {
			return nil
		}
		if known := l.fingerprint.end - l.position; known < int64(len(data)) {
			l.fingerprint.extend(data[known:])
		}
		now := time.Now()
		l.moveAnchors(now)
		l.position += int64(len(data))
		l.modified, l.lastActive, l.finished = l.stat.modified, now, false
		if err := l.parser.Feed(data); err != nil {
			return err
		}
	}
	return nil
}

// fingerprintRotated takes the first fingerprint of a file that was still empty when it was rotated.
func (f *Follower) fingerprintRotated(l *logFile) {
	if l.needsFingerprint(l.stat) && f.reopen(l) {
		l.emptyAt = l.stat
		l.fingerprint, _ = fingerprintStart(l.file, f.job.Format.IsText()) // after a failure it is empty still
		f.startAt(l, l.parser.Place())
	}
}

// reopen reports whether l is open, or could be opened again by its name.
func (f *Follower) reopen(l *logFile) bool {
	if l.file != nil {
		return true
	}
	file, err := openListed(l.path, l.stat.id)
	if err != nil {
		if errors.Is(err, errMoved) {
			f.scanSoon()
		} else {
			f.report(l.family, err)
		}
		return false
	}
	f.keepOpen(l, file)
	return true
}

// readChunk checks the fingerprint after it has read, so that no byte from after a truncation passes for the old content.
func (f *Follower) readChunk(l *logFile) []byte {
	n, err := l.file.ReadAt(f.buf[:min(l.unread(), int64(len(f.buf)))], l.position)
	same, checkErr := l.fingerprint.tailMatches(l.file)
	if err = errors.Join(unlessEOF(err), checkErr); err != nil {
		f.report(l.family, err)
		f.closeFile(l)
		return nil
	}
	if !same {
		f.detach(l)
		return nil
	}
	return f.buf[:n]
}

func (f *Follower) decompressChunk(l *logFile) []byte {
	var n int
	var err error
	if l.decompressed == nil {
		l.decompressed, err = content(l.file, l.position)
	}
	if err == nil {
		n, err = fill(l.decompressed, f.buf)
	}
	if err != nil {
		l.closeDecompressor()
		l.compressedSize, l.modified, l.finished, l.damage = l.stat.size, l.stat.modified, false, unlessEOF(err)
	}
	return f.buf[:n]
}

// rest looks after a file that is read to its present end: it ends its open block, finishes it and closes it, each when the time has come.
func (f *Follower) rest(l *logFile, newer []*logFile) error {
	hasPassed := func(quiet time.Duration) bool {
		at := l.lastActive.Add(quiet)
		if time.Now().Before(at) {
			l.family.wakeAt = earlier(l.family.wakeAt, at)
			return false
		}
		return true
	}
	// The first messages of a new file come after all that is left of the old one.
	isAboutToStart := func(n *logFile) bool { return n.unread() > 0 && n.position == n.fingerprint.start }
	if l.parser.InBlock() && (slices.ContainsFunc(newer, isAboutToStart) || hasPassed(f.job.Multiline.Timeout)) {
		if err := l.parser.EndBlock(); err != nil {
			return err
		}
	}
	compressed := isCompressed(l.path)
	if l.role == live && !compressed || l.ignored || l.finished && l.file == nil || l.isMissing() || !f.reopen(l) {
		return nil
	}
	var over bool
	switch writers := writersOf(l.file); {
	case compressed:
		over = l.damage == nil || !errors.Is(l.damage, io.ErrUnexpectedEOF) || hasPassed(f.quietTime)
	case writers == noWriter:
		over = len(newer) > 0 || hasPassed(replaceTime)
	case writers == unknownWriters || l.stat.deleted:
		over = hasPassed(f.quietTime)
	}
	// The writer may have added its last lines and left since the file was measured.
	if !over || !f.refresh(l) || l.unread() > 0 {
		l.family.due = l.family.due || over
		return nil
	}
	return f.finish(l)
}

// finish stores the last line of a rotated file, and lets go of the file.
func (f *Follower) finish(l *logFile) error {
	var err error
	if !l.finished {
		if l.damage != nil {
			f.lose(0, "%s is cut or damaged after %s, and the rest of it is lost: %v", l.family.pattern.show(l.path), humanize.Size(l.position), l.damage)
		} else if lost := l.knownSize - l.position; lost > 0 {
			f.lose(lost, "%s was truncated, and its copy lacks the last %s, which are lost", l.parser.Name, humanize.Plural(uint64(lost), "byte"))
		}
		err = l.parser.End()
		l.finished, l.changed, l.knownSize = true, true, l.position
	}
	if f.closeFile(l); l.role == unlisted {
		f.scanSoon()
	}
	return err
}

func (fam *family) updateLag() {
	var lag int64
	for _, l := range fam.logs {
		lag += l.unread()
	}
	fam.lag.Store(lag)
}
