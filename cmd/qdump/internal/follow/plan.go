package follow

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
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
	truncated   bool  // it is a copy that was made before a truncation
	skipped     bool  // all that it holds now stays unread
	err         error // why it cannot be read
}

// planFamily decides about the entries that no known file accounts for. It returns nil if there is nothing to admit, or not yet.
func (f *Follower) planFamily(fam *family, m *members) *plan {
	current, liveEntry := fam.newest(), m.live()
	// While the file at the path is the one that was read, there has been no rotation.
	steady := current != nil && current.role == live && current.fingerprint.length() > 0
	if steady && f.hasMovedToCopy(current, m) {
		f.scanSoon()
		return nil
	}
	p := &plan{family: fam, members: m}
	// The live file is examined first. If it is copied and truncated while the others are, admit notices.
	last := f.planLive(fam, m)
	if !f.planRotated(p, steady) {
		return nil
	}
	if p.arrivals = append(p.arrivals, last...); len(p.arrivals) > 0 || slices.ContainsFunc(fam.logs, (*logFile).isMissing) {
		return p
	}
	fam.firstTime = fam.firstTime && liveEntry != nil && m.err != nil // a file that cannot be read yet was there at the start too
	fam.waitingSince = time.Time{}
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

// claimDoubles passes over the second link to a file, and over a compressed file whose original is still there.
func (m *members) claimDoubles(known map[fileID]bool) {
	isRotated := map[string]bool{}
	for _, e := range m.entries {
		if e.role != live {
			isRotated[e.path] = true
		}
	}
	for _, e := range slices.Backward(m.entries) {
		plain, compressed := ingest.CutCompression(e.path)
		e.claimed = e.claimed || known[e.stat.id] || compressed && isRotated[plain]
		known[e.stat.id] = known[e.stat.id] || e.matched
	}
}

// planLive returns the file at the path if it is new, or if it was empty and has got its first bytes.
func (f *Follower) planLive(fam *family, m *members) []arrival {
	current, e := fam.newest(), m.live()
	if e == nil || e.claimed && (current == nil || current.role != live || !current.needsFingerprint(e.stat)) {
		return nil
	}
	a := f.examine(e, fam.firstTime && fam.pattern.skipExisting)
	if m.err = a.err; a.err != nil {
		return nil
	}
	if e.claimed && a.fingerprint.length() == 0 {
		current.emptyAt = e.stat
		return nil
	}
	return []arrival{a}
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
		if !e.claimed && e.role != live && (e.matched || isNewer && !fam.firstTime || p.wasMissedAtOrigin(e) || fam.firstTime && !isCompressed(e.path)) {
			unknown = append(unknown, e)
		}
	}
	if current != nil {
		sortByNumber(unknown, current.number)
	}
	for i, e := range unknown {
		// A file that was rotated before the first run is not read. But it may yet be compressed, and must not pass for new then.
		old := fam.firstTime && !e.matched
		if old && i < len(unknown)-keepRotated {
			continue
		}
		a := f.examine(e, old || fam.firstTime && fam.pattern.skipExisting)
		if a.err == nil && (steady || i == len(unknown)-1) {
			if e.isCopy, a.err = f.isCopyOfLive(e, p); e.isCopy {
				continue
			}
		}
		switch {
		case errors.Is(a.err, errMoved):
			f.scanSoon()
			return false
		case a.err != nil && old:
		case errors.Is(a.err, ingest.ErrCompression):
			// Its content cannot be compared, but compressors keep the time of the original.
			if !slices.ContainsFunc(fam.logs, func(l *logFile) bool { return max(l.modified, l.stat.modified) == e.stat.modified }) {
				p.arrivals = append(p.arrivals, a)
			}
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

// wasMissedAtOrigin reports whether e came and went unseen at a name such as app.1.log, which is a log of its own.
// The family's live file says nothing about that, so it goes by the files that were read under that name.
func (p *plan) wasMissedAtOrigin(e *entry) bool {
	if e.origin == "" || e.role != rotated {
		return false
	}
	var since int64
	for _, l := range p.family.logs {
		switch {
		case !l.ownName || l.gone:
		case l.role != unlisted && l.path == e.origin && l.fingerprint.length() > 0:
			return false // the file that was read is still there
		case l.role == unlisted || l.path == e.origin || l.origin == e.origin:
			since = max(since, l.since)
		}
	}
	if since == 0 || e.isOlderThan(since) {
		return false
	}
	// It may be a copy of a file that is yet to be truncated.
	origin := p.members.at(e.origin)
	if origin == nil || origin.open() != nil || e.open() != nil || birthTime(e.file) < birthTime(origin.file) {
		return true
	}
	isCopy, _ := isCopyOf(e.file, origin.file)
	return !isCopy
}

// sortByNumber puts files in the order of their numbers, if those all lie on one side of their predecessor's.
// That is surer than their times, which may be equal, or moved by a late writer.
func sortByNumber(entries []*entry, predecessor int) {
	side := func(e *entry) int { return cmp.Compare(e.number, predecessor) }
	if predecessor > 0 && !slices.ContainsFunc(entries, func(e *entry) bool { return e.number == 0 || side(e) != side(entries[0]) }) {
		slices.SortStableFunc(entries, func(a, b *entry) int { return side(a) * cmp.Compare(a.number, b.number) })
	}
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
	if slices.Contains(p.family.copiesOfLive, e.stat) {
		return true, nil
	}
	isCopy, err := isCopyOf(e.file, liveEntry.file)
	if isCopy && current != nil && current.role == live && current.fingerprint.length() > 0 {
		isGone := func(s fileStat) bool {
			return !slices.ContainsFunc(p.members.entries, func(listed *entry) bool { return listed.stat == s })
		}
		p.family.copiesOfLive = append(slices.DeleteFunc(p.family.copiesOfLive, isGone), e.stat)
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
