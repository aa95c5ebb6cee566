package follow

import (
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

const (
	// clockSlack allows for a write that was under way while a file was copied.
	clockSlack = int64(50 * time.Millisecond)
	// A file that is being filled with a copy of the old one may pause for copyPause, and take copyTime in all.
	copyPause, copyTime = 100 * time.Millisecond, 3 * time.Second
)

// findCopies searches for the content of the files that were truncated or deleted. It reports false if it is too early to tell.
func (f *Follower) findCopies(fam *family, m *members, ls *listing, known map[fileID]bool) bool {
	if f.awaitsDirectory(fam, m) {
		return false
	}
	for _, l := range slices.Clone(fam.logs) {
		deleted := l.isDeletedWithoutCopy()
		// A file that stayed in a replaced directory is as good as deleted, once its writer has left it.
		if !deleted && l.leftBehind && l.file != nil && l.copy == (fileStat{}) && m.live() != nil && !m.live().claimed {
			writers := writersOf(l.file)
			if writers != noWriter && f.wait(fam, f.quietTime) {
				return false
			}
			deleted = writers != someWriter
		}
		if deleted {
			f.fingerprintRotated(l)
		}
		if !deleted && !l.isMissing() || l.fingerprint.length() == 0 {
			continue
		}
		err := f.findByContent(l, m.entries)
		if err == nil && l.isMissing() && !l.finished {
			entries := f.lookalikes(fam, m, ls, known)
			_ = f.findByContent(l, entries) // nothing says that these files are logs at all
			m.entries = append(entries, m.entries...)
			for _, e := range entries {
				e.claimed = true
			}
		}
		if err == nil && l.isMissing() && l.unseen && l.truncated {
			f.resumeAfterPowerCut(l, m.live())
		}
		if errors.Is(err, errMoved) {
			f.scanSoon()
			return false
		}
		if e := m.live(); err != nil && e != nil && !e.claimed && e.open() != nil {
			m.err = e.open()
			return false // the file at the path may be l itself
		}
		if err != nil && f.wait(fam, f.quietTime) || l.role == unlisted && l.copy == (fileStat{}) && l.mayBeCopiedTo(m.live()) && f.wait(fam, copyTime) {
			return false
		}
	}
	return true
}

// awaitsDirectory reports whether a family's directory went so recently that a copy may be about to take its place.
func (f *Follower) awaitsDirectory(fam *family, m *members) bool {
	if m.dir != (fileID{}) {
		fam.dirGoneSince = time.Time{}
		return false
	}
	if fam.dirGoneSince.IsZero() {
		fam.dirGoneSince = time.Now()
	}
	return len(fam.logs) > 0 && time.Since(fam.dirGoneSince) < f.quietTime
}

// isDeletedWithoutCopy reports whether the open file is all that is known to have l's content.
func (l *logFile) isDeletedWithoutCopy() bool {
	return l.role == unlisted && l.file != nil && l.stat.deleted && l.copy == fileStat{}
}

// findCopiesInOtherFamilies searches for the files that were moved to another followed name and compressed before a scan saw them there.
func (f *Follower) findCopiesInOtherFamilies(ls *listing, settled map[*family]*members) {
	var sought []*logFile
	for fam := range ls.families {
		for _, l := range fam.logs {
			if (l.isMissing() || l.isDeletedWithoutCopy()) && l.fingerprint.length() > 0 {
				sought = append(sought, l)
			}
		}
	}
	for fam, m := range settled {
		for _, e := range m.entries {
			if e.claimed || !e.matched || !isCompressed(e.path) {
				continue
			}
			for i, l := range sought {
				if l.family == fam || e.isOlderThan(l.modified) {
					continue
				}
				if got, like, _ := f.compareEntry(l, e); like == continues {
					f.adopt(l, fam, e, got)
					sought = slices.Delete(sought, i, i+1)
					break
				}
			}
			e.close()
		}
	}
}

// mayBeCopiedTo reports whether somebody seems to be in the middle of writing a copy of l to the live entry.
func (l *logFile) mayBeCopiedTo(e *entry) bool {
	if e == nil || e.claimed || time.Since(time.Unix(0, e.stat.modified)).Abs() > copyPause || e.open() != nil {
		return false
	}
	_, like, _ := compareFile(&l.fingerprint, e.file)
	return like == shorter
}

// hasMovedToCopy catches a copy and truncation that the fingerprint cannot show, because the file was
// written again with all that had been read, such as a header. Then a copy has that too, and goes on differently.
func (f *Follower) hasMovedToCopy(l *logFile, m *members) bool {
	for _, e := range m.entries {
		if e.claimed || e.role != rotated || e.stat.modified < l.since || l.file == nil || e.open() != nil {
			continue
		}
		if got, like, _ := compareFile(&l.fingerprint, e.file); like == continues {
			if isCopy, err := isCopyOf(e.file, l.file); !isCopy && err == nil && !l.ownName && e.stat.modified <= m.live().stat.modified {
				f.detach(l)
				l.knownSize = got.end // any more was seen after the truncation
				f.adopt(l, l.family, e, got)
				return true
			}
		}
	}
	return false
}

// findByContent looks for a copy of a file that was truncated or deleted, among entries that are oldest first.
// It fails if one of them cannot be read, or not yet.
func (f *Follower) findByContent(l *logFile, entries []*entry) (failure error) {
	var short *entry
	var shortPrint fingerprint
	for _, e := range entries {
		if e.claimed || e.stat.size == 0 || e.role != live && e.isOlderThan(l.notBefore) {
			continue
		}
		got, like, err := f.compareEntry(l, e)
		switch {
		case errors.Is(err, ingest.ErrCompression): // waiting would not help
		case err != nil:
			failure = err
		case like == continues:
			f.adopt(l, l.family, e, got)
			return nil
		case like == shorter && short == nil && e.role != live && got.length() > 0 && l.isEarlierCopy(e):
			short, shortPrint = e, got
		}
	}
	if short == nil || errors.Is(failure, errMoved) || errors.Is(failure, io.ErrUnexpectedEOF) {
		return failure
	}
	f.adopt(l, l.family, short, shortPrint)
	return nil
}

func (f *Follower) compareEntry(l *logFile, e *entry) (fingerprint, likeness, error) {
	if err := e.open(); err != nil {
		return fingerprint{}, different, err
	}
	if l.file != nil { // a deleted file may hold more than has been read, and a copy must have that too
		rest, err := content(l.file, l.fingerprint.end)
		if err == nil {
			_, err = io.Copy(&l.fingerprint, rest)
			rest.Close()
		}
		if stat, statErr := statFile(l.file); err == nil && statErr == nil {
			l.modified = stat.modified
		}
	}
	return compareFile(&l.fingerprint, e.file)
}

// isEarlierCopy decides about an entry that begins like l but ends sooner. It is either a copy that was
// made before l's last lines were written, or a later file that begins alike.
func (l *logFile) isEarlierCopy(e *entry) bool {
	if l.file != nil && !isCompressed(l.path) {
		isCopy, _ := isCopyOf(e.file, l.file)
		return isCopy
	}
	if int64(e.stat.id.inode) == l.inode && !isCompressed(e.path) {
		return false // it is the file itself, written again
	}
	return e.stat == l.copy || e.stat.modified <= l.modified+clockSlack
}

// adopt goes on with l in a copy, which has the fingerprint got and one of the names of fam.
func (f *Follower) adopt(l *logFile, fam *family, e *entry, got fingerprint) {
	if e.claimed = true; l.file != nil && e.role != live {
		l.copy, l.number = e.stat, e.number // a writer may still add to the deleted original
		return
	}
	if got.end < l.position {
		// The parser holds nothing that the copy could complete. The writer's failure, if any, comes again with the next message.
		_ = l.parser.End()
		place := l.parser.Place()
		place.Offset = got.end
		l.knownSize -= l.position - got.end
		f.startAt(l, place)
	}
	l.fingerprint, l.compressedSize, l.changed, l.lastActive = got, 0, true, time.Now()
	if l.finished && isCompressed(e.path) && e.stat.modified <= l.modified {
		l.compressedSize, l.modified = e.stat.size, e.stat.modified // nothing can have been added, so it need not be decompressed again
	}
	f.attach(l, fam, e)
}

// lookalikes returns the files beside a family that are named after it in no known way, such as app.log.bak.gz.
func (f *Follower) lookalikes(fam *family, m *members, ls *listing, known map[fileID]bool) (entries []*entry) {
	for _, e := range ls.allFiles(m.dirs[0]) {
		if strings.HasPrefix(e.path, fam.path) && !known[e.stat.id] && f.families[e.path] == nil &&
			m.at(e.path) == nil {
			entries = append(entries, e)
		}
	}
	return entries
}
