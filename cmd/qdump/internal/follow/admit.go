package follow

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

const (
	// keepRotated is how many finished files of a family keep their checkpoints. Older ones are told from new ones by their time.
	keepRotated = 4
	// A file that is being filled with a copy of the old one may pause for copyPause, and take copyTime in all.
	copyPause, copyTime = 100 * time.Millisecond, 3 * time.Second
)

// plan is what a scan wants to change in a family: the missing files are gone, and these are new.
type plan struct {
	family   *family
	members  *members
	arrivals []arrival // oldest first
}

// arrival is a file that is new to a family.
type arrival struct {
	*entry
	fingerprint fingerprint
	place       ingest.Place
	born        int64
	truncated   bool
	skipped     bool  // all that it holds now stays unread
	err         error // why it cannot be read
}

// planFamily decides about the entries that no inode accounts for. It returns nil if there is nothing to admit, or not yet.
func (f *Follower) planFamily(fam *family, m *members, ls *listing, known map[fileID]bool) *plan {
	for _, e := range slices.Backward(m.entries) {
		// While a file is being compressed it is there twice. So is a file with two links.
		plain, compressed := ingest.CutCompression(e.path)
		hasTwin := compressed && slices.ContainsFunc(m.entries, func(twin *entry) bool { return twin.path == plain && twin.role != live })
		e.claimed = e.claimed || hasTwin || known[e.stat.id]
		known[e.stat.id] = known[e.stat.id] || e.matched
	}
	if m.unclear() || !f.findCopies(fam, m, ls, known) {
		return nil
	}
	current, liveEntry := fam.newest(), m.live()
	steady := current != nil && current.role == live && current.fingerprint.length() > 0
	if steady && f.hasMovedToCopy(current, m) {
		f.scanSoon()
		return nil
	}
	p := &plan{family: fam, members: m}
	var last []arrival
	// The live file comes first here. If it is copied and truncated in the meantime, admit then notices.
	if liveEntry != nil && (!liveEntry.claimed || current != nil && current.role == live && current.needsFingerprint(liveEntry.stat)) {
		a := f.examine(liveEntry, fam.firstTime && fam.pattern.skipExisting)
		if m.err = a.err; a.err == nil && (!liveEntry.claimed || a.fingerprint.length() > 0) {
			last = []arrival{a}
		} else if a.err == nil {
			current.emptyAt = liveEntry.stat
		}
	}
	if !f.planRotated(p, steady) {
		return nil
	}
	if p.arrivals = append(p.arrivals, last...); len(p.arrivals) > 0 || slices.ContainsFunc(fam.logs, (*logFile).isMissing) {
		return p
	}
	fam.firstTime, fam.waitingSince = fam.firstTime && m.err != nil && liveEntry != nil, time.Time{}
	if steady {
		// No rotation has happened up to now, so no file that is beside the live one now can be its successor.
		since := m.sinceAfterAll()
		if since > max(current.since, liveEntry.stat.modified) {
			current.changed, fam.due = true, true
		}
		current.since = since
	}
	return nil
}

// sinceAfterAll returns a time that no later write to the live file can precede, and that the unknown files beside it do.
func (m *members) sinceAfterAll() (since int64) {
	for _, e := range m.entries {
		if e.role == live {
			since = max(since, e.stat.modified)
		} else if !e.claimed && e.stat.modified <= time.Now().UnixNano() {
			since = max(since, e.stat.modified+1)
		}
	}
	return since
}

// wait reports whether to put off a family's changes, which it does for at most limit.
func (f *Follower) wait(fam *family, limit time.Duration) bool {
	if fam.waitingSince.IsZero() {
		fam.waitingSince = time.Now()
	}
	if time.Since(fam.waitingSince) >= limit {
		return false
	}
	f.scanSoon()
	return true
}

