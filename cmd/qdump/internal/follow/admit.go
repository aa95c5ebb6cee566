package follow

import (
	"fmt"
	"slices"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

// admit carries out a plan.
func (f *Follower) admit(p *plan) error {
	fam, previous := p.family, p.family.newest()
	if i := len(p.arrivals) - 1; i >= 0 && p.arrivals[i].wasTruncatedSince() {
		f.scanSoon()
		return nil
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
	if l := fam.live(); l != nil {
		f.moveLast(l, fam)
	}
	fam.due, fam.firstTime, fam.waitingSince = true, false, time.Time{}
	return nil
}

// wasTruncatedSince reports whether a live file has lost the content that examine saw.
func (a *arrival) wasTruncatedSince() bool {
	if a.role != live || isCompressed(a.path) {
		return false
	}
	if a.open() != nil {
		return true
	}
	same, _ := a.fingerprint.endsMatch(a.file)
	return !same
}

func (f *Follower) admitFile(p *plan, a arrival) {
	fam := p.family
	if f.logs >= maxFiles {
		f.report(fam, fmt.Errorf("qdump follows at most %s", humanize.Plural(maxFiles, "file")))
		return
	}
	l := &logFile{key: newFileKey()}
	if a.role == live && fam.live() != nil {
		l = fam.live() // it was empty until now
		l.fingerprint = a.fingerprint
		f.startAt(l, a.place)
	} else {
		if a.role == live && len(fam.logs) > 0 && fam.newest().leftBehind {
			f.job.Notef("%s is in a new directory; reading it from its start, which repeats any lines that were copied there", fam.shown)
		} else if a.role == live && len(fam.logs) > 0 && !fam.firstTime && fam.trouble == "" && !fam.newest().gone {
			f.job.Notef("%s was rotated; reading the new file from its start", fam.shown)
		}
		l.fingerprint = a.fingerprint
		f.add(fam, l, a.place)
	}
	l.born, l.since, l.modified, l.changed = a.born, a.stat.modified, a.stat.modified, true
	for _, e := range slices.Backward(p.members.entries[:slices.Index(p.members.entries, a.entry)]) {
		if !e.isCopy {
			l.notBefore = min(e.stat.modified+1, a.stat.modified)
			break
		}
	}
	if fam.firstTime {
		l.since = max(l.since, p.members.sinceAfterAll())
	}
	l.ownName, l.ignored, l.truncated = a.matched && a.role != live || a.origin != "", a.skipped && !a.matched, a.truncated
	if a.skipped && isCompressed(a.path) {
		l.compressedSize, l.finished = a.stat.size, true
	}
	if a.err != nil {
		f.lose(0, "%s cannot be read, so its lines are not stored: %v", fam.pattern.show(a.path), reason(a.err))
		l.ignored, l.fingerprint = true, fingerprint{}
		f.startAt(l, ingest.Place{})
	}
	l.dir = p.members.dir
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
	if i := slices.IndexFunc(p.members.entries, func(e *entry) bool { return e.stat.id == previous.copy.id }); i >= 0 {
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