// findCopies searches for the content of the files that were truncated or deleted. It reports false if it is too early to tell.
func (f *Follower) findCopies(fam *family, m *members, ls *listing, known map[fileID]bool) bool {
	for _, l := range slices.Clone(fam.logs) {
		deleted := l.role == unlisted && l.file != nil && l.stat.deleted && l.copyID == fileID{}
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
		if errors.Is(err, errMoved) {
			f.scanSoon()
			return false
		}
		if e := m.live(); err != nil && e != nil && !e.claimed && e.open() != nil {
			m.err = e.open()
			return false // the file at the path may be l itself
		}
		if err != nil && f.wait(fam, f.quietTime) || l.role == unlisted && l.copyID == (fileID{}) && l.mayBeCopiedTo(m.live()) && f.wait(fam, copyTime) {
			return false
		}
	}
	return true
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
				f.adopt(l, e, got)
				return true
			}
		}
	}
	return false
}

// planRotated adds the rotated files that were never seen at the path. It reports false if it is too early to tell.
func (f *Follower) planRotated(p *plan, steady bool) bool {
	fam, m := p.family, p.members
	since, current := fam.pattern.since, fam.newest()
	if current != nil {
		since = current.since
	}
	rotatesToNumbers := slices.ContainsFunc(fam.logs, func(l *logFile) bool { return l.role == numbered && !l.ignored })
	var unknown []*entry
	for _, e := range m.entries {
		isNewer := !steady && !e.isOlderThan(since) && (e.role == rotated || rotatesToNumbers)
		if !e.claimed && e.role != live && (e.matched || isNewer && !fam.firstTime || fam.firstTime && !isCompressed(e.path)) {
			unknown = append(unknown, e)
		}
	}
	for i, e := range unknown {
		old := fam.firstTime && !e.matched
		if old && i < len(unknown)-keepRotated {
			continue
		}
		a := f.examine(e, old || fam.firstTime && fam.pattern.skipExisting)
		if a.err == nil && i == len(unknown)-1 {
			if e.isCopy, a.err = f.isCopyOfLive(e, p); e.isCopy {
				continue
			}
		}
		switch {
		case errors.Is(a.err, errMoved):
			f.scanSoon()
			return false
		case a.err != nil && old:
		case e.matched && errors.Is(a.err, fs.ErrPermission):
			m.err = cmp.Or(m.err, fmt.Errorf("%s: %s", fam.pattern.show(e.path), reason(a.err)))
		case a.err != nil && time.Since(time.Unix(0, e.stat.modified)) < f.quietTime && f.wait(fam, f.quietTime):
			return false // it may be half written, or not have its permissions yet
		default:
			p.arrivals = append(p.arrivals, a)
		}
	}
	return true
}

// isCopyOfLive reports whether e is a copy of a live file that is yet to be truncated.
func (f *Follower) isCopyOfLive(e *entry, p *plan) (bool, error) {
	liveEntry, current := p.members.live(), p.family.newest()
	if liveEntry == nil || current != nil && current.inode != int64(liveEntry.stat.id.inode) || liveEntry.open() != nil {
		return false, nil // with a new inode at the path, this family rotates by renaming
	}
	if born := birthTime(e.file); born != 0 && born < birthTime(liveEntry.file) {
		return false, nil
	}
	if e.stat == p.family.copyOfLive {
		return true, nil
	}
	isCopy, err := isCopyOf(e.file, liveEntry.file)
	if isCopy && current != nil && current.role == live && current.fingerprint.length() > 0 {
		p.family.copyOfLive = e.stat
	}
	return isCopy, err
}

// examine takes the first fingerprint of a new file. With skip, reading is to begin at its end.
func (f *Follower) examine(e *entry, skip bool) (a arrival) {
	if a = (arrival{entry: e, skipped: skip, err: e.open()}); a.err != nil {
		return a
	}
	a.born = birthTime(e.file)
	if a.fingerprint, a.err = fingerprintStart(e.file, f.job.Format.IsText()); a.err != nil || !skip || a.fingerprint.length() == 0 {
		return a
	}
	if !isCompressed(e.path) {
		a.place, a.err = f.job.PlaceAtEnd(e.file, e.stat.size)
		start := max(a.fingerprint.start, a.place.Offset-headBytes)
		a.fingerprint = fingerprint{start: start, end: start}
	}
	rest, err := content(e.file, a.fingerprint.end)
	if err == nil {
		_, err = io.Copy(&a.fingerprint, rest)
		rest.Close()
	}
	if a.err = cmp.Or(a.err, err); isCompressed(e.path) {
		a.place = ingest.Place{Offset: a.fingerprint.end, Begun: true}
	}
	return a
}

// admit carries out a plan.
func (f *Follower) admit(p *plan) error {
	fam, previous := p.family, p.family.newest()
	if i := len(p.arrivals) - 1; i >= 0 && p.arrivals[i].role == live && !isCompressed(p.arrivals[i].path) {
		a := p.arrivals[i]
		if a.open() != nil {
			f.scanSoon()
			return nil
		}
		if same, _ := a.fingerprint.endsMatch(a.file); !same {
			f.scanSoon()
			return nil
		}
	}
	for _, l := range fam.logs {
		if l.isMissing() {
			if err := f.giveUp(l); err != nil {
				return err
			}
		}
	}
	f.reportGaps(p, previous)
	for _, a := range p.arrivals {
		// A writer that goes on after a truncation writes no second byte-order mark.
		if previous != nil && (previous.truncated || previous.role == live && previous.fingerprint.length() == 0) {
			a.place.Encoding, a.truncated = previous.parser.Place().Encoding, true
		}
		f.admitFile(p, a)
	}
	if i := slices.IndexFunc(fam.logs, func(l *logFile) bool { return l.role == live }); i >= 0 {
		f.moveLast(fam.logs[i], fam)
	}
	fam.due, fam.firstTime, fam.waitingSince = true, false, time.Time{}
	return nil
}

func (f *Follower) admitFile(p *plan, a arrival) {
	fam := p.family
	if f.logs >= maxFiles {
		f.report(fam, fmt.Errorf("qdump follows at most %s", humanize.Plural(maxFiles, "file")))
		return
	}
	i := slices.IndexFunc(fam.logs, func(l *logFile) bool { return l.role == live })
	l := &logFile{checkpointName: newCheckpointName()}
	if a.role == live && i >= 0 {
		l = fam.logs[i] // it was empty until now
		l.fingerprint = a.fingerprint
		f.startAt(l, a.place)
	} else {
		if a.role == live && len(fam.logs) > 0 && !fam.firstTime && fam.trouble == "" && !fam.newest().gone {
			f.job.Notef("%s was rotated; reading the new file from its start", fam.shown)
		}
		l.fingerprint = a.fingerprint
		f.add(fam, l, a.place)
	}
	l.born, l.since, l.modified, l.changed = a.born, a.stat.modified, a.stat.modified, true
	for _, e := range p.members.entries[:slices.Index(p.members.entries, a.entry)] {
		if !e.isCopy {
			l.notBefore = min(e.stat.modified+1, a.stat.modified)
		}
	}
	if fam.firstTime {
		l.since = max(l.since, p.members.sinceAfterAll())
	}
	l.ownName, l.ignored, l.truncated = a.matched && a.role != live, a.skipped && !a.matched, a.truncated
	if a.skipped && isCompressed(a.path) {
		l.compressedSize, l.finished = a.stat.size, true
	}
	if a.err != nil {
		f.lose(0, "%s cannot be read, so its lines are not stored: %v", fam.pattern.show(a.path), reason(a.err))
		l.ignored, l.fingerprint = true, fingerprint{}
		f.startAt(l, ingest.Place{})
	}
	f.attach(l, fam, a.entry)
}

// giveUp reports a file whose content is nowhere to be found.
func (f *Follower) giveUp(l *logFile) error {
	l.gone, l.changed = true, true
	if l.finished || l.ignored || l.fingerprint.length() == 0 {
		return nil
	}
	what := "deleted, replaced or moved away"
	if l.truncated {
		what = "truncated"
	}
	unread := max(l.knownSize, l.fingerprint.end) - l.position
	if unread > 0 {
		f.lose(unread, "%s was %s, and no copy of it was found: at least %s after byte %d are lost",
			l.parser.Name, what, humanize.Plural(uint64(unread), "byte"), l.position)
	} else {
		f.lose(0, "%s was %s, and no copy of it was found: anything written after byte %d is lost", l.parser.Name, what, l.position)
	}
	return l.parser.End()
}

// reportGaps tells of files that were at the path after previous, and were deleted before a scan saw them.
func (f *Follower) reportGaps(p *plan, previous *logFile) {
	if previous == nil || previous.gone || previous.ignored || previous.role == live || previous.fingerprint.length() == 0 || len(p.arrivals) == 0 {
		return
	}
	number, oldest := previous.number, p.arrivals[0]
	if i := slices.IndexFunc(p.members.entries, func(e *entry) bool { return e.stat.id == previous.copyID }); i >= 0 {
		number = p.members.entries[i].number
	} else if previous.role == unlisted {
		if previous.stat.deleted && oldest.role != live && !oldest.matched {
			f.lose(0, "%s was rotated more often than its old files are kept: any before %s are lost", p.family.shown, p.family.pattern.show(oldest.path))
		}
		return
	}
	// Where the newest rotated file is number 1, all numbers below that of previous must be there.
	present := map[int]bool{}
	for _, e := range p.members.entries {
		present[e.number] = true
		if e.number > 0 && e.number < number && e.stat.modified < previous.since {
			return // the numbers count upward
		}
	}
	for n := 1; n < number && (present[1] || oldest.role != live && oldest.number < number); n++ {
		if !present[n] {
			f.lose(0, "%s: rotated file number %d is gone, and its lines are lost", p.family.shown, n)
		}
	}
}

// tidy reports the state of a family's path, and drops the checkpoints that are no longer needed.
func (f *Follower) tidy(fam *family, m *members) {
	if errors.Is(m.err, errMoved) {
		f.scanSoon()
	} else if !errors.Is(m.err, fs.ErrNotExist) || !fam.pattern.isGlob && !slices.ContainsFunc(fam.logs, (*logFile).isOpen) {
		f.report(fam, m.err)
	}
	fam.readable.Store(m.err == nil)
	fam.updateLag()
	// The newest checkpoint says which rotated files are new, so it must be in the queue before an older one goes.
	if current := fam.newest(); current != nil && current.saved && !current.changed {
		kept, notBefore := 0, current.notBefore
		for _, l := range slices.Backward(slices.Clone(fam.logs[:len(fam.logs)-1])) {
			isMatched := slices.ContainsFunc(m.entries, func(e *entry) bool { return e.matched && e.path == l.path })
			if kept++; l.gone || kept > keepRotated && (l.finished || l.ignored) && l.file == nil && l.unread() == 0 && !isMatched && l.stat.modified < notBefore {
				f.forget(l)
			} else if !isCompressed(l.path) && kept <= keepRotated {
				notBefore = min(notBefore, l.notBefore)
			}
		}
	}
	if fam.pattern.isGlob && len(m.entries) == 0 && !m.unclear() && !slices.ContainsFunc(fam.logs, func(l *logFile) bool { return !l.gone }) {
		if _, err := os.Stat(fam.pattern.root); err == nil { // otherwise its file system may only be unmounted
			f.dropFamily(fam)
		}
	}
}

// report says once that a path cannot be read, and once that it can again.
func (f *Follower) report(fam *family, err error) {
	switch {
	case err == nil && fam.trouble != "" && f.logs < maxFiles:
		fam.trouble = ""
		f.job.Notef("%s can be read now", fam.shown)
	case err != nil && fam.trouble != reason(err):
		fam.trouble = reason(err)
		f.job.Notef("%s: %s; trying again until it can be read", fam.shown, fam.trouble)
	}
}

// reason returns an error's text without the path in it.
func reason(err error) string {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return err.Error()
}
